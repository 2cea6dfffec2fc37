"""The outcome of a run, as tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd

from dtconform.reference.errors import OUR_FAULT
from dtconform.reports import text, views
from dtconform.reports.findings import group_findings
from dtconform.reports.rendering import render
from dtconform.reports.schema import findings_frame
from dtconform.reports.shortfalls import selection_in, shortfalls


class Remark(TypedDict):
    """What the expectations have to say of a run, beyond its rows."""

    backend: str
    op: str
    fails: bool
    text: str


def remarks_in(info: Mapping[str, Any]) -> list[Remark]:
    return info.get("expectations", {}).get("remarks", [])


def with_remarks(info: Mapping[str, Any], remarks: Iterable[Remark]) -> dict[str, Any]:
    """In place of its own. A run without expectations has none."""
    gate = {"expectations": {**info["expectations"], "remarks": list(remarks)}} if "expectations" in info else {}
    return {**info, **gate}


def grouped(table: pd.DataFrame, info: dict[str, Any]) -> Results:
    """The run whose findings are this table's mismatches."""
    table, findings = group_findings(table)
    return Results(table, findings_frame(findings), info)


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    table: pd.DataFrame
    """One row for each case and back end."""
    findings: pd.DataFrame
    """One row for each group of mismatches with one likely cause."""
    info: dict[str, Any]
    """The content of run.json."""
    path: Path | None = None
    """Where the run is stored, if it is."""

    @property
    def counts(self) -> pd.DataFrame:
        """Cases by back end and status, with their total."""
        return views.counts(self.table)

    @property
    def unjudged(self) -> list[str]:
        """The back ends that ran no case at all."""
        return views.unjudged(self.counts)

    @property
    def ok(self) -> bool:
        """Nothing unexpected happened, every back end was judged on something, and dtconform itself never failed."""
        return not (self.table["status"] == "mismatch").any() and not self.gaps()

    def gaps(self) -> list[str]:
        """What keeps a run without mismatches from being ok."""
        stated = [text.printable(gap) for gap in self.info.get("gaps", [])]
        idle = stated or [text.nothing_judged(self.table, backend) for backend in self.unjudged]
        # A shard is all that was asked for, but a merged run is meant to be whole.
        return shortfalls({**self.info, "selection": {}}) + idle + self.complaints()

    def complaints(self) -> list[str]:
        """Those gaps that are about particular cases: stale entries, lost coverage and our own failures."""
        ours = self.table[self.table["stage"] == OUR_FAULT]
        failures = [f"{row.call} on {row.backend}: {row.message}" for row in ours.head(3).itertuples()]
        return [text.printable(remark["text"]) for remark in self.remarks if remark["fails"]] + failures

    @property
    def remarks(self) -> list[Remark]:
        return remarks_in(self.info)

    def finding_blocks(self) -> list[str]:
        imports = selection_in(self.info).get("imports", [])
        return [text.finding_block(finding, self.path, imports) for finding in self.findings.to_dict("records")]

    def explain(self) -> str:
        """Every finding in full, and whatever else keeps the run from being ok."""
        return "\n\n".join(self.finding_blocks() + self.gaps())

    def __bool__(self) -> bool:
        """As `ok`, so that `assert results` can fail."""
        return self.ok

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.table["status"].value_counts().items())
        return f"<Results: {counts}; {text.plural(len(self.findings), 'finding')}>"

    def _repr_html_(self) -> str:
        counts = self.counts
        findings = self.findings[["backend", "op", "symptom", "cases", "call", "expected", "actual", "cause"]]
        tables = {"Counts": counts.loc[:, counts.any()].reset_index(), "Findings": findings}
        headline = f"{'OK' if self.ok else 'Not OK'}: {text.plural(len(findings), 'finding')}."
        return render("notebook.html", headline=headline, notices=self.gaps(), tables=tables)
