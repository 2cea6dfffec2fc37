"""From a batch of subjects to verdicts: packing, and isolating the cases that fail a pack. Runs in a worker."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from dtconform.conformance.backend import Backend
from dtconform.conformance.isolation import Death, in_child
from dtconform.conformance.subjects import Subject
from dtconform.conformance.triage import triage
from dtconform.conformance.trial import PackFailure, run_trial, salvage, verdict_of_death
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.source import AUTOCAST
from dtconform.reference.dtypes import FLOAT64
from dtconform.reference.promotion import Form, Operand

T = TypeVar("T")

ONLY_IN_PACK = "fails only when compiled with other cases"
_FEWEST_TO_SALVAGE = 16
_CASES_IN_A_TIMEOUT = 64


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


class Packer:
    """Judges subjects on one back end. `backend` is called in the child, once for each trial."""

    def __init__(self, backend: Callable[[], Backend], pack_size: int, timeout: float) -> None:
        self._backend, self._pack_size, self._timeout = backend, pack_size, timeout
        self._verdicts: dict[str, Verdict] = {}
        self._seconds: dict[str, float] = {}

    def judge(self, subjects: Sequence[Subject]) -> list[Verdict]:
        kinds: dict[tuple[str, str], list[Subject]] = defaultdict(list)
        for subject, sorted_ in zip(subjects, self._triage(subjects), strict=True):
            if isinstance(sorted_, Verdict):
                self._verdicts[subject.id] = sorted_
            else:
                kinds[sorted_, _setting(subject)].append(subject)
        for (kind, _), members in kinds.items():
            size = 1 if kind == "alone" else self._pack_size
            for pack in split(members, -(-len(members) // size)):
                if failure := self._try(pack):
                    worth_it = failure.verdict.kind == "crash" and len(pack) >= _FEWEST_TO_SALVAGE
                    self._isolate(self._salvage(pack) if worth_it else pack, failure, 2, valid=kind == "valid")
        return [replace(self._verdicts[s.id], seconds=self._seconds.get(s.id, 0.0)) for s in subjects]

    def _patience(self, pack: Sequence[Subject]) -> float:
        return self._timeout * max(1, len(pack) / _CASES_IN_A_TIMEOUT)

    def _triage(self, subjects: Sequence[Subject]) -> list[Verdict | str]:
        result = in_child(lambda: triage(self._backend(), subjects), self._timeout)
        if not isinstance(result, Death):
            return result
        if len(subjects) == 1:
            return ["alone"]
        return [sorted_ for part in split(subjects, 8) for sorted_ in self._triage(part)]

    def _try(self, pack: Sequence[Subject]) -> PackFailure | None:
        """Record the pack's verdicts, unless it fails as a whole."""
        start = time.perf_counter()
        result = in_child(lambda: run_trial(self._backend(), pack, self._timeout), self._patience(pack))
        share = (time.perf_counter() - start) / len(pack)
        for subject in pack:
            self._seconds[subject.id] = self._seconds.get(subject.id, 0.0) + share
        if isinstance(result, Death):
            result = [verdict_of_death(result)] if len(pack) == 1 else PackFailure(verdict_of_death(result))
        if isinstance(result, PackFailure):
            return result
        self._record(pack, dict(enumerate(result)))
        return None

    def _record(self, pack: Sequence[Subject], verdicts: dict[int, Verdict]) -> None:
        ids = tuple(subject.id for subject in pack)
        for index, verdict in verdicts.items():
            self._verdicts[ids[index]] = replace(verdict, pack=ids if verdict.status == "mismatch" else ())

    def _salvage(self, pack: Sequence[Subject]) -> Sequence[Subject]:
        """Record what can be judged of a pack that crashed. Returns the rest."""
        saved = in_child(lambda: salvage(self._backend(), pack, self._timeout), self._patience(pack))
        if isinstance(saved, Death) or len(saved) == len(pack):
            return pack
        self._record(pack, saved)
        return [subject for index, subject in enumerate(pack) if index not in saved]

    def _isolate(self, pack: Sequence[Subject], failure: PackFailure, ways: int, valid: bool) -> None:
        # A case's kin probably fail with it, and finding them one by one would cost a compilation each.
        suspected = {kinship(pack[index]) for index in failure.suspects}
        kin = [subject for subject in pack if kinship(subject) in suspected]
        if 0 < len(kin) < len(pack):
            parts = [kin, *split([subject for subject in pack if subject not in kin], ways)]
        else:
            # Each level of splitting costs a whole time-out where a case hangs.
            parts = split(pack, max(ways, 8) if failure.verdict.kind == "timeout" else ways)
        failures = [(part, failed) for part in parts if part and (failed := self._try(part))]
        # Where every part fails, failures are dense, and halving would only repeat them.
        dense = len(failures) == len(parts)
        for part, failed in failures:
            self._isolate(part, failed, ways * ways if dense else 2, valid)
        if valid and not failures:
            self._blame_pack(pack, failure.verdict)

    def _blame_pack(self, pack: Sequence[Subject], verdict: Verdict) -> None:
        """Report a failure that no part of the pack repeats. A time-out may be no more than the pack's size."""
        repeated = any(
            self._verdicts[s.id].kind in ("error", "crash") or self._verdicts[s.id].status in ("unsupported", "not-run")
            for s in pack
        )
        if verdict.kind in ("error", "crash") and not repeated:
            message = f"{ONLY_IN_PACK}: {verdict.message}"
            self._verdicts[pack[0].id] = replace(verdict, message=message, pack=tuple(s.id for s in pack))
