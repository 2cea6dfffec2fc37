"""Making the expectations say what a run saw."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from dtconform.conformance.expectations.cover import cover
from dtconform.conformance.expectations.document import Document
from dtconform.conformance.expectations.entries import ALTERNATIVES, CHECKED, UNSUPPORTED, XFAIL
from dtconform.conformance.expectations.gate import Gate
from dtconform.conformance.expectations.patterns import Mask, Row, places, union
from dtconform.conformance.expectations.spelling import PATTERN_KEYS, spell_pattern
from dtconform.conformance.expectations.standing import Standing
from dtconform.conformance.settings import DEFAULT_SCOPE, Scope
from dtconform.conformance.support import UNDECLARED
from dtconform.reference.errors import UsageError
from dtconform.reports import schema
from dtconform.reports.findings import by_cause
from dtconform.reports.results import Remark, Results, with_remarks
from dtconform.reports.shortfalls import shortfalls
from dtconform.reports.text import printable

ONLY_WHOLE_RUNS = "expectations are updated from a whole run: merge the shards, or resume the run, first"


def update_expectations(results: Results, path: str | Path, usual: Scope = DEFAULT_SCOPE) -> Results:
    """Write a run's failures into an expectations file. Returns the run as the new file judges it.

    A back end that judged nothing is left out: it is broken, and its entries are not stale.
    """
    if shortfalls(results.info):
        raise UsageError(ONLY_WHOLE_RUNS)
    path, changes = Path(path), Counter[str]()
    # Two runs may update one file, each for a back end or ops of its own. A lock for each file would pile up.
    with FileLock(Path(tempfile.gettempdir(), f"dtconform-updates-{os.getuid()}.lock")):
        gate = Gate(Document.read(path, missing_ok=True), results.info, usual)
        table = results.table[~results.table["backend"].isin(results.unjudged)]
        seen: dict[str, set[str]] = {backend: set() for backend in table["backend"].unique()}
        # Dtypes that the run left out must not come under its new entries.
        for standing in gate.standings(table, beyond=[Scope(gate.scope.profile)]):
            if standing.records or standing.entries or any(row["stage"] != UNDECLARED for row in standing.rows):
                changes.update(_revise(gate.document, standing))
                seen[standing.backend] |= set() if standing.is_test else {standing.op}
        for backend, ops in seen.items():
            _record(gate, backend, ops)
        document = gate.document.save() if seen else gate.document

    judged = Gate(document, results.info, usual).judge(results.table)
    counts = ", ".join(f"{changes[change]} {change}" for change in ("added", "changed", "dropped"))
    summary = f"Updated the entries of {path}: {counts}." if seen else f"Left {path} as it was."
    info = with_remarks(judged.info, [*judged.remarks, Remark(backend="", op="", fails=False, text=summary)])
    return replace(judged, info=info, path=results.path)


def _revise(document: Document, standing: Standing) -> Iterator[str]:
    """Edit one op's entries, and name each change."""
    if not (standing.entries or any(row["status"] in (*schema.FAILED, *schema.DECLINED) for row in standing.rows)):
        return
    news = list(_unexpected(standing))
    for entry in standing.entries:
        matched = entry.matching(standing.cases)
        kept = standing.excused(entry) | matched & standing.unseen
        # An entry that still has the reason it was written with takes in more of the same.
        same = [new for new in news if new[:3] == (entry.section, entry.kind, entry.reason) and not entry.flaky]
        news = [new for new in news if new not in same]
        if same or (kept and standing.contradicting(entry)):
            patterns = _patterns(standing, kept | union(wanted for *_, wanted in same))
            document.change(entry, dict.fromkeys((*PATTERN_KEYS, ALTERNATIVES)) | patterns)
            yield "changed"
        elif not (kept or entry.flaky) and matched & standing.cases.having(*schema.JUDGED, *schema.DECLINED):
            document.drop(entry)
            yield "dropped"
    for section, kind, reason, wanted in news:
        about = {"backend": standing.backend, "test" if standing.is_test else "op": standing.op}
        document.add(section, {**about, "kind": kind or None, "reason": reason, **_patterns(standing, wanted)})
        yield "added"


def _unexpected(standing: Standing) -> Iterator[tuple[str, str, str, Mask]]:
    """The section, kind, reason and cases of an entry for each finding that none excuses, and for the refusals."""
    unexcused = ~union(map(standing.excused, standing.entries))
    for kind in dict.fromkeys(row["kind"] for row in standing.rows if row["status"] in schema.FAILED):
        rows = [{**standing.rows[place], "bit": 1 << place} for place in places(standing.failing(kind) & unexcused)]
        for _, cause, members in by_cause(rows):
            symptom = _commonest(members, "actual" if kind == "error" else "symptom")
            yield XFAIL, kind, f"{symptom}; {cause}" if cause else symptom, union(row["bit"] for row in members)
    if declined := standing.cases.having(*schema.DECLINED) & unexcused:
        yield UNSUPPORTED, "", _commonest(standing.rows_in(declined), "message"), declined


def _commonest(rows: Sequence[Row], column: str) -> str:
    """As one short line that is never empty."""
    text = Counter(row[column] for row in rows).most_common(1)[0][0]
    return printable(" ".join(text.split()))[:160].strip() or rows[0]["status"]


def _patterns(standing: Standing, wanted: Mask) -> dict[str, Any]:
    """Other faults' cases are banned like passing ones, so that each entry goes stale with its own fix."""
    banned = standing.cases.all & ~wanted & ~standing.unreachable
    tables = [spell_pattern(pattern) for pattern in cover(standing.cases, wanted, banned)]
    return tables[0] if len(tables) == 1 else {ALTERNATIVES: tables}


def _record(gate: Gate, backend: str, ops: set[str]) -> None:
    """Put the ops in the record of this run's scope, unless they are in a wider one, and out of narrower ones."""
    records = gate.records[backend]
    ops = ops.difference(*(r.ops for r in records if r.scope != gate.scope and r.scope.contains(gate.scope)))
    own = next((r for r in records if (r.scope, r.dtconform) == (gate.scope, gate.version)), None)
    for record in (record for record in records if gate.scope.contains(record.scope)):
        members = record.ops | ops if record is own else record.ops - ops
        if not members:
            gate.document.drop(record)
        elif members != record.ops:
            gate.document.change(record, {"ops": sorted(members)})
    if ops and not own:
        scope = {"profile": gate.scope.profile, "dtypes": sorted(gate.scope.dtypes) or None}
        gate.document.add(CHECKED, {"backend": backend, **scope, "dtconform": gate.version, "ops": sorted(ops)})
