"""The static site: a page, its data, a summary for a CI job, and CSV files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dtconform.reports import site_data, text
from dtconform.reports.changes import REGRESSIONS
from dtconform.reports.comparability import versions_in
from dtconform.reports.csv_export import write_csv
from dtconform.reports.dtype_grid import DTYPE_ORDER, short_name
from dtconform.reports.rendering import render
from dtconform.reports.schema import FAILED, JUDGED, STATUSES
from dtconform.reports.shortfalls import selection_in
from dtconform.reports.site_folder import drafting

if TYPE_CHECKING:
    from dtconform.reports.nightly_report import Report


def write_site(report: Report, out: Path) -> Path:
    exports = _exports(report)
    context = _context(report) | {"exports": list(exports)}
    with drafting(out) as draft:
        for folder in ("assets", "csv", "data"):
            (draft / folder).mkdir()
        for name, content in _texts(report, context):
            (draft / name).write_text(content, encoding="utf-8", errors="replace")
        for name, frame in exports.items():
            write_csv(frame, draft / "csv" / f"{name}.csv")
    return out / "index.html"


def _texts(report: Report, context: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from ((name, render(name, **context)) for name in ("index.html", "summary.md"))
    yield from ((f"data/{name}.js", script) for name, script in site_data.scripts(report))
    for asset in (files(__package__) / "assets").iterdir():
        yield f"assets/{asset.name}", asset.read_text(encoding="utf-8")
    # itables ships DataTables as a module. A page on disk cannot import a file, but it can import a string.
    module = (files("itables") / "html" / "dt_bundle.js").read_text(encoding="utf-8")
    yield "data/datatables.js", f'received("datatables", {json.dumps(module)});\n'


def _exports(report: Report) -> dict[str, pd.DataFrame]:
    changes = {} if report.diff is None else {"changes": report.diff.cases, "versions": report.diff.versions}
    return {
        **changes,
        "counts": report.counts.reset_index(),
        "heat_map": report.heat_map.reset_index(),
        "findings": report.findings.drop(columns=["case", "witness"]),
        "disagreements": report.disagreements.drop(columns=["case", "witness"]),
        "xfails": report.xfails,
        "accuracy": report.accuracy,
        "trend": report.trend,
        "results": report.results.table,
    }


def _nights(trend: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for (started, _, whole), night in trend.set_index("backend").groupby(["started", "run", "whole"], sort=False):
        failing, judged = (night[list(statuses)].sum(axis="columns").to_dict() for statuses in (FAILED, JUDGED))
        yield {"started": started, "whole": whole, "failing": failing, "judged": judged}


def _context(report: Report) -> dict[str, Any]:
    counts = report.counts
    return {
        "report": report,
        "statuses": [status for status in STATUSES if counts[status].any() or status in ("pass", "mismatch")],
        "judged": list(JUDGED),
        "regressions": REGRESSIONS,
        "versions": versions_in(report.results.info),
        "selection": selection_in(report.results.info),
        "nights": list(_nights(report.trend)),
        "headline_of": text.headline,
        "settings": {"backends": list(counts.index), "dtypes": [(name, short_name(name)) for name in DTYPE_ORDER]},
    }
