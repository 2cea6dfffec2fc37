"""Checking a compiler's table from names to types."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from dtconform.conformance.dtype_checker.rows import finding_row, result_row
from dtconform.conformance.dtype_checker.table_members import Member, identify, show
from dtconform.conformance.verdict import Verdict
from dtconform.reference.errors import UsageError
from dtconform.reports import schema
from dtconform.reports.checker_results import TableResults, checker_info
from dtconform.reports.results import Results

_BACKEND = "table"


def check_dtype_table(
    table: Mapping[Any, Any], *, emitted: Iterable[Any] = (), aliases: Mapping[str, Any] | None = None
) -> Results:
    """Check that each name and the members of its row are one type, and that every emitted name has a row.

    A row is one member or a collection of them: torch, NumPy and ctypes types, ONNX's numbers, and names.
    `aliases` says what the compiler's own names stand for.
    """
    if not isinstance(table, Mapping) or not table:
        raise UsageError(f"a dtype table is a mapping from names to types with at least one row, not {table!r}")
    started, aliases = datetime.now(UTC), aliases or {}
    verdicts = [(name, _judge_row(name, row, aliases)) for name, row in table.items()]
    names = dict.fromkeys([emitted] if isinstance(emitted, str) else emitted)
    verdicts += [(name, _lacking(name, table, aliases)) for name in names if name not in table]
    rows = [result_row(_BACKEND, n if isinstance(n, str) else show(n), show(n), verdict) for n, verdict in verdicts]
    findings = schema.findings_frame(finding_row(row) for row in rows if row["finding"])
    return TableResults(
        schema.results_frame(rows), findings, checker_info(started, {"emitted": list(map(show, names))})
    )


def _members(row: Any) -> list[Any]:
    if dataclasses.is_dataclass(row):
        row = [getattr(row, field.name) for field in dataclasses.fields(row)]
    items = row.values() if isinstance(row, Mapping) else row if isinstance(row, list | tuple | set) else [row]
    return [item for item in items if item is not None]


def _judge_row(name: Any, row: Any, aliases: Mapping[str, Any]) -> Verdict:
    members = [identify(item, aliases) for item in (name, *_members(row))]
    known = [member for member in members if member.readings]
    listing = ", ".join(map(str, known))
    unknown = [f"{member.text} is not a known type" for member in members if not member.readings]
    fitting = [reading for member in known for reading in member.readings if all(m.holds(reading) for m in known)]
    if known and not fitting:
        widths = {member.bits for member in known if member.bits}
        symptom = "members of different " + ("widths" if len(widths) > 1 else "types")
        message = "; ".join([f"{symptom}: {listing}", *unknown])
        return Verdict("mismatch", "dtype", symptom, known[0].readings[0], listing, message)
    if unknown:
        return Verdict("mismatch", "error", "unknown name", message="; ".join(unknown))
    if len(known) < 2:
        return Verdict("not-run", message="the row has no member to compare its name with")
    return _agreed(known, fitting[0])


def _agreed(members: list[Member], reading: str) -> Verdict:
    for member in members:
        if reading not in member.readings:
            return Verdict("by-design", expected=reading, message=f"{member.text} serves as storage for {reading}")
        if member.usual not in (None, reading):
            return Verdict(
                "inconclusive", expected=reading, message=f"{member.text} is {reading} only in NumPy's sense"
            )
    return Verdict("pass", expected=reading)


def _lacking(name: Any, table: Mapping[Any, Any], aliases: Mapping[str, Any]) -> Verdict:
    meant = identify(name, aliases).readings[:1]
    alike = [show(key) for key in table if meant and identify(key, aliases).readings[:1] == meant]
    hint = f", though it has that type as {' and '.join(alike)}" if alike else ""
    return Verdict("mismatch", "error", "missing row", message=f"the compiler emits it, and the table lacks it{hint}")
