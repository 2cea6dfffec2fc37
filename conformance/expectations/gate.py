"""Holding a run against the expectations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from dtconform.conformance.expectations.document import Document
from dtconform.conformance.expectations.entries import SKIP, UNSUPPORTED, XFAIL, Checked, Entry
from dtconform.conformance.expectations.patterns import Cases, Row, places, union
from dtconform.conformance.expectations.standing import SKIPPED, Standing
from dtconform.conformance.selection import cases_in
from dtconform.conformance.settings import Scope
from dtconform.conformance.toml_input import located
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.registry import find_op
from dtconform.reports.dtype_terms import describe_dtypes
from dtconform.reports.results import Remark, Results, grouped
from dtconform.reports.schema import DECLINED, items, records
from dtconform.reports.text import plural

_EXPECTED = {"mismatch": "xfail", "pass": "xpass"}
_UPDATE = "an update (--update-expectations, or --dtconform-update in pytest)"


class Gate:
    """The entries that hold for one run, which `info` describes as run.json does.

    `usual` is what the project's settings select. An op's records may give the gate another profile, and more dtypes.
    """

    def __init__(self, document: Document, info: Mapping[str, Any], usual: Scope) -> None:
        self.document, self._info, self._usual, self.version = document, info, usual, info["versions"]["dtconform"]
        self.scope = Scope.of(info["selection"]["profile"], info["selection"]["dtypes"])
        self._drew_cases = bool(info["selection"]["examples"] or info["selection"].get("replay"))
        self._is_part = bool(info["selection"].get("shard"))
        self._entries: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self.records: dict[str, list[Checked]] = {}
        for backend in info["backends"]:
            self.records[backend] = [record for record in document.records if _is_about(record, backend)]
            for entry in (entry for entry in document.entries if _is_about(entry, backend)):
                with located(entry.place):
                    if entry.conditions.hold(info, backend):
                        self._entries[backend, entry.op].append(entry)

    def skipped(self, backend: str, rows: Sequence[Row]) -> dict[str, Verdict]:
        """The verdicts of the cases that must not run."""
        verdicts: dict[str, Verdict] = {}
        for op in {row["op"] for row in rows}:
            for entry in (entry for entry in self._entries[backend, op] if entry.section == SKIP):
                cases = Cases([row for row in rows if row["op"] == op])
                verdict = Verdict("not-run", message=f"skipped: {entry.reason}", stage=SKIPPED)
                verdicts |= {cases.rows[place]["case_id"]: verdict for place in places(entry.matching(cases))}
        return verdicts

    def standings(self, table: pd.DataFrame, beyond: Sequence[Scope] = ()) -> Iterator[Standing]:
        """Each row has its place in the table as `place`."""
        groups = defaultdict(list)
        for row in records(table.assign(place=range(len(table)))):
            groups[row["backend"], row["op"]].append(row)
        for (backend, op), rows in groups.items():
            entries, checked = self._entries[backend, op], [r for r in self.records[backend] if op in r.ops]
            gate = dict.fromkeys(record.scope for record in checked)
            if entries:
                # An update that was narrowed to some dtypes does not narrow the gate.
                gate |= dict.fromkeys(replace(self._usual, profile=scope.profile) for scope in gate or [self._usual])
            left_out = (
                [scope for scope in scopes if self._is_part or not self.scope.contains(scope)]
                for scopes in (gate, beyond)
            )
            yield Standing(rows, entries, checked, *left_out)

    def judge(self, table: pd.DataFrame) -> Results:
        """The run with the statuses and reasons that the entries give it, the findings that are left, and remarks."""
        table = table.assign(status=table["status"].replace({new: old for old, new in _EXPECTED.items()}))
        statuses, reasons, remarks = table["status"].tolist(), [""] * len(table), list[Remark]()
        for standing in self.standings(table):
            for entry in reversed(standing.entries):  # the first one's reason stands
                passed = standing.cases.having("pass") & entry.matching(standing.cases) if entry.section == XFAIL else 0
                for row in standing.rows_in(standing.excused(entry) | passed):
                    statuses[row["place"]] = _EXPECTED.get(row["status"], row["status"])
                    reasons[row["place"]] = entry.reason
            said = [*_on_entries(standing), *self._on_lost_coverage(standing)]
            remarks += [Remark(backend=standing.backend, op=standing.op, fails=f, text=text) for f, text in said]
        for backend in table["backend"].unique():
            remarks += [Remark(backend=backend, op="", fails=False, text=text) for text in self._on_file(backend)]
        table = table.assign(status=statuses, reason=reasons).astype({"status": "str", "reason": "str"})
        return grouped(table, {**self._info, "expectations": {"file": str(self.document.path), "remarks": remarks}})

    def _on_lost_coverage(self, standing: Standing) -> Iterator[tuple[bool, str]]:
        if not (standing.records and any(row["status"] in DECLINED for row in standing.rows)):
            return
        known = union(standing.excused(entry) for entry in standing.entries if entry.section == UNSUPPORTED)
        lost = standing.rows_in(standing.cases.having(*DECLINED) & ~known)
        scopes = [record.scope for record in standing.records]
        if lost and (self._drew_cases or not any(scope.contains(self.scope) for scope in scopes)):
            recorded = {case.id for scope in scopes for case in cases_in(find_op(standing.op), scope)}
            lost = [row for row in lost if row["case_id"] in recorded]
        if lost:
            dtypes, first = describe_dtypes(items(row["operands"]) for row in lost), lost[0]
            lines = (
                f"{standing.op} on {standing.backend}: lost coverage in {plural(len(lost), 'case')} ({dtypes})",
                f"example  {first['call']}",
                f"now      {first['status']}: {first['message']}",
                f"{self.document.path} has them as supported. If the loss is meant, {_UPDATE} records it.",
            )
            yield True, "\n  ".join(lines)

    def _on_file(self, backend: str) -> Iterator[str]:
        document = self.document
        others = sorted({entry.backend for entry in document.entries} | {r.backend for r in document.records})
        if others and backend.casefold() not in map(str.casefold, others):
            yield f"{document.path} says nothing of {backend}, only of {', '.join(others)}."
        if versions := sorted({record.dtconform for record in self.records[backend]} - {self.version}):
            yield (
                f"{document.path} was updated for {backend} with dtconform {', '.join(versions)}, and this is "
                f"{self.version}, whose cases may differ. Take them in with {_UPDATE}."
            )


def _is_about(item: Entry | Checked, backend: str) -> bool:
    return item.backend.casefold() == backend.casefold()


def _on_entries(standing: Standing) -> Iterator[tuple[bool, str]]:
    for entry in standing.entries:
        passed = plural(standing.contradicting(entry).bit_count(), "case")
        if standing.is_stale(entry):
            lines = f"{entry.place} is stale: its {passed} passed on {standing.backend}", f"reason  {entry.reason}"
            yield True, "\n  ".join([*lines, f"Remove it, or let {_UPDATE} do so."])
        elif standing.contradicting(entry):
            yield False, f"{entry.place} also matches {passed} that did better; an update narrows it."
        elif not entry.matching(standing.cases):
            yield False, f"{entry.place} matches no case of the gate."
