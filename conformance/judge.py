"""Judging one outcome: errors in both directions, then dtype, shape, changed inputs, values, aliasing and strides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from dtconform.conformance.backend import Backend, Crashed, Outcome, Unsupported
from dtconform.conformance.expected import Expected, lacks_kernel
from dtconform.conformance.gradients import Call, with_gradients
from dtconform.conformance.judge_values import Compared, judge_values
from dtconform.conformance.memory import aliases, changed
from dtconform.conformance.verdict import Verdict, describe_error, generalise
from dtconform.opdb.case import Case
from dtconform.opdb.tensors import TensorSpec
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import same_strides
from dtconform.reference.promotion import RULES, PromotionError
from dtconform.reference.typing_rules import for_each_result


@dataclass
class Judgement:
    verdict: Verdict
    compared: list[Compared] = field(default_factory=list)
    """The results whose values were looked at."""


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def summarise(tensors: Sequence[Tensor]) -> str:
    return ", ".join(f"{name_of(t.dtype)}[{','.join(map(str, t.shape))}]" for t in tensors)


def unchecked_rejection(expected: Expected, backend: Backend) -> str | None:
    """Why the back end need not reject a call that eager rejects, if it need not."""
    promises = backend.promises
    if not promises.rejects_invalid:
        return "eager rejects the call, and the back end does not promise to"
    if "ZeroDivisionError" in repr(expected.error) and not (promises.values and promises.zero_division):
        return "eager raises on a division by zero, and the back end does not promise to"
    return None


def call_of(outcome: Outcome, given: Sequence[Tensor]) -> Call:
    outputs = [outcome.outputs] if isinstance(outcome.outputs, Tensor) else outcome.outputs
    return outputs, given if outcome.inputs is None else outcome.inputs


def judge(
    case: Case | None,
    expected: Expected,
    outcome: Outcome,
    given: Sequence[Tensor],
    backend: Backend,
    gradients: Sequence[Tensor] | None = None,
) -> Judgement:
    """`given` are the replicas of the draw that the back end ran on. `gradients` are taken here unless given."""
    if outcome.error is not None:
        return Judgement(judge_error(expected, outcome))
    outputs, inputs = call_of(outcome, given)
    if complaint := _malformed(outputs, expected, backend):
        return Judgement(Verdict("mismatch", "error", generalise(complaint), "tensors", complaint, complaint, "run"))
    if expected.error is not None:
        why = describe_error(expected.error)
        symptom = f"accepts a call that eager rejects ({generalise(why)})"
        return Judgement(Verdict("mismatch", "accepts-invalid", symptom, f"raises {why}", summarise(outputs)))
    try:
        results = with_gradients(outputs, inputs) if gradients is None else [*outputs, *gradients]
    except Exception as error:
        return Judgement(judge_error(expected, Outcome(error=error, stage="backward")))
    results += inputs if any(expected.changes) and not case else ()

    judgement = _judge_results(case, expected, results, inputs, backend)
    if (
        case
        and case.follows_rules
        and backend.promises.promotion != "torch"
        and judgement.verdict.kind in ("dtype", "value")
    ):
        judgement = _by_other_rules(case, expected, results, inputs, backend) or judgement
    if not outcome.taken and judgement.verdict.status != "mismatch":
        judgement.verdict = Verdict("fallback", message="the result is right, but the compiler never took the call")
    return judgement


def judge_error(expected: Expected, outcome: Outcome) -> Verdict:
    assert outcome.error is not None
    why = describe_error(outcome.error)
    if not outcome.taken:
        stopped = "eager rejects the call, and it" if expected.error else "the call"
        message = f"{stopped} was stopped by {outcome.stage} before the back end saw it: {why}"
        return Verdict("not-run", message=message, stage=outcome.stage)
    if isinstance(outcome.error, Crashed):
        how = str(outcome.error)
        return Verdict("mismatch", "crash", how.partition(":")[0], "an answer", how, how, outcome.stage)
    refused = isinstance(outcome.error, Unsupported)
    if refused and not (expected.error and lacks_kernel(outcome.error)):
        return Verdict("unsupported", message=str(outcome.error)[:400], stage=outcome.stage)
    if expected.error is not None:
        return Verdict("pass", expected=f"raises {describe_error(expected.error)}", actual=f"raises {why}")
    if not expected.from_eager and lacks_kernel(outcome.error):
        return Verdict("unsupported", message=why, stage=outcome.stage)
    wanted = summarise(expected.results[: expected.outputs])
    return Verdict("mismatch", "error", generalise(why), wanted, f"raises {why}", why, outcome.stage)


def _malformed(outputs: object, expected: Expected, backend: Backend) -> str | None:
    if not isinstance(outputs, list | tuple):
        return f"returned {type(outputs).__name__}, not tensors"
    if expected.error is None and len(outputs) != expected.outputs:
        return f"returned {len(outputs)} results where eager returns {expected.outputs}"
    for output in outputs:
        if not isinstance(output, Tensor):
            return f"returned {type(output).__name__}, not a tensor"
        if output.layout is not torch.strided or (backend.promises.values and output.is_meta):
            return f"returned a {output.layout} tensor on {output.device.type}"
    return None


def _judge_results(
    case: Case | None, expected: Expected, results: Sequence[Tensor], inputs: Sequence[Tensor], backend: Backend
) -> Judgement:
    if not backend.promises.aliasing and any(expected.changes) and not case:
        results = results[: -len(inputs)]
    if verdict := next(_type_faults(expected, results), None):
        return Judgement(verdict)
    if backend.is_reference:
        # The rules do not depend on values.
        ruled = (
            case
            and case.follows_rules
            and case.declared_valid
            and expected.draw.recipe in (case.op.recipes[0], "given")
        )
        faults = list(_rule_faults(case, results)) if case and ruled else []
    else:
        faults = list(_memory_faults(case, expected, results, inputs, backend))
    if not backend.promises.values:
        return Judgement(faults[0] if faults else Verdict("pass"))
    if case and case.accuracy is Accuracy.RANDOM:
        return Judgement(faults[0] if faults else Verdict("pass", message="its values are not compared"))
    verdict, compared = judge_values(expected, results, backend)
    return Judgement(min([*faults, verdict], key=lambda v: v.rank), compared)


def _mismatch(kind: str, symptom: str, index: int, expected: object, actual: object, message: str = "") -> Verdict:
    message = message or f"result {index} has {kind} {actual}, not {expected}"
    return Verdict("mismatch", kind, symptom, str(expected), str(actual), message, witness={"output": index})


def _type_faults(expected: Expected, results: Sequence[Tensor]) -> Iterator[Verdict]:
    for index, (want, got) in enumerate(zip(expected.results, results, strict=False)):
        if got.dtype != want.dtype:
            yield _mismatch("dtype", "wrong dtype", index, name_of(want.dtype), name_of(got.dtype))
        if got.shape != want.shape:
            yield _mismatch("shape", "wrong shape", index, tuple(want.shape), tuple(got.shape))


def _layout_fault(index: int, shape: Sequence[int], want: Sequence[int], got: Sequence[int]) -> Iterator[Verdict]:
    if not same_strides(shape, want, got):
        yield _mismatch("layout", "wrong strides", index, want, got, f"result {index} has strides {got}, not {want}")


def _memory_faults(
    case: Case | None, expected: Expected, results: Sequence[Tensor], inputs: Sequence[Tensor], backend: Backend
) -> Iterator[Verdict]:
    promises, outputs = backend.promises, results[: expected.outputs]
    if promises.values:
        for place, (before, after) in enumerate(zip(expected.draw.tensors, inputs, strict=True)):
            was, should = changed(before, after), expected.changes[place]
            # A target's new values are judged as the output's, and may rightly differ from eager's.
            is_target = case is not None and place == case.target
            left_out = promises.aliasing and not (is_target and 0 in aliases(outputs, [after]))
            if was != should and (not is_target if was else left_out):
                states = ("unchanged", "changed")
                fault = Verdict("mismatch", "mutation", f"an input is {states[was]}", states[should], states[was])
                fault.message, fault.witness = (f"input {place} is {states[was]} after the call", {"input": place})
                yield fault
    if not expected.from_eager:
        return
    actual_aliases = aliases(outputs, inputs, real=promises.values) if promises.aliasing else expected.aliases
    for index, (want, got) in enumerate(zip(expected.aliases, actual_aliases, strict=True)):
        if want != got:
            words = ["new memory" if place is None else f"a view of input {place}" for place in (want, got)]
            symptom = "a copy where eager gives a view" if got is None else "a view where eager gives a copy"
            fault = _mismatch(
                "alias", symptom, index, words[0], words[1], f"result {index} is {words[1]}, not {words[0]}"
            )
            fault.witness |= {"input": got if want is None else want, "shares": want is not None}
            yield fault
        if promises.strides:
            yield from _layout_fault(
                index, outputs[index].shape, expected.results[index].stride(), outputs[index].stride()
            )


def _rule_faults(case: Case, results: Sequence[Tensor]) -> Iterator[Verdict]:
    """Where eager departs from what its op declares."""
    for index, (result, dtype) in enumerate(zip(results, for_each_result(case.result_dtypes), strict=False)):
        spec = TensorSpec.of(result)
        if spec.dtype is not dtype:
            yield _mismatch("dtype", "a dtype that breaks the op's rule", index, dtype, spec.dtype)
        if strides := case.declared_strides(spec.shape):
            yield from _layout_fault(index, spec.shape, strides, spec.strides)


def _by_other_rules(
    case: Case, expected: Expected, results: Sequence[Tensor], inputs: Sequence[Tensor], backend: Backend
) -> Judgement | None:
    """The judgement under the back end's own promotion rules, where they are what makes the difference."""
    rules = RULES[backend.promises.promotion]
    try:
        computed = case.op.dtypes.computation(case.typed, rules)
    except PromotionError:
        return None
    if (
        computed is case.computation
        and len(case.tensors) == len(case.typed.given)
        and all(s.shape for s in case.tensors)
    ):
        return None
    restated = Expected.by_rules(case, expected.draw, rules)
    if restated.error is not None:
        return None
    judgement = _judge_results(case, restated, results, inputs, backend)
    if judgement.verdict.status != "mismatch":
        message = f"{rules.name} promotes the operands to {computed}, and torch to {case.computation}"
        if computed is case.computation:
            message = f"{rules.name} rounds scalars to {computed}"
        wanted = summarise(expected.results)
        judgement.verdict = Verdict("by-design", expected=wanted, actual=summarise(results), message=message)
    elif computed is case.computation:
        return None
    return judgement
