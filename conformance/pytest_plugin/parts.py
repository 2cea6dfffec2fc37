"""A run in parts, one for each test. They are plain data, to travel on pytest's reports to xdist's controller."""

from collections.abc import Sequence
from typing import Any, TypedDict

from dtconform.reports import schema
from dtconform.reports.results import Results, remarks_in, with_remarks

ATTRIBUTE = "dtconform_parts"


class Part(TypedDict):
    backend: str
    rows: list[dict[str, Any]]
    findings: list[dict[str, Any]]
    info: dict[str, Any]


def empty_part(backend: str) -> Part:
    return Part(backend=backend, rows=[], findings=[], info={})


def split(results: Results, backend: str) -> dict[str, Part]:
    """By op."""
    parts = {op: empty_part(backend) for op in results.table["op"].unique()}
    for row in schema.records(results.table):
        parts[row["op"]]["rows"].append(row)
    for finding in schema.records(results.findings):
        parts[finding["op"]]["findings"].append(finding)
    info = {**results.info, "shrink_seconds": results.info["shrink_seconds"] / len(parts)}
    for op, part in parts.items():
        part["info"] = with_remarks(info, [r for r in results.remarks if r["op"] in (op, "")])
    return parts


def merged(parts: Sequence[Part]) -> Results:
    """Each part has rows."""
    infos = [part["info"] for part in parts]
    backends = {name: facts for info in infos for name, facts in info["backends"].items()}
    remarks = {remark["text"]: remark for info in infos for remark in remarks_in(info)}
    info = with_remarks(infos[0], remarks.values()) | {
        "backends": backends,
        "selection": {**infos[0]["selection"], "backends": list(backends)},
        "shrink_seconds": round(sum(info["shrink_seconds"] for info in infos), 1),
        "gpu": next(filter(None, (info["gpu"] for info in infos)), None),
    }
    table = schema.results_frame(row for part in parts for row in part["rows"])
    return Results(table, schema.findings_frame(finding for part in parts for finding in part["findings"]), info)
