"""What a history adds to its newest run: the counts of each night, and the ages of expected failures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from dtconform.reports.history import Parts, name_of
from dtconform.reports.merging import join
from dtconform.reports.results import Results
from dtconform.reports.schema import FAILED, JUDGED
from dtconform.reports.shortfalls import shortfalls

_CASE = ["backend", "case_id"]


def look_back(earlier: Sequence[Parts], parts: Parts, newest: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The trend and the xfails. Earlier runs are read one at a time, the latest first."""
    today = parts[0].started
    xfails = newest.table.loc[newest.table["status"] == "xfail", [*_CASE, "op", "kind", "reason", "call"]]
    xfails = xfails.assign(since=today, at_least=True).reset_index(drop=True)
    nights, unbroken = [_night(parts, newest)], pd.Series(True, xfails.index)
    for before in reversed(earlier):
        run = join(before, [*_CASE, "op", "status"])
        nights.append(_night(before, run))
        then = xfails[_CASE].merge(run.table[[*_CASE, "status"]], how="left").groupby(_CASE)["status"].first()
        status = xfails.join(then, on=_CASE)["status"]
        # A night that did not judge a case says nothing of it.
        unbroken &= status.isin(FAILED) | ~status.isin(JUDGED)
        expected = unbroken & (status == "xfail")
        xfails["since"] = xfails["since"].mask(expected, before[0].started)
        xfails["at_least"] = xfails["at_least"].mask(status.isin(JUDGED), expected)
    return pd.concat(reversed(nights), ignore_index=True), _grouped(xfails, today)


def _night(parts: Parts, run: Results) -> pd.DataFrame:
    counts = run.counts.reset_index().rename_axis(columns=None)
    facts: dict[str, Any] = {"started": parts[0].started, "run": name_of(parts), "whole": not shortfalls(run.info)}
    return counts.assign(**facts)[[*facts, *counts.columns]]


def _grouped(xfails: pd.DataFrame, today: pd.Timestamp) -> pd.DataFrame:
    """A group is as old as its oldest case. `at_least` says that the history does not show its beginning."""
    groups = xfails.sort_values("since", kind="stable").groupby(["backend", "op", "kind", "reason"], sort=False)
    oldest = groups.agg(
        cases=("call", "size"), call=("call", "first"), since=("since", "first"), at_least=("at_least", "first")
    )
    return oldest.assign(days=(today.normalize() - oldest["since"].dt.normalize()).dt.days).reset_index()
