"""One trial, inside a child process: compile a pack once, run every draw, and judge each case."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from torch import Tensor

from dtconform.conformance.backend import Backend, Outcome, Program, StageError
from dtconform.conformance.expected import Expected
from dtconform.conformance.explain import explain
from dtconform.conformance.gradients import gradients_of
from dtconform.conformance.isolation import Death, can_fork, enter_stage, in_child
from dtconform.conformance.judge import call_of, judge, judge_error, summarise, unchecked_rejection
from dtconform.conformance.judge_values import Compared
from dtconform.conformance.memory import replicate
from dtconform.conformance.subjects import Subject
from dtconform.conformance.torch_state import TorchState
from dtconform.conformance.verdict import Verdict, describe_error
from dtconform.opdb.sizes import sizes_of
from dtconform.opdb.tensors import default_dtype
from dtconform.reference.calls import BACKWARD
from dtconform.reference.errors import OUR_FAULT

REFERENCE_STAGE = "eager"
_REFERENCE_DRAWS_OF_CHAINS = 3
_JUDGING_STAGE = "judging its results"
FEWEST_TO_GUARD = 16


@dataclass
class PackFailure:
    """A failure that cannot be laid on one case without compiling again."""

    verdict: Verdict
    """What it would mean for a valid case."""
    suspects: frozenset[int] = frozenset()
    hung: bool = False
    saved: dict[int, Verdict] | None = None
    """After a crash, the verdicts of the cases that survive without the others. None if that was not tried."""


def verdict_of_death(death: Death) -> Verdict:
    if death.kind == OUR_FAULT:
        return Verdict("not-run", message=f"dtconform could not judge it: {death.how}", stage=OUR_FAULT)
    message = f"{death.how} in stage {death.stage}" + (f": {death.last_words}" if death.last_words else "")
    # A crash while judging is laid on the back end, whose results may point at freed memory; slowness is ours.
    if death.stage in (REFERENCE_STAGE, "start") or (death.stage, death.kind) == (_JUDGING_STAGE, "timeout"):
        return Verdict("not-run", message=f"no reference: {message}", stage=death.stage)
    symptom = death.how if death.kind == "crash" else "hangs"
    return Verdict("mismatch", death.kind, symptom, "an answer", death.how, message, death.stage)


def program_of(subject: Subject, expected: Expected, backend: Backend) -> Program:
    return Program(subject.function(), replicate(expected.draw.tensors, backend.device), subject.case)


def _draws_needed(subject: Subject, backend: Backend) -> int | None:
    case = subject.case
    if not backend.promises.values:
        return len(sizes_of(case)) if case else 1
    # Eager runs a chain op by op, and each op meets every draw in its own cases.
    return _REFERENCE_DRAWS_OF_CHAINS if backend.is_reference and case and not case.follows_rules else None


class Sheet:
    """The record of one subject over its draws."""

    def __init__(self, subject: Subject, backend: Backend) -> None:
        self.subject, self._backend = subject, backend
        wanted = islice(subject.draws(), _draws_needed(subject, backend))
        example = Expected.of(subject, next(wanted), backend.promises.gradients)
        pure = not any(example.changes) and not (subject.case and subject.case.target is not None)
        # Every eager result is taken before the back end can touch torch's global state.
        rest = () if example.error else (Expected.of(subject, draw, subject.mode == BACKWARD, pure) for draw in wanted)
        self.expected = [example] * (1 + backend.warm_up_calls)
        self.expected += [e for e in rest if not (e.error and unchecked_rejection(e, backend))]
        self._verdicts: list[tuple[Verdict, Expected]] = []
        self._compared: list[Compared] = []
        self.settled = False
        """Whether further draws could tell nothing more."""

    def record(
        self, expected: Expected, outcome: Outcome, given: Sequence[Tensor], gradients: Sequence[Tensor] | None = None
    ) -> None:
        judgement = judge(self.subject.case, expected, outcome, given, self._backend, gradients)
        self._compared += judgement.compared
        self.add(judgement.verdict, expected)

    @property
    def last(self) -> Verdict:
        return self._verdicts[-1][0]

    def add(self, verdict: Verdict, expected: Expected) -> None:
        self._verdicts.append((verdict, expected))
        if not expected.error:
            self.settled = verdict.status in ("unsupported", "not-run") or verdict.kind in ("error", "dtype", "shape")

    def verdict(self) -> Verdict:
        turn, (verdict, expected) = min(enumerate(self._verdicts), key=lambda entry: entry[1][0].rank)
        if verdict.status == "mismatch":
            verdict.witness["recipe"] = expected.draw.recipe
            if earlier := min(turn, self._backend.warm_up_calls):
                verdict.witness["earlier calls"] = earlier
            # Hypotheses are variations on eager and on meta, and would explain those by themselves.
            if self._backend.promises.values and not self._backend.is_reference:
                verdict.causes = explain(self.subject, verdict, expected, self._compared)
        elif verdict.status in ("pass", "by-design") and not expected.error:
            unsure, total = (sum(c.inconclusive for c in self._compared), sum(c.actual.size for c in self._compared))
            if total and 2 * unsure >= total:
                message = f"{unsure} of {total} elements are undefined or too ill-conditioned to judge"
                verdict = Verdict("inconclusive", message=message)
            verdict.expected = verdict.expected or summarise(expected.results[: expected.outputs])
            verdict.actual = verdict.actual or verdict.expected
        if self._compared:
            verdict.ulps = max(c.ulps for c in self._compared)
        return verdict


def run_trial(
    backend: Backend, subjects: Sequence[Subject], timeout: float, guarded: bool = False
) -> list[Verdict] | PackFailure:
    """A `guarded` pack runs in forks of its compiled state, so that a crash is cornered without compiling again."""
    with default_dtype(subjects[0].mode):
        trial = _Trial(backend, subjects, timeout)
        try:
            trial.compile()
        except StageError as raised:
            return trial.judge_failure(raised.outcome)
        if (guarded or backend.always_guarded) and len(subjects) >= FEWEST_TO_GUARD and can_fork():
            return trial.judge_guarded()
        return trial.judge_all()


def faults_upstream(backend: Backend, subjects: Sequence[Subject], timeout: float) -> dict[int, tuple[str, Verdict]]:
    """The verdicts of the back end's front end alone, each with its name."""
    if (upstream := backend.upstream()) is None:
        return {}
    verdicts = run_trial(upstream, subjects, timeout)
    return {} if isinstance(verdicts, PackFailure) else {i: (upstream.name, v) for i, v in enumerate(verdicts)}


def excused_upstream(verdict: Verdict, stage: str, there: Verdict, what: str = "call") -> Verdict:
    """`verdict`, or `not-run` if the front end called `stage` shows the same fault alone, in the verdict `there`."""
    if not there.same_fault(verdict):
        return verdict
    message = f"{stage} changes the {what} before the back end sees it: {there.message}"
    return Verdict("not-run", message=message, stage=stage)


def outcome_of_error(error: Exception, stage: str) -> Outcome:
    return error.outcome if isinstance(error, StageError) else Outcome(error=error, stage=stage)


class _Trial:
    def __init__(self, backend: Backend, subjects: Sequence[Subject], timeout: float) -> None:
        enter_stage(REFERENCE_STAGE)
        self._backend, self._timeout, self._state = backend, timeout, TorchState()
        self._sheets = [Sheet(subject, backend) for subject in subjects]
        self._pack = [program_of(sheet.subject, sheet.expected[0], backend) for sheet in self._sheets]
        self._stopped: set[int] = set()

    def compile(self) -> None:
        enter_stage("compile")
        try:
            self._runner = self._backend.compile(self._pack)
        except Exception as error:
            raise StageError(outcome_of_error(error, "compile")) from None

    def judge_all(self) -> list[Verdict] | PackFailure:
        try:
            return self._judge(range(len(self._sheets)))
        except StageError as raised:
            return self.judge_failure(raised.outcome)

    def judge_guarded(self) -> list[Verdict] | PackFailure:
        enter_stage("run")
        result = in_child(self.judge_all, math.inf)  # the whole trial has a time-out
        if not isinstance(result, Death):
            return result
        saved: dict[int, Verdict] = {}
        with suppress(Exception):
            self._runner([None] * len(self._sheets))  # some compile on their first call
            saved = self._surviving(range(len(self._sheets))) if can_fork() else {}
        return PackFailure(verdict_of_death(result), saved=saved)

    def _surviving(self, crashed: range) -> dict[int, Verdict]:
        saved: dict[int, Verdict] = {}
        for part in (crashed[: len(crashed) // 2], crashed[len(crashed) // 2 :]) if len(crashed) > 1 else ():
            result = in_child(partial(self._judge, part), self._timeout / 2)
            saved |= self._surviving(part) if isinstance(result, Death) else dict(zip(part, result, strict=True))
        return saved

    def _judge(self, wanted: range) -> list[Verdict]:
        sheets = {index: self._sheets[index] for index in wanted}
        for turn in range(max(len(sheet.expected) for sheet in sheets.values())):
            live = {i: s.expected[turn] for i, s in sheets.items() if turn < len(s.expected) and not s.settled}
            self._run_draw({i: e for i, e in live.items() if turn == 0 or not e.error}, first=turn == 0)
        for index, sheet in sheets.items():
            for expected in sheet.expected[1:]:
                if expected.error and not sheet.settled:
                    self._run_rejected_draw(index, expected)
        return self._verdicts(wanted)

    def judge_failure(self, outcome: Outcome) -> list[Verdict] | PackFailure:
        """Of the whole pack."""
        assert outcome.error is not None
        first = self._sheets[0]
        if len(self._sheets) > 1:
            verdict = judge_error(replace(first.expected[0], error=None), outcome)
            return PackFailure(verdict, frozenset(self._backend.suspects(outcome.error, self._pack)))
        first.record(first.expected[0], outcome, ())
        return self._verdicts(range(1))

    def _verdicts(self, wanted: range) -> list[Verdict]:
        enter_stage(REFERENCE_STAGE)
        with self._state.in_force():
            return [
                replace(
                    self._sheets[i].verdict(), state_changed=self._state.was_changed, pack_stopped=i in self._stopped
                )
                for i in wanted
            ]

    def _run_draw(self, live: dict[int, Expected], first: bool = False) -> None:
        """Run and judge. If values make the pack raise, find whose by leaving the others out, with no compiling."""
        if not live:
            return
        size, gradients = len(self._sheets), dict[int, list[Tensor]]()
        with self._state.in_force():
            given = {i: replicate(expected.draw.tensors, self._backend.device) for i, expected in live.items()}
        enter_stage("run")
        try:
            outcomes = list(self._runner([given.get(index) for index in range(size)]))
            if len(outcomes) != size or not all(isinstance(outcomes[index], Outcome) for index in live):
                raise TypeError(f"the runner must return one Outcome for each of the {size} programs")
            if len(live) > 1 and self._sheets[0].subject.mode == BACKWARD:
                calls = {i: call_of(outcome, given[i]) for i in live if (outcome := outcomes[i]) and not outcome.error}
                gradients = dict(zip(calls, gradients_of(list(calls.values())), strict=True))
        except Exception as error:
            if first:
                raise StageError(outcome_of_error(error, "run")) from None
            if len(live) > 1:
                items = list(live.items())
                self._run_draw(dict(items[: len(items) // 2]))
                return self._run_draw(dict(items[len(items) // 2 :]))
            failure = outcome_of_error(error, "run")
            outcomes = [failure] * size
            if size > 1 and not failure.taken:
                self._stopped.update(live)
        enter_stage(_JUDGING_STAGE)
        with self._state.in_force():
            for index, expected in live.items():
                outcome = outcomes[index]
                assert outcome is not None
                self._sheets[index].record(expected, outcome, given[index], gradients.get(index))

    def _run_rejected_draw(self, index: int, expected: Expected) -> None:
        """Values that eager rejects often kill compiled code, and a fork saves compiling the pack again."""

        def run() -> Verdict:
            self._run_draw({index: expected})
            return self._sheets[index].last

        if not can_fork():
            run()
            return
        enter_stage("run")
        result = in_child(run, self._timeout / 2)
        verdict = verdict_of_death(result) if isinstance(result, Death) else result
        if verdict.kind in ("crash", "timeout") and expected.error:
            verdict.expected = f"raises {describe_error(expected.error)}"
        self._sheets[index].add(verdict, expected)
