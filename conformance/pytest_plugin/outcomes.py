"""What a test's results mean to pytest."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import pytest

from dtconform.conformance.expectations.standing import SKIPPED
from dtconform.conformance.settings import Settings
from dtconform.reports import text
from dtconform.reports.results import Results
from dtconform.reports.schema import DECLINED, FAILED


def problem(results: Results, settings: Settings) -> str:
    """Why the test fails, if it does. What an update is about to record is no reason."""
    if settings.update_expectations:
        return "\n\n".join(replace(results, info={}).complaints())
    return "\n\n".join(results.finding_blocks() + results.complaints())


def never_ran(results: Results, settings: Settings) -> str:
    """For a function, which has one row: the complaint, if it was not judged and no entry says so."""
    (row,) = results.table.to_dict("records")
    known = row["reason"] or row["stage"] == SKIPPED or (settings.update_expectations and row["status"] in DECLINED)
    return "" if known else "\n\n".join(results.gaps() if results.unjudged else [])


def qualify_pass(parts: Sequence[Results]) -> None:
    """A test that did not fail has passed only if something ran, and nothing was wrong."""
    failed = [row for part in parts for row in part.table[part.table["status"].isin(FAILED)].to_dict("records")]
    if failed:
        reasons = dict.fromkeys(row["reason"] or "recorded by this update" for row in failed)
        pytest.xfail(text.printable(f"{text.plural(len(failed), 'case')}: {' | '.join(reasons)}"))
    for part in parts:
        for backend in part.unjudged:
            pytest.skip(text.nothing_judged(part.table, backend))


def rerun_line(backend: str, op: str, settings: Settings) -> str:
    options = [("", backend), ("-op", op), ("-profile", settings.profile)]
    options += [("-dtype", name) for name in sorted(settings.scope.dtypes)]
    options += [("-import", name) for name in settings.imports]
    options += [("-expectations", str(settings.expectations))] if settings.expectations else []
    words = [f"--dtconform{suffix}={value}" for suffix, value in options]
    return f"To run this test alone: {shlex.join(['pytest', '-m', 'dtconform', *words])}"
