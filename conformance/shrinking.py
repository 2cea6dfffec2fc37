"""Looking into one finding, in a worker: its smallest case or pack, and the stage at which it arises."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import hypothesis
import numpy as np
from hypothesis.errors import NoSuchExample

from dtconform.conformance.backend import Backend, Outcome
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.expected import Expected
from dtconform.conformance.isolation import in_child
from dtconform.conformance.judge import judge
from dtconform.conformance.judge_values import literal
from dtconform.conformance.memory import replicate
from dtconform.conformance.packing import Packer, split
from dtconform.conformance.subjects import CaseSubject, Subject
from dtconform.conformance.trial import PackFailure, program_of, run_trial
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import warm
from dtconform.opdb.case import Case
from dtconform.opdb.choices import ladder
from dtconform.opdb.draws import Draw, from_values
from dtconform.opdb.recipes import RECIPES
from dtconform.opdb.strategies import private_settings, simplifications
from dtconform.opdb.tensors import default_dtype, to_array
from dtconform.reference.accuracy import Array
from dtconform.reference.calls import BACKWARD, DYNAMIC

_MOST_WRITTEN_VALUES = 10_000
_EXAMPLE_RECIPE = next(iter(RECIPES))


@dataclass
class Smallest:
    case: Case
    verdict: Verdict


def _alone(backend: Callable[[], Backend], subject: Subject, timeout: float) -> Verdict:
    return Packer(backend, 1, timeout).judge([subject])[0]


def first_diverging_stage(ref: BackendRef, subject: Subject, verdict: Verdict, timeout: float) -> str:
    load = warm(ref)[1]
    names = in_child(lambda: [name for name, _ in load().stages()], timeout)
    if not isinstance(names, list) or not names:
        return ""

    def stopping_after(place: int) -> Backend:
        return load().stages()[place][1] or load()

    for place, name in enumerate(names[:-1]):
        if _alone(lambda: stopping_after(place), subject, timeout).same_fault(verdict):  # noqa: B023
            return name
    return names[-1]


def smallest_pack(
    ref: BackendRef, subject: Subject, verdict: Verdict, others: Sequence[Subject], seconds: float, timeout: float
) -> list[str] | None:
    """The calls with which a case fails that passes alone. None if it does not fail with all of them either."""
    load, deadline = warm(ref)[1], time.monotonic() + seconds

    def fails_with(company: Sequence[Subject]) -> bool:
        pack = sorted([subject, *company], key=lambda member: verdict.pack.index(member.id))
        result = in_child(lambda: run_trial(load(), pack, timeout), timeout)
        if isinstance(result, list):
            return result[pack.index(subject)].same_fault(verdict)
        return (result.verdict.kind if isinstance(result, PackFailure) else result.kind) == verdict.kind

    if not others or not fails_with(others):
        return None
    parts = 2
    while len(others) > 1 and time.monotonic() < deadline:
        pieces = split(others, parts)
        without = ([s for s in others if s not in piece] for piece in pieces if time.monotonic() < deadline)
        if fewer := next(filter(fails_with, without), None):
            others, parts = fewer, max(parts - 1, 2)
        elif parts >= len(others):
            break
        else:
            parts *= 2
    return [subject.call, *(other.call for other in others)]


def shrink(ref: BackendRef, case: Case, verdict: Verdict, cause: str, seconds: float, timeout: float) -> Smallest:
    """The simplest case of the same signature with the same fault."""
    return _Shrinker(warm(ref)[1], case, verdict, cause, time.monotonic() + seconds, timeout).run()


def _complexity(case: Case) -> tuple[int, ...]:
    sizes = [spec.size or 2 for spec in case.tensors]
    strided = sum(spec.layout != "contiguous" for spec in case.tensors)
    return sum(sizes), strided, len(case.arguments), len(repr(case))


def _values_of(subject: CaseSubject, verdict: Verdict) -> list[Array]:
    draws = list(subject.draws())
    draw = next((d for d in draws if d.recipe == verdict.witness.get("recipe")), draws[0])
    return [to_array(tensor) for tensor in draw.tensors]


def _with_values(case: Case, arrays: Sequence[Array]) -> Case:
    values = tuple(
        tuple(literal(v, spec.dtype) for v in array) for array, spec in zip(arrays, case.tensors, strict=True)
    )
    return replace(case, values=values, exhaustive=False)


class _Shrinker:
    def __init__(
        self, load: Callable[[], Backend], case: Case, verdict: Verdict, cause: str, deadline: float, timeout: float
    ) -> None:
        self._load, self._fault, self._cause = load, verdict, cause
        self._deadline, self._timeout = deadline, timeout
        self._best = CaseSubject(case), verdict
        self._tried = {case.id: True}
        self._failing_values = _values_of(*self._best)
        self._case = case

    def run(self) -> Smallest:
        # One compilation gets most of the way, where each of hypothesis's steps costs one.
        self._try([rung for rung in ladder(self._case) if _complexity(rung) < _complexity(self._case)])
        settings = private_settings(30, hypothesis.Phase.generate, hypothesis.Phase.shrink)
        with suppress(NoSuchExample):
            hypothesis.find(
                simplifications(self._best[0].case), self._fails, settings=settings, random=random.Random(0)
            )
        subject, verdict = self._best
        needs_values = verdict.kind == "value" or verdict.witness.get("recipe", _EXAMPLE_RECIPE) != _EXAMPLE_RECIPE
        # One set of values has one size, and a fault of dynamic shapes needs two.
        if (
            needs_values
            and subject.mode != DYNAMIC
            and sum(spec.size for spec in subject.case.tensors) <= _MOST_WRITTEN_VALUES
        ):
            given = _values_of(subject, verdict)
            for arrays in (self._simpler_values(subject.case, given), given):
                case = _with_values(subject.case, arrays)
                if (again := _alone(self._load, CaseSubject(case), self._timeout)).same_fault(verdict):
                    return Smallest(case, again)
        if verdict.witness.get("recipe") in [draw.recipe for draw in subject.leading]:
            return Smallest(self._case, self._fault)
        return Smallest(subject.case, verdict)

    def _same_fault(self, verdict: Verdict) -> bool:
        explained = self._cause in verdict.causes if self._cause else verdict.symptom == self._fault.symptom
        return verdict.same_fault(self._fault) and explained

    def _fails(self, case: Case) -> bool:
        if case.id not in self._tried:
            self._try([case] if time.monotonic() < self._deadline else [])
        return self._tried.setdefault(case.id, False)

    def _try(self, cases: Sequence[Case]) -> None:
        subjects = [CaseSubject(case, self._witness_draws(case)) for case in cases]
        # Where the fault fails whole packs, a ladder would cost a compilation for each rung.
        if self._fault.kind in ("error", "crash"):
            subjects = subjects[:: len(subjects) // 4 + 1]
        verdicts = Packer(self._load, len(subjects), self._timeout).judge(subjects) if subjects else []
        for subject, verdict in zip(subjects, verdicts, strict=True):
            self._tried[subject.id] = self._same_fault(verdict)
            if self._tried[subject.id] and _complexity(subject.case) < _complexity(self._best[0].case):
                self._best = subject, verdict

    def _witness_draws(self, case: Case) -> tuple[Draw, ...]:
        """The values that showed the fault, since a smaller case's own draws may well miss them."""
        element, original = self._fault.witness.get("element"), self._case
        if element is None or original.mode == DYNAMIC or not all(spec.size for spec in original.tensors):
            return ()
        arrays = self._failing_values
        if original.op.inputs.elementwise and not original.chain:
            shaped = np.broadcast_arrays(*(a.reshape(s.shape) for a, s in zip(arrays, original.tensors, strict=True)))
            arrays = [array.reshape(-1)[element : element + 1] for array in shaped]
        resized = [np.resize(array, spec.size) for array, spec in zip(arrays, case.tensors, strict=True)]
        return (from_values(case, "witness", resized),)

    def _simpler_values(self, case: Case, arrays: list[Array]) -> list[Array]:
        if self._fault.kind != "value":
            return arrays
        deadline = max(self._deadline, time.monotonic() + 2)
        with default_dtype(case.mode):
            simpler = in_child(
                lambda: _flatten_values(self._load(), case, arrays, self._best[1], deadline), self._timeout
            )
        return simpler if isinstance(simpler, list) else arrays


def _flatten_values(backend: Backend, case: Case, arrays: list[Array], fault: Verdict, deadline: float) -> list[Array]:
    """Replace runs of values by 1 while the fault stays. One compilation serves every try."""
    subject = CaseSubject(case)

    def expected_for(values: Sequence[Array]) -> Expected:
        return Expected.of(subject, from_values(case, "given", values), gradients=case.mode == BACKWARD)

    runner = backend.compile([program_of(subject, expected_for(arrays), backend)])

    def fails(values: Sequence[Array]) -> bool:
        expected = expected_for(values)
        given = replicate(expected.draw.tensors, backend.device)
        outcome = runner([given])[0] or Outcome()
        verdict = judge(case, expected, outcome, given, backend).verdict
        return verdict.same_fault(fault) and verdict.symptom == fault.symptom

    for _ in range(backend.warm_up_calls):
        fails(arrays)
    for place, size in enumerate(map(len, arrays)):
        run = size
        while run and time.monotonic() < deadline:
            starts = [start for start in range(0, size, run) if (arrays[place][start : start + run] != 1).any()]
            for start in starts[:16]:
                trial = [array.copy() for array in arrays]
                trial[place][start : start + run] = 1
                arrays = trial if fails(trial) else arrays
            run //= 2
    return arrays
