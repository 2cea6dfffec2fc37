"""The data that the page loads when it is needed. Each part is a script, since a page on disk may fetch nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dtconform.reports import text, views
from dtconform.reports.changes import detail_of
from dtconform.reports.schema import records
from dtconform.reports.shortfalls import selection_in

if TYPE_CHECKING:
    from dtconform.reports.nightly_report import Report

_FINDINGS_IN_A_PART = 250
_MOST_CELL_PARTS = 128
_LONGEST_TEXT = 300


def scripts(report: Report) -> Iterator[tuple[str, str]]:
    """Each part's name and text."""
    for name, frames in _parts(report):
        yield name, f'received("{name}", [{",".join(map(_json, frames))}]);\n'


def _json(frame: pd.DataFrame) -> str:
    """By column, which is several times quicker than pandas' own JSON. NaN and Infinity are JavaScript too."""
    return json.dumps({name: frame[name].tolist() for name in frame}, separators=(",", ":"), default=str)


def _parts(report: Report) -> Iterator[tuple[str, list[pd.DataFrame]]]:
    findings = _listed(report.results.findings)
    ops = report.heat_map.index.unique("op")
    part_of_op = pd.Series(np.arange(len(ops)) * min(len(ops), _MOST_CELL_PARTS) // max(len(ops), 1), ops)
    heat = report.heat_map.reset_index()
    yield "heat", [heat.assign(part=heat["op"].map(part_of_op))]
    if report.diff is not None:
        listed = findings.drop_duplicates("finding").set_index("finding")["place"]
        groups = report.diff.groups
        yield "changes", [_short(groups, "call", "detail").assign(place=groups["finding"].map(listed))]
        findings["new"] = findings["finding"].isin(report.diff.new_findings)
    own = views.is_pytorch(findings)
    yield "findings", [findings[~own]]
    yield "disagreements", [findings[own]]
    yield "xfails", [_short(report.xfails, "call")]
    yield "accuracy", [report.accuracy.round(2)]
    yield from _cells(report.results.table, findings, part_of_op)
    yield from _details(report)


def _short(frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
    cut = {name: frame[name].str.slice(0, _LONGEST_TEXT) for name in columns}
    return frame.assign(**{name: cells.mask(cells != frame[name], cells + "…") for name, cells in cut.items()})


def _listed(findings: pd.DataFrame) -> pd.DataFrame:
    """`place` says where a finding's details are."""
    listed = findings[["finding", "backend", "op", "kind", "cases", "dtypes", "call"]]
    fault = pd.Series(list(map(text.headline, records(findings[["kind", "symptom"]]))), findings.index, "str")
    places = [f"{place // _FINDINGS_IN_A_PART}/{place % _FINDINGS_IN_A_PART}" for place in range(len(findings))]
    note = findings["cause"].mask(findings["kind"] == "error", findings["actual"])
    return _short(listed.assign(fault=fault, note=note, place=places, new=False), "call", "fault", "note")


def _cells(
    table: pd.DataFrame, findings: pd.DataFrame, part_of_op: pd.Series
) -> Iterator[tuple[str, list[pd.DataFrame]]]:
    """What a cell of the heat map opens: its dtype grid, the cases that did not pass, and its findings."""
    keys = ["op", "backend", "first", "second"]
    table, finding_parts = views.with_dtype_pair(table), findings["op"].map(part_of_op)
    grid = views.tally(table, keys).reset_index()
    unpassed = table[table["status"] != "pass"]
    cases = unpassed[[*keys, "case_id", "call", "status", "kind", "reason"]].assign(detail=detail_of(unpassed))
    cases = _short(cases, "call", "detail", "reason")
    case_parts = cases["op"].map(part_of_op)
    for part, cells in grid.groupby(grid["op"].map(part_of_op)):
        yield f"cells-{part}", [cells, cases[case_parts == part], findings[finding_parts == part]]


def _details(report: Report) -> Iterator[tuple[str, list[pd.DataFrame]]]:
    findings, imports = report.results.findings, selection_in(report.results.info).get("imports") or []
    folders = report.folders_of_findings()
    for part, start in enumerate(range(0, len(findings), _FINDINGS_IN_A_PART)):
        rows = []
        for finding in records(findings.iloc[start : start + _FINDINGS_IN_A_PART]):
            folder = folders.get(finding["finding"])
            command = text.repro_command(folder, finding["finding"], imports) if folder and finding["case"] else ""
            facts = [(label, text.printable(words)) for label, words in text.finding_facts(finding, in_full=True)]
            facts.append(("finding", finding["finding"]))
            rows.append((text.printable(text.finding_title(finding)), facts, finding["script"], command))
        yield f"details-{part}", [pd.DataFrame(rows, columns=["title", "facts", "script", "command"])]
