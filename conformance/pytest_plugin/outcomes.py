"""What a test's results mean to pytest."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from dtconform.conformance.expectations.standing import SKIPPED
from dtconform.conformance.pytest_plugin.parts import Part, merged
from dtconform.conformance.settings import Settings
from dtconform.reference.errors import OUR_FAULT
from dtconform.reports import text
from dtconform.reports.results import remarks_in
from dtconform.reports.schema import DECLINED, FAILED, JUDGED


def problem(part: Part, settings: Settings, folder: Path) -> str:
    """Why the test fails, if it does. What an update is about to record is no reason."""
    # Most tests have nothing to say, and making tables of their rows would cost more than some back ends do.
    if not (part["findings"] or remarks_in(part["info"]) or any(row["stage"] == OUR_FAULT for row in part["rows"])):
        return ""
    results = replace(merged([part]), path=folder)
    if settings.update_expectations:
        return "\n\n".join(replace(results, info={}).complaints())
    return "\n\n".join(results.finding_blocks() + results.complaints())


def unjudged(part: Part) -> str:
    if any(row["status"] in JUDGED for row in part["rows"]):
        return ""
    return text.nothing_judged(merged([part]).table, part["backend"])


def never_ran(part: Part, settings: Settings) -> str:
    """For a function, which has one row: the complaint, if it was not judged and no entry says so."""
    (row,) = part["rows"]
    known = row["reason"] or row["stage"] == SKIPPED or (settings.update_expectations and row["status"] in DECLINED)
    return "" if known else unjudged(part)


def qualify_pass(parts: Sequence[Part]) -> None:
    """A test that did not fail has passed only if something ran, and nothing was wrong."""
    if failed := [row for part in parts for row in part["rows"] if row["status"] in FAILED]:
        reasons = dict.fromkeys(row["reason"] or "recorded by this update" for row in failed)
        reason = text.printable(f"{text.plural(len(failed), 'case')}: {' | '.join(reasons)}")
        raise pytest.xfail.Exception(reason, pytrace=False)  # rendering a traceback would take 70 ms
    for complaint in filter(None, map(unjudged, parts)):
        pytest.skip(complaint)


def rerun_line(backend: str, op: str, settings: Settings) -> str:
    options = [("", backend), ("-op", op), ("-profile", settings.profile)]
    options += [("-dtype", name) for name in sorted(settings.scope.dtypes)]
    options += [("-import", name) for name in settings.imports]
    options += [("-expectations", str(settings.expectations))] if settings.expectations else []
    words = [f"--dtconform{suffix}={value}" for suffix, value in options]
    return f"To run this test alone: {shlex.join(['pytest', '-m', 'dtconform', *words])}"
