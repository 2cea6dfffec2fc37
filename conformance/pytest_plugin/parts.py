"""A run in parts, one for each test, which travel on pytest's reports and so reach xdist's controller."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dtconform.reports import schema
from dtconform.reports.results import Results

ATTRIBUTE = "dtconform_parts"
Part = dict[str, Any]


def part_of(results: Results, op: str) -> Results:
    table, findings = (frame[frame["op"] == op] for frame in (results.table, results.findings))
    info = dict(results.info)
    if "expectations" in info:
        info["expectations"] = {**info["expectations"], "remarks": [r for r in results.remarks if r["op"] in (op, "")]}
    return replace(results, table=table, findings=findings, info=info)


def packed(parts: Sequence[tuple[str, Results | None]]) -> str:
    return json.dumps([{"backend": backend, **_content(results)} for backend, results in parts])


def _content(results: Results | None) -> Part:
    if results is None:
        return {}
    frames = {"table": results.table, "findings": results.findings}
    return {"info": results.info, **{name: frame.to_dict("records") for name, frame in frames.items()}}


def merged(parts: Sequence[Part]) -> Results:
    """Each part has results."""
    infos = [part["info"] for part in parts]
    backends = {name: facts for info in infos for name, facts in info["backends"].items()}
    info = {**infos[0], "backends": backends, "selection": {**infos[0]["selection"], "backends": list(backends)}}
    info["gpu"] = next(filter(None, (each["gpu"] for each in infos)), None)
    if "expectations" in info:
        remarks = {remark["text"]: remark for each in infos for remark in each["expectations"]["remarks"]}
        info["expectations"] = {**info["expectations"], "remarks": list(remarks.values())}
    rows, findings = ([row for part in parts for row in part[name]] for name in ("table", "findings"))
    return Results(schema.results_frame(rows), schema.findings_frame(findings), info)
