"""The results of checking dtype functions and dtype tables, and how they read."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from textwrap import indent, shorten
from typing import Any

from dtconform.reports import text
from dtconform.reports.results import Results
from dtconform.reports.schema import FORMAT_VERSION, JUDGED

DISAGREEMENT = "PyTorch disagrees with itself"
_MOST_FINDINGS_IN_FULL = 20
_MOST_REASONS = 5


def checker_info(started: datetime, selection: Mapping[str, Any]) -> dict[str, Any]:
    """The content of run.json."""
    return {
        "format_version": FORMAT_VERSION,
        "started": started.isoformat(timespec="seconds"),
        "seconds": round((datetime.now(UTC) - started).total_seconds(), 1),
        "selection": dict(selection),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in ("dtconform", "torch")},
    }


class TableResults(Results):
    def explain(self) -> str:
        lines = [f"{row.call}: {row.message}" for row in self.findings.itertuples()]
        return text.printable("\n".join(lines + self.gaps()))


class FunctionResults(Results):
    def explain(self) -> str:
        return self.report(details=True)

    def report(self, details: bool) -> str:
        """Without `details`, where findings are many, those with no wrong dtype get a line each."""
        findings = self.findings.to_dict("records")
        brief = [f for f in findings if f["kind"] != "dtype" and not details and len(findings) > _MOST_FINDINGS_IN_FULL]
        blocks = [_block(finding) for finding in findings if finding not in brief]
        lines = "\n".join(map(_line, brief))
        return text.printable("\n\n".join(filter(None, [*blocks, lines, *self._notes(), self._tally()])))

    def _notes(self) -> Iterator[str]:
        """What fails nothing, and must not go unseen."""
        table = self.table
        tolerated = table[(table["kind"] == "accepts-invalid") & (table["status"] != "mismatch")]
        topics = {
            "Accepted, though torch rejects them (a fault only when strict)": (tolerated, "expected"),
            f"{DISAGREEMENT} (no fault of the function)": (table[table["symptom"] == DISAGREEMENT], "message"),
        }
        for title, (rows, column) in topics.items():
            if len(rows):
                first = rows.iloc[0]
                extent = f"{text.plural(len(rows), 'call')} of {text.plural(rows['op'].nunique(), 'function')}"
                yield f"{title}: {extent}, such as\n  {first['call']}: {shorten(first[column], 120)}"
        unrun = table[table["status"] == "not-run"]
        judged = set(table.loc[table["status"].isin(JUDGED), "op"])
        lines = [
            f"  {row.op}: {row.message}" for row in unrun.drop_duplicates("op").itertuples() if row.op not in judged
        ]
        if lines:
            yield "\n".join(["Not run:", *lines])
        reasons = unrun.loc[unrun["op"].isin(judged), "message"].value_counts()
        if len(reasons):
            lines = [f"  {count}: {reason}" for reason, count in reasons.head(_MOST_REASONS).items()]
            yield "\n".join(
                [f"{text.plural(int(reasons.sum()), 'call')} of judged functions did not run, chiefly:", *lines]
            )
        for device, record in self.info["recorded_answers"].items():
            yield f"{device} (torch {record['torch']}) answered {record['calls']} of {len(table)} calls."

    def _tally(self) -> str:
        functions = (
            self.table.assign(judged=self.table["status"].isin(JUDGED)).groupby(["backend", "op"])["judged"].any()
        )
        wrong_dtype = int((self.findings["kind"] == "dtype").sum())
        counts = ", ".join(f"{count} {status}" for status, count in self.table["status"].value_counts().items())
        return (
            f"Judged {functions.sum()} of {text.plural(len(functions), 'function')}: {wrong_dtype} with a wrong dtype, "
            f"{len(self.findings) - wrong_dtype} with other faults only.\nCalls: {counts}."
        )


def _line(finding: Mapping[Any, Any]) -> str:
    example = f"{finding['call']}: {finding['actual']}" if finding["actual"] else finding["message"]
    return f"{finding['op']}: {finding['symptom']}, such as {shorten(example, 140)}"


def _block(finding: Mapping[Any, Any]) -> str:
    lines = {
        "smallest": finding["call"] if finding["actual"] else "",
        "expected": finding["expected"],
        "function": finding["actual"],
        "rule": finding["cause"],
    }
    facts = [f"  {label:8}  {words}" for label, words in lines.items() if words]
    return "\n".join([f"{finding['op']}: {finding['symptom']}", *facts, indent(finding["message"], "  ")]).rstrip()
