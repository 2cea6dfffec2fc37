"""What a run has found out so far, kept in its folder's journal if it has a folder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dtconform.conformance.rows import describe_verdict, verdict_of
from dtconform.conformance.run_info import differences
from dtconform.conformance.verdict import Verdict
from dtconform.reference.errors import UsageError
from dtconform.reports import store
from dtconform.reports.journal import Journal, Row
from dtconform.reports.results import Results


class AlreadyWhole(Exception):
    """The run to be resumed has nothing missing."""

    def __init__(self, results: Results) -> None:
        self.results = results


class Record:
    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._journal = folder, Journal(folder) if folder else None
        self.verdicts: dict[str, dict[str, Verdict]] = defaultdict(dict)
        """By back end and case id."""
        self.findings: dict[tuple[str, str], Row] = {}
        """Those that an earlier start has looked into, by their id and their case's."""
        self.is_open = False

    def open(self, info: dict[str, Any], cases: Sequence[Row]) -> None:
        """Begin, or take over what the folder holds of this same run."""
        if not (self._folder and self._journal):
            return
        if self._journal.exists():
            with store.reading(self._folder):
                stored, ids = self._journal.info(), [case["case_id"] for case in self._journal.cases()]
                self._check(stored, info, ids, cases)
                rows, self.findings = self._journal.read()
            for backend, by_id in rows.items():
                self.verdicts[backend] = {case_id: verdict_of(row) for case_id, row in by_id.items()}
            info["started"] = stored["started"]
            (self._folder / store.INFO).unlink(
                missing_ok=True
            )  # the tables of an interruption are about to be outdated
        elif store.holds_run(self._folder):
            whole = store.load(self._folder)
            self._check(whole.info, info, list(whole.table["case_id"]), cases)
            if whole.info.get("unfinished"):
                raise UsageError(f"the run in {self._folder} cannot be resumed: its journal is gone")
            raise AlreadyWhole(whole)
        else:
            self._journal.begin(info, cases)
        self.is_open = True

    def _check(self, stored: Mapping[str, Any], info: Mapping[str, Any], ids: list[str], cases: Sequence[Row]) -> None:
        changes = differences(stored, info)
        if changes or set(ids) != {case["case_id"] for case in cases}:
            reasons = "; ".join(changes) or "it has other cases"
            raise UsageError(f"the run in {self._folder} was made with other settings or versions: {reasons}")

    def add_verdicts(self, backend: str, verdicts: Mapping[str, Verdict]) -> None:
        self.verdicts[backend] |= verdicts
        if self._journal and verdicts:
            rows = {case_id: {**describe_verdict(v), "pack": v.pack} for case_id, v in verdicts.items()}
            self._journal.add_verdicts(backend, rows)

    def add_finding(self, finding: Row) -> None:
        if self._journal:
            self._journal.add_finding(finding)
