"""How one op stands on one back end: its cases, and which of them each entry and record is about."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from dtconform.conformance.expectations.entries import SKIP, XFAIL, Checked, Entry
from dtconform.conformance.expectations.patterns import Cases, Mask, Row, places
from dtconform.conformance.rows import describe_subject
from dtconform.conformance.selection import cases_in
from dtconform.conformance.settings import Scope
from dtconform.conformance.subjects import CaseSubject
from dtconform.opdb.registry import find_op
from dtconform.reference.errors import OUR_FAULT
from dtconform.reports.schema import DECLINED, FAILED, JUDGED, UNFINISHED

SKIPPED = "expectations"
"""The stage of a case that an entry kept from running."""
_DESELECTED, _BEYOND = "deselected", "beyond the gate"


class Standing:
    """`rows` are the run's, and come first among `cases`.

    The rest are those of the `gate` scopes that the run left out, and those of the `beyond` scopes.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        entries: Sequence[Entry],
        records: Sequence[Checked],
        gate: Sequence[Scope],
        beyond: Sequence[Scope],
    ) -> None:
        self.rows, self.records, self._left_out = rows, records, {_DESELECTED: gate, _BEYOND: beyond}
        self.backend, self.op = rows[0]["backend"], rows[0]["op"]
        self.entries = [entry for entry in entries if entry.section != SKIP]
        self.is_test = not rows[0]["case"]

    @cached_property
    def cases(self) -> Cases:
        rows = {row["case_id"]: row for row in self.rows}
        for status, scopes in self._left_out.items():
            for scope in () if self.is_test else scopes:
                absent = (case for case in cases_in(find_op(self.op), scope) if case.id not in rows)
                rows |= {case.id: {**describe_subject(CaseSubject(case)), "status": status} for case in absent}
        return Cases(list(rows.values()))

    @cached_property
    def unseen(self) -> Mask:
        """The gate's cases of which this run can say nothing."""
        hidden = self.cases.where(
            lambda row: row["status"] == "not-run" and row["stage"] in (SKIPPED, OUR_FAULT, UNFINISHED)
        )
        return hidden | self.cases.having(_DESELECTED)

    @cached_property
    def unreachable(self) -> Mask:
        """The cases that never get as far as the back end, so that it does not matter what matches them."""
        return self.cases.having("not-run") & ~self.unseen

    def rows_in(self, mask: Mask) -> list[Row]:
        return [self.cases.rows[place] for place in places(mask)]

    def failing(self, kind: str) -> Mask:
        return self.cases.where(lambda row: row["status"] in FAILED and row["kind"] == kind)

    def excused(self, entry: Entry) -> Mask:
        """The entry's cases that went as it says."""
        shown = self.failing(entry.kind) if entry.section == XFAIL else self.cases.having(*DECLINED)
        return entry.matching(self.cases) & shown

    def contradicting(self, entry: Entry) -> Mask:
        """The entry's cases that went better than it says."""
        failed = self.cases.having(*FAILED) if entry.section == XFAIL else 0
        return 0 if entry.flaky else entry.matching(self.cases) & self.cases.having(*JUDGED) & ~failed

    def is_stale(self, entry: Entry) -> bool:
        open_question = entry.matching(self.cases) & (self.unseen | self.cases.having(*FAILED))
        return bool(self.contradicting(entry)) and not (open_question or self.excused(entry))
