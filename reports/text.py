"""Findings as plain text."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dtconform.reports.schema import Confirmed
from dtconform.reports.views import commonest_outcomes

_RERUN = {
    Confirmed.NOT_ALONE: "it passes when compiled alone",
    Confirmed.IN_PACK: "it fails only when compiled with these:",
    Confirmed.FLAKY: "it did not fail again, alone or in its pack",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Compilers' messages may hold escape sequences, which a terminal would obey."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match.group())[1:-1], text)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def repro_command(path: Path, identifier: str, imports: Sequence[str] = ()) -> str:
    return shlex.join(["dtconform", "repro", str(path), identifier, *(f"--import={name}" for name in imports)])


def headline(finding: Mapping[Any, Any]) -> str:
    """The symptom, without the outline of an error's text that serves only to tell findings apart."""
    plain = {"error": "fails on a valid call", "accepts-invalid": "accepts a call that eager rejects"}
    return plain.get(finding["kind"], finding["symptom"])


def finding_title(finding: Mapping[Any, Any]) -> str:
    dtypes = f" ({finding['dtypes']})" if finding["dtypes"] else ""
    return f"{finding['op']} on {finding['backend']}: {headline(finding)} in {plural(finding['cases'], 'case')}{dtypes}"


def finding_facts(finding: Mapping[Any, Any], in_full: bool = False) -> list[tuple[str, str]]:
    """Labels and their words. Unless `in_full`, without a message that only repeats the others."""
    backend = finding["backend"]
    facts = [
        ("smallest" if finding["shrunk"] else "example", finding["call"]),
        ("expected" if backend == "cpu" else "eager", finding["expected"]),
        (backend, finding["actual"]),
        ("detail", finding["message"] if in_full or finding["kind"] in ("value", "crash", "timeout") else ""),
        ("cause", finding["cause"]),
        ("stage", finding["stage"]),
        ("rerun", _RERUN.get(finding["confirmed"], "not tried alone" * (finding["confirmed"] == Confirmed.UNTRIED))),
        *(("", call) for call in finding["pack"].splitlines()[1:]),
    ]
    return [(label, words) for label, words in facts if words]


def finding_block(finding: Mapping[Any, Any], path: Path | None, imports: Sequence[str] = ()) -> str:
    lines = finding_facts(finding)
    if path and finding["case"]:
        lines.append(("script", repro_command(path, finding["finding"], imports)))
    width = max((len(label) for label, _ in lines), default=0)
    return printable("\n".join([finding_title(finding), *(f"  {label:{width}}  {words}" for label, words in lines)]))


def nothing_judged(table: pd.DataFrame, backend: str) -> str:
    outcome = commonest_outcomes(table, [backend])[backend]
    return printable(f"nothing was judged on {backend}. The commonest outcome is {outcome}")
