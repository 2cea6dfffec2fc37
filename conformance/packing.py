"""From a batch of subjects to verdicts: packing, and isolating the cases that fail a pack. Runs in a worker."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from dtconform.conformance.backend import Backend
from dtconform.conformance.isolation import Death, in_children
from dtconform.conformance.subjects import Subject
from dtconform.conformance.triage import triage
from dtconform.conformance.trial import (
    FEWEST_TO_GUARD,
    PackFailure,
    excused_upstream,
    faults_upstream,
    run_trial,
    verdict_of_death,
)
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.source import AUTOCAST
from dtconform.reference.dtypes import FLOAT64
from dtconform.reference.promotion import Form, Operand

T = TypeVar("T")
Pack = Sequence[Subject]

ONLY_IN_PACK = "fails only when compiled with other cases"
_WRONG_RESULTS = ("dtype", "shape", "mutation", "value", "alias", "layout", "accepts-invalid")
_CASES_IN_A_TIMEOUT = 64
_WAYS_AFTER_A_HANG = 8
"""Each level of splitting then costs a whole time-out."""


def split(items: Sequence[T], parts: int) -> list[Sequence[T]]:
    """Consecutive runs of nearly equal length."""
    parts = min(parts, len(items))
    return [items[len(items) * i // parts : len(items) * (i + 1) // parts] for i in range(parts)]


def _setting(subject: Subject) -> str:
    """Modes are packed apart. Some hold for a whole compilation, and an error can leave autocast on."""
    return "autocast" if subject.mode in AUTOCAST else subject.mode


def kinship(subject: Subject) -> tuple[Any, ...]:
    """Cases that fail a pack are alike in op and dtypes, so this order spoils the fewest packs."""
    if subject.case is None:
        return ()
    case = subject.case
    # Dynamo takes a 0-d float64 tensor for a Python float at first, and then traces the whole pack again.
    retraced = Operand(FLOAT64, Form.ZERO_DIM) in case.typed.given
    dtypes = sorted(operand.dtype.name for operand in case.typed.given)
    return _setting(subject), not case.declared_valid, retraced, subject.op, case.computation.name, *dtypes


def plan(
    subjects: Pack, triaged: Sequence[Verdict | str], pack_size: int
) -> tuple[dict[str, Verdict], list[tuple[Pack, bool]]]:
    """The verdicts that need no compiling, and the packs of the rest, each with whether eager takes its calls."""
    verdicts, kinds = {}, defaultdict(list)
    for subject, sorted_ in zip(subjects, triaged, strict=True):
        if isinstance(sorted_, Verdict):
            verdicts[subject.id] = sorted_
        else:
            kinds[sorted_, _setting(subject)].append(subject)
    return verdicts, [
        (pack, kind == "valid")
        for (kind, _), members in kinds.items()
        for pack in split(members, len(members) if kind == "alone" else -(-len(members) // pack_size))
    ]


class Packer:
    """Judges subjects on one back end. `backend` is called in the child, once for each trial."""

    def __init__(self, backend: Callable[[], Backend], pack_size: int, timeout: float) -> None:
        self._backend, self._pack_size, self._timeout = backend, pack_size, timeout
        self._verdicts: dict[str, Verdict] = {}
        self._seconds: dict[str, float] = defaultdict(float)

    def judge(self, subjects: Pack) -> list[Verdict]:
        verdicts, packs = plan(subjects, self.triage(subjects), self._pack_size)
        for pack, valid in packs:
            verdicts |= self.judge_pack(pack, valid)
        return [verdicts[subject.id] for subject in subjects]

    def triage(self, subjects: Pack) -> list[Verdict | str]:
        def sort(part: Pack) -> list[Verdict | str]:
            return triage(self._backend(), part)

        known: dict[str, Verdict | str] = {}
        parts = [subjects]
        while parts:
            results = list(zip(parts, in_children((partial(sort, p), self._timeout) for p in parts), strict=True))
            parts = []
            for part, result in results:
                if not isinstance(result, Death):
                    known |= {subject.id: sorted_ for subject, sorted_ in zip(part, result, strict=True)}
                elif len(part) > 1:
                    parts += split(part, _WAYS_AFTER_A_HANG)
        return [known.get(subject.id, "alone") for subject in subjects]

    def judge_pack(self, pack: Pack, valid: bool) -> dict[str, Verdict]:
        self._settle(pack, valid)
        for subject in pack:
            verdict = self._verdicts[subject.id]
            if verdict.state_changed and len(verdict.pack) > 1:  # perhaps by another case
                self._try([subject])
        if wrong := [subject for subject in pack if self._verdicts[subject.id].kind in _WRONG_RESULTS]:
            self._excuse_upstream(wrong)
        return {s.id: replace(self._verdicts[s.id], seconds=self._seconds[s.id]) for s in pack}

    def _settle(self, pack: Pack, valid: bool) -> None:
        if failure := self._try(pack):
            self._isolate(pack, self._salvaged(pack, failure), 2, valid)
        # One case can make Dynamo compile anew for its neighbours' values, until it gives up on them.
        for part in split([subject for subject in pack if self._verdicts[subject.id].pack_stopped], 2):
            self._settle(part, valid)

    def _excuse_upstream(self, wrong: Pack) -> None:
        (found,) = self._timed(faults_upstream, [wrong])
        for index, (stage, there) in found.items() if isinstance(found, dict) else ():
            self._verdicts[wrong[index].id] = excused_upstream(self._verdicts[wrong[index].id], stage, there)

    def _timed(self, trial: Callable[[Backend, Pack, float], T], packs: Sequence[Pack]) -> list[T | Death]:
        def work(pack: Pack) -> T:
            return trial(self._backend(), pack, self._timeout)

        start = time.perf_counter()
        results = in_children((partial(work, p), self._timeout * max(1, len(p) / _CASES_IN_A_TIMEOUT)) for p in packs)
        share = (time.perf_counter() - start) / sum(map(len, packs))
        for subject in (subject for pack in packs for subject in pack):
            self._seconds[subject.id] += share
        return results

    def _try(self, pack: Pack) -> PackFailure | None:
        """Record the pack's verdicts, unless it fails as a whole."""
        return self._take(pack, self._timed(run_trial, [pack])[0])

    def _take(self, pack: Pack, result: list[Verdict] | PackFailure | Death) -> PackFailure | None:
        if isinstance(result, Death):
            verdict = verdict_of_death(result)
            result = [verdict] if len(pack) == 1 else PackFailure(verdict, hung=result.kind == "timeout")
        if isinstance(result, PackFailure):
            return result
        self._record(pack, dict(enumerate(result)))
        return None

    def _record(self, pack: Pack, verdicts: dict[int, Verdict]) -> None:
        ids = tuple(subject.id for subject in pack)
        for index, verdict in verdicts.items():
            self._verdicts[ids[index]] = replace(verdict, pack=ids if verdict.status == "mismatch" else ())

    def _salvaged(self, pack: Pack, failure: PackFailure) -> PackFailure:
        """A pack that crashed unguarded is compiled once more, to save what can be judged of it."""
        if failure.verdict.kind != "crash" or failure.saved is not None or len(pack) < FEWEST_TO_GUARD:
            return failure
        (again,) = self._timed(partial(run_trial, guarded=True), [pack])
        return replace(failure, saved=again.saved) if isinstance(again, PackFailure) else failure

    def _isolate(self, pack: Pack, failure: PackFailure, ways: int, valid: bool) -> None:
        if failure.hung:
            return self._isolate_hangs(pack, valid)
        # A case's kin probably fail with it, and finding them one by one would cost a compilation each.
        suspected = {kinship(pack[index]) for index in failure.suspects}
        kin = [subject for subject in pack if kinship(subject) in suspected]
        # Invalid calls may corrupt the heap, and a crash that no part of them repeats is not worth compiling for.
        if failure.saved and (len(failure.saved) < len(pack) or not valid):
            self._record(pack, failure.saved)
            pack = [subject for index, subject in enumerate(pack) if index not in failure.saved]
            parts = split(pack, len(pack))
        elif 0 < len(kin) < len(pack):
            parts = [kin, *split([subject for subject in pack if subject not in kin], ways)]
        else:
            parts = split(pack, ways)
        failures = [(part, failed) for part in parts if part and (failed := self._try(part))]
        # Where every part fails, failures are dense, and halving would only repeat them.
        dense = len(failures) == len(parts)
        for part, failed in failures:
            self._isolate(part, failed, ways * ways if dense else 2, valid)
        if valid and not failures:
            self._blame_pack(pack, failure.verdict)

    def _isolate_hangs(self, pack: Pack, valid: bool) -> None:
        """Parts and then single cases wait side by side, so that many hangs cost a few time-outs."""
        parts, crowded = split(pack, _WAYS_AFTER_A_HANG), list[Subject]()
        while parts:
            results, parts = list(zip(parts, self._timed(run_trial, parts), strict=True)), []
            for part, result in results:
                if (failed := self._take(part, result)) and failed.hung:
                    parts += split(part, len(part))
                elif failed:
                    self._isolate(part, failed, 2, valid)
                elif isinstance(result, Death) and result.busy and len(results) > 1:
                    crowded += part
        # These shared a core, and may only be slow. They stand once one of their op has hung with the core to itself.
        hangs = Counter[str]()
        for subject in crowded:
            if not hangs[subject.op]:
                self._try([subject])
                hangs[subject.op] += self._verdicts[subject.id].kind == "timeout"

    def _blame_pack(self, pack: Pack, verdict: Verdict) -> None:
        """Report a failure that no part of the pack repeats."""
        repeated = any(
            self._verdicts[s.id].kind in ("error", "crash") or self._verdicts[s.id].status in ("unsupported", "not-run")
            for s in pack
        )
        if verdict.kind in ("error", "crash") and not repeated:
            message = f"{ONLY_IN_PACK}: {verdict.message}"
            self._verdicts[pack[0].id] = replace(verdict, message=message, pack=tuple(s.id for s in pack))
