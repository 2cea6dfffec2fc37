"""The results of checking a model, a pipeline or a declared signature, and how they read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from dtconform.reports import schema, text
from dtconform.reports.findings import group_findings
from dtconform.reports.results import Results
from dtconform.reports.schema import JUDGED, LIST_SEPARATOR, Confirmed, items

MODEL = "model"
"""The op of the row for a whole graph."""
LOWERING = "lowering"
"""The stage of a fault that eager shows at the lower precision, and that no compiler is charged with."""
_MOST_LISTED = 6


def module_name(path: str) -> str:
    return path or "(top level)"


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {more} more" * (more > 0)


def model_results(rows: Sequence[Mapping[str, Any]], info: dict[str, Any]) -> ModelResults:
    """A row may name the `case_id` of another that it is `explained_by`, and then joins that row's finding."""
    modules = pd.Series([row["modules"] for row in rows], dtype="str")
    table = schema.results_frame(rows).assign(modules=modules)
    follows = pd.Series([bool(row.get("explained_by")) for row in rows], dtype=bool)
    grouped, findings = group_findings(table[~follows])
    failed = grouped[grouped["finding"] != ""]
    ids = dict(zip(failed["case_id"], failed["finding"], strict=True))
    own = grouped["finding"].to_dict()
    table["finding"] = [own[place] if place in own else ids[row["explained_by"]] for place, row in enumerate(rows)]
    paths = [grouped.loc[grouped["finding"] == finding["finding"], "modules"] for finding in findings]
    joined = [LIST_SEPARATOR.join(dict.fromkeys(path for cell in cells for path in items(cell))) for cells in paths]
    frame = schema.findings_frame({**finding, "confirmed": Confirmed.ALONE} for finding in findings)
    return ModelResults(table, frame.assign(modules=pd.Series(joined, dtype="str")), info | {"gaps": [*_gaps(table)]})


def _gaps(table: pd.DataFrame) -> Iterator[str]:
    """Ops that pass say nothing of a model that the compiler did not run."""
    for row in schema.records(table[(table["op"] == MODEL) & ~table["status"].isin(JUDGED)]):
        what = row["modules"] or "the model"
        yield f"{row['backend']} did not run the whole of {what} ({row['status']}): {row['message']}"


class ModelResults(Results):
    """Both tables have a further column, `modules`."""

    @property
    def timing(self) -> dict[str, float | None]:
        """Seconds for one call on one thread: of `float32 eager`, and of the `lowered` model on the back end."""
        return self.info.get("seconds_per_call", {})

    def finding_blocks(self) -> list[str]:
        return [self._block(finding) for finding in schema.records(self.findings)]

    def _block(self, finding: Mapping[str, Any]) -> str:
        table = self.table
        spoilt = table[(table["finding"] == finding["finding"]) & (table["op"] == MODEL) & (finding["op"] != MODEL)]
        lines = {
            "in": _listed(items(finding["modules"])),
            "call": finding["call"],
            "expected": finding["expected"],
            "actual": finding["actual"],
            "detail": "" if finding["message"] in finding["actual"] else finding["message"],
            "cause": finding["cause"],
            "stage": finding["stage"],
            "model": "; ".join(spoilt["message"]),
        }
        # A compiler's error is grouped by an outline of its text, which is no use to a reader.
        symptom = text.headline(finding) if finding["actual"] and finding["stage"] != LOWERING else finding["symptom"]
        title = f"{finding['op']} on {finding['backend']}: {symptom}"
        title += f" in {finding['cases']} cases" * (finding["cases"] > 1)
        return text.printable("\n".join([title, *(f"  {label:8}  {words}" for label, words in lines.items() if words)]))

    def explain(self) -> str:
        """The findings, what kept the model from being judged, and then what was judged and how fast it ran."""
        return "\n\n".join(filter(None, [super().explain(), text.printable("\n".join(self._summary()))]))

    def _summary(self) -> Iterator[str]:
        table = self.table
        for row in schema.records(table[table["status"].isin(JUDGED) & (table["finding"] == "")]):
            if row["op"] == MODEL:
                yield f"{row['modules'] or 'The model'} on {row['backend']}: {row['status']}; {row['message']}"
            elif row["stage"] == LOWERING:
                yield f"First overflow: {row['call']} in {row['modules']}: {row['message']}"
        others = table[(table["op"] != MODEL) & (table["stage"] != LOWERING)]
        for status, rows in others.groupby("status", sort=False):
            named = "" if status == "pass" else f": {_listed(list(rows['op'].unique()))}"
            yield f"{len(rows)} of {text.plural(len(others), 'case')} {status}{named}"
        eager, lowered = self.timing.get("float32 eager"), self.timing.get("lowered")
        if eager and lowered:
            times = f"{1e3 * lowered:.3g} ms lowered, {1e3 * eager:.3g} ms in float32 eager"
            yield f"One call on one thread: {times} ({eager / lowered:.2f}× the speed)"
