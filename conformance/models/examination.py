"""One model on one back end, inside a worker: the whole graph, then its ops, then its subgraphs if need be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from dtconform.conformance.backend import Backend, Outcome
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.isolation import Death, enter_stage, in_child
from dtconform.conformance.memory import replicate
from dtconform.conformance.models.bisection import Bisection
from dtconform.conformance.models.blame import failure_in_eager
from dtconform.conformance.models.exported import Saved
from dtconform.conformance.models.graph_trial import Graph, seconds_of, try_graph
from dtconform.conformance.models.harvest import Harvest, HarvestedOp, spec_of
from dtconform.conformance.models.lowering import Lowered, Recipe
from dtconform.conformance.models.nested import Call
from dtconform.conformance.models.overflow import judge_overflow
from dtconform.conformance.models.readings import in_float64
from dtconform.conformance.models.replay import describe
from dtconform.conformance.models.rows import EAGER, Row, row_of
from dtconform.conformance.models.tape import Step, Tape, Value
from dtconform.conformance.packing import Packer
from dtconform.conformance.torch_private import without_compiling
from dtconform.conformance.transport import Parcel
from dtconform.conformance.trial import REFERENCE_STAGE, excused_upstream
from dtconform.conformance.verdict import Verdict, describe_error
from dtconform.conformance.workers import warm
from dtconform.reference.errors import OUR_FAULT, UsageError
from dtconform.reports.model_results import MODEL

_TIMEOUTS_IN_ALL = 40
"""Each compilation has a time-out of its own, and bisection makes some dozens."""
_MOST_OPS_IN_A_NAME = 4


@dataclass
class Examination:
    rows: list[Row]
    facts: dict[str, Any] = field(default_factory=dict)


def examine(ref: BackendRef, parcel: Parcel, recipe: Recipe, timeout: float) -> Examination:
    """The parcel holds a module or a saved program, and a call."""
    info, load = warm(ref)
    examiner = _Examiner(ref.name, load, info.pack_size, timeout)
    result = in_child(lambda: examiner.run(parcel, recipe), _TIMEOUTS_IN_ALL * timeout)
    if isinstance(result, Death):
        whose = "dtconform failed on the model" if result.kind == OUR_FAULT else "the model's eager run died"
        raise UsageError(f"{whose}: {result.how} {result.last_words}".strip())
    return result


def _opened(parcel: Parcel) -> tuple[torch.nn.Module, Call]:
    try:
        model, call = parcel.open()
    except Exception as error:
        raise UsageError(f"a worker process cannot unpickle the model: {describe_error(error)}") from None
    if not isinstance(model, Saved):
        return model, call
    program = model.load()
    if not (any(call) or program.example_inputs):
        raise UsageError("the program holds no example inputs, so inputs must be given")
    return program.module(), call if any(call) else program.example_inputs


def _float32_seconds(model: torch.nn.Module, call: Call) -> float | None:
    with suppress(Exception):  # a model may insist on a dtype of its own
        baseline = Lowered(model, call, Recipe(torch.float32))
        return seconds_of(baseline, baseline.inputs)
    return None


def _recorded(lowered: Lowered) -> tuple[Tape, list[HarvestedOp], Sequence[torch.Tensor] | BaseException]:
    """One run in eager, with its outputs or its error."""
    harvest, inputs = Harvest(), replicate(lowered.inputs)
    with lowered.locating() as locate, Tape(inputs, locate, [harvest, lowered.overflows]) as tape:
        ran = Outcome.of(lowered, *inputs)
    if ran.error and not Outcome.of(lowered, *replicate(lowered.inputs)).error:
        raise UsageError(f"the model runs, but not while its ops are recorded: {describe_error(ran.error)}")
    return tape, harvest.ops, ran.error or ran.outputs


@dataclass
class _Examiner:
    name: str
    load: Callable[[], Backend]
    pack_size: int
    timeout: float

    def run(self, parcel: Parcel, recipe: Recipe) -> Examination:
        enter_stage(REFERENCE_STAGE)
        # Tracers take the slow path, whose padded positions hold other values.
        torch.backends.mha.set_fastpath_enabled(False)
        model, call = _opened(parcel)
        with without_compiling():
            # In a fork, which has a copy of the model for nothing.
            baseline = in_child(lambda: _float32_seconds(model, call), self.timeout)
            lowered = Lowered(model, call, recipe)
            with lowered.watching_buffers():
                tape, ops, outputs = _recorded(lowered)
            if isinstance(outputs, tuple) and len(lowered.inputs) > len(tape.inputs):
                tape, ops, outputs = _recorded(lowered)
        if isinstance(outputs, BaseException):
            return Examination([failure_in_eager(outputs, tape, runs_wider=isinstance(baseline, float))])
        if not outputs:
            raise UsageError("the model returns no tensor")

        graph = Graph(lowered, lowered.inputs, lowered.names, lowered.own_code, outputs)
        whole = try_graph(self.load, graph, self.timeout, measured=True)
        if whole.verdict.status == "not-run" and whole.verdict.stage != OUR_FAULT:
            raise UsageError(f"{whole.verdict.stage} cannot take the model to {self.name}: {whole.verdict.message}")
        rows = self._localise(graph, whole.verdict, ops, tape, list(map(tape.value_of, outputs)))
        if overflow := lowered.overflows.first:
            verdict = judge_overflow(overflow, outputs, _unlowered(parcel, lowered))
            rows.append(row_of(EAGER, overflow.op, overflow.call, verdict, modules=[overflow.module]))
        seconds = {"float32 eager": baseline if isinstance(baseline, float) else None, "lowered": whole.seconds}
        return Examination(rows, {"seconds_per_call": seconds, "coverage": whole.coverage})

    def _localise(
        self, graph: Graph, whole: Verdict, ops: Sequence[HarvestedOp], tape: Tape, outputs: Sequence[Value]
    ) -> list[Row]:
        """The model's row, its ops' rows, and that of a subgraph if the model is wrong and no op explains it."""
        verdicts = self._judge_ops(ops)
        rows = [row_of(self.name, op.op, op.call, v, op.operands, list(op.modules)) for op, v in verdicts.items()]
        culprits = [row for row, verdict in zip(rows, verdicts.values(), strict=True) if _explains(verdict, whole)]
        # Each try at a hang costs a whole time-out.
        unexplained = whole.status == "mismatch" and whole.kind != "timeout" and not culprits
        if unexplained and (upstream := self.load().upstream()):
            there = try_graph(lambda: upstream, graph, self.timeout).verdict
            whole = excused_upstream(whole, upstream.name, there, "model")
        if unexplained and whole.status == "mismatch":
            if found := Bisection(tape, graph.inputs, outputs, whole, self._judge).smallest():
                culprits = [self._subgraph_row(*found)]
                rows += culprits
            else:
                whole.causes = ("no op or subgraph shows it outside the model",)
        specs = list(map(spec_of, graph.inputs))
        row = row_of(self.name, MODEL, f"{MODEL}({', '.join(map(str, specs))})", whole, specs)
        return [row | {"explained_by": culprits[0]["case_id"] if culprits else ""}, *rows]

    def _judge(self, graph: Graph) -> Verdict:
        return try_graph(self.load, graph, self.timeout).verdict

    def _judge_ops(self, ops: Sequence[HarvestedOp]) -> dict[HarvestedOp, Verdict]:
        """An op is charged only if it fails alone: a pack is a large graph too."""

        def judged(some: Sequence[HarvestedOp], size: int) -> dict[HarvestedOp, Verdict]:
            found = Packer(self.load, size, self.timeout).judge(some) if some else []
            return dict(zip(some, map(_inside_a_graph, found), strict=True))

        verdicts, alike = judged(ops, max(self.pack_size, 1)), defaultdict(list)
        for op, verdict in verdicts.items():
            if verdict.status == "mismatch" and len(verdict.pack) > 1:
                alike[op.op, verdict.kind].append(op)
        for members in alike.values():
            first, *others = sorted(members, key=lambda op: sum(spec.size for spec in op.operands))
            if not (alone := judged([first], 1))[first].same_fault(verdicts[first]):
                verdicts |= alone | judged(others, 1)
        return verdicts

    def _subgraph_row(self, steps: Sequence[Step], verdict: Verdict) -> Row:
        ops = [step.op for step in steps]
        name = "+".join(ops) if len(ops) <= _MOST_OPS_IN_A_NAME else f"{ops[0]}+...+{ops[-1]}"
        call = "; ".join(f"{', '.join(map(repr, s.results))} = {describe(s, s.operands)}" for s in steps)
        verdict.causes = ("each of these ops is right alone",) * (len(steps) > 1)
        return row_of(self.name, name, call, verdict, modules=list(dict.fromkeys(step.module for step in steps)))


def _inside_a_graph(verdict: Verdict) -> Verdict:
    """A copy in the place of a view matters only if it is written to, and then the whole graph shows it."""
    if verdict.kind == "alias" and verdict.witness["shares"]:
        return Verdict("pass", message=f"{verdict.symptom}, which is free inside a graph", seconds=verdict.seconds)
    return verdict


def _explains(op: Verdict, model: Verdict) -> bool:
    """A wrong sign of zero, say, is no reason for a wrong output."""
    spreads = op.kind in ("dtype", "shape", "mutation") or (op.kind, model.kind) == ("alias", "value")
    return model.status == "mismatch" and (spreads or op.same_fault(model))


def _unlowered(parcel: Parcel, lowered: Lowered) -> Sequence[torch.Tensor]:
    """The outputs in float64, from weights and inputs that no cast has spoilt."""
    model, call = _opened(parcel)
    with without_compiling():
        with suppress(Exception):
            original = Lowered(model, call, Recipe(torch.float32))
            return in_float64(original, original.inputs)
        return in_float64(lowered, lowered.inputs)
