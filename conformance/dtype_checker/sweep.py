"""Putting the same calls to torch and to dtype functions. They run in separate children, so neither harms the other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dtconform.conformance.dtype_checker.answers import Answer, Reply, ask_torch
from dtconform.conformance.dtype_checker.calls import Call, Form
from dtconform.conformance.dtype_checker.device_records import DeviceRecord
from dtconform.conformance.dtype_checker.forms import find_forms
from dtconform.conformance.dtype_checker.functions import DtypeFunction, WrongParameters
from dtconform.conformance.dtype_checker.overloads import find_overload, load_meta_kernels
from dtconform.conformance.dtype_checker.seeds import from_example
from dtconform.conformance.dtype_checker.signatures import STANDARD, Types, calls_of
from dtconform.conformance.dtype_checker.survival import Asker, ask_all
from dtconform.conformance.dtype_checker.verdicts import Evidence, widen
from dtconform.conformance.verdict import Verdict
from dtconform.reference.errors import UsageError


@dataclass
class Sweep:
    """Everything that was learnt about one function."""

    function: DtypeFunction
    evidence: list[Evidence] = field(default_factory=list)
    obstacle: Verdict | None = None
    """Why it could not be swept."""


def sweep(
    functions: Sequence[DtypeFunction], scalars: Sequence[type], records: Sequence[DeviceRecord], timeout: float
) -> list[Sweep]:
    sweeps = [Sweep(function) for function in functions]
    planned = list(_plan(sweeps, scalars))
    truths = ask_all([(_cpu_answers, calls) for _, _, calls in planned])
    claims = ask_all([(ask, calls) for _, ask, calls in planned], timeout)
    for (each, _, calls), cpu, claimed in zip(planned, truths, claims, strict=True):
        for call, truth, claim in zip(calls, cpu, claimed, strict=True):
            recorded = {record.device: answer for record in records if (answer := record.answer(call))}
            each.evidence.append(Evidence(call, claim, truth, recorded))
    _ask_widened([evidence for each in sweeps for evidence in each.evidence])
    _ask_meta(sweeps)
    return sweeps


def _plan(sweeps: Sequence[Sweep], scalars: Sequence[type]) -> Iterator[tuple[Sweep, Asker, list[Call]]]:
    """The calls for each function that can be swept. The others get their obstacle."""
    bound, wanted = [], []
    for each in sweeps:
        try:
            overload = find_overload(each.function.op)
            if not overload.results:
                raise UsageError("the op returns nothing, so there is no dtype to predict")
            ask = each.function.bind(overload)
            example = each.function.example
            wanted.append((overload, [] if example is None else from_example(overload, example)))
            bound.append((each, ask))
        except WrongParameters as error:
            each.obstacle = Verdict("mismatch", "error", "has the wrong parameters", message=str(error))
        except UsageError as error:
            each.obstacle = Verdict("not-run", message=str(error))
    for (each, ask), forms in zip(bound, find_forms(wanted), strict=True):
        if isinstance(forms, str):
            each.obstacle = Verdict("not-run", message=forms)
            continue
        declared = each.function.refusals.inputs | each.function.refusals.results
        types = Types([*STANDARD, *sorted(declared - set(STANDARD), key=str)], scalars)
        yield each, ask, [call for form in forms for call in calls_of(form, types)]


def _ask_widened(everything: Sequence[Evidence]) -> None:
    known = {evidence.call: evidence.cpu for evidence in everything}
    lacking = [(evidence, widen(evidence.call)) for evidence in everything if evidence.cpu.reply is Reply.NO_KERNEL]
    if new := list(dict.fromkeys(call for _, call in lacking if call not in known)):
        known |= zip(new, ask_all([(_cpu_answers, new)])[0], strict=True)
    for evidence, call in lacking:
        evidence.widened = known[call]


def _ask_meta(sweeps: Sequence[Sweep]) -> None:
    groups = [needing for each in sweeps if (needing := [e for e in each.evidence if e.needs_meta])]
    if groups:
        load_meta_kernels()
    answers = ask_all([(_meta_answers, [evidence.call for evidence in group]) for group in groups])
    for group, given in zip(groups, answers, strict=True):
        for evidence, answer in zip(group, given, strict=True):
            evidence.meta = answer


def _cpu_answers(calls: Sequence[Call]) -> Iterator[Answer]:
    return map(ask_torch, calls)


def _meta_answers(calls: Sequence[Call]) -> Iterator[Answer]:
    """An op that needs values fails on meta whatever the dtypes, and that is no verdict on them."""
    works: dict[Form, bool] = {}
    for call in calls:
        answer = ask_torch(call, "meta")
        if answer.refuses and call.form not in works:
            works[call.form] = ask_torch(call.form.call, "meta").accepts
        yield answer if answer.accepts or works[call.form] else answer._replace(reply=Reply.OTHER_DEVICE)
