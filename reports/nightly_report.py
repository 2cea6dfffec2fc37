"""The views of a run and of its history, as DataFrames."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

import pandas as pd

from dtconform.reports import changes, store, views
from dtconform.reports.diffing import Diff
from dtconform.reports.history import history_of, name_of, one_run
from dtconform.reports.merging import join
from dtconform.reports.rendering import render
from dtconform.reports.runs import Runs
from dtconform.reports.shortfalls import backends_in, shortfalls
from dtconform.reports.site import write_site
from dtconform.reports.trend import look_back

_COLUMNS = (*changes.COLUMNS, "operands", "reason", "ulps")


class Report:
    """The newest of some runs, against the one before it unless `against` names another."""

    def __init__(self, runs: Runs, against: Runs | None = None) -> None:
        *earlier, self.parts = history_of(runs)
        baseline = one_run(against) if against is not None else next(reversed(earlier), None)
        self.results = join(self.parts, _COLUMNS)
        """The newest run, with only the columns that the views need."""
        self._backends = [*backends_in(self.results.info), *self.results.table["backend"].unique()]
        self.name, self.started = name_of(self.parts), self.parts[0].started
        self.baseline_name = name_of(baseline) if baseline else None
        self.baseline_started = baseline[0].started if baseline else None
        self.diff = Diff.of(join(baseline, changes.COLUMNS), self.results) if baseline else None
        if baseline and not earlier and baseline[0].started <= self.started:
            earlier = [baseline]
        self.trend, self.xfails = look_back(earlier, self.parts, self.results)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Cases by back end and status. A back end that was asked for, or that is gone, has a row too."""
        gone = [] if self.diff is None else self.diff.cases["backend"].unique().tolist()
        return self.results.counts.reindex(list(dict.fromkeys([*self._backends, *gone])), fill_value=0)

    @cached_property
    def not_run(self) -> dict[str, str]:
        """The back ends that judged nothing, each with the reason."""
        return views.commonest_outcomes(self.results.table, views.unjudged(self.counts))

    @cached_property
    def heat_map(self) -> pd.DataFrame:
        """Cases by op, back end and status."""
        return views.tally(self.results.table, ["op", "backend"])

    def dtype_grid(self, op: str, backend: str) -> pd.DataFrame:
        """The cases of one cell of the heat map, by the dtypes of their first two operands and by status."""
        table = self.results.table
        rows = table[(table["op"] == op) & (table["backend"] == backend)]
        return views.tally(views.with_dtype_pair(rows), ["first", "second"])

    @cached_property
    def findings(self) -> pd.DataFrame:
        """Those of compilers."""
        return self.results.findings[~views.is_pytorch(self.results.findings)]

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """The findings within PyTorch itself: those of cpu, cuda, meta and fake."""
        return self.results.findings[views.is_pytorch(self.results.findings)]

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        return views.accuracy(self.results.table)

    @cached_property
    def notices(self) -> list[str]:
        """What a reader must know before trusting the counts."""
        lacks = shortfalls(self.results.info) if self.diff is None else self.diff.notices
        idle = [
            f"The back end {name} was not run ({reason})."
            for name, reason in self.not_run.items()
            if name in self._backends
        ]
        return lacks + idle + self.results.info.get("gaps", []) + self.results.complaints()

    @property
    def headline(self) -> str:
        return "There is no earlier run to compare with." if self.diff is None else self.diff.headline

    def folders_of_findings(self) -> dict[str, Path]:
        """Where `dtconform repro` finds each. Shards that are merged here have no folder in common."""
        stored = [part.folder for part in self.parts if part.folder]
        return {finding: folder for folder in stored for finding in store.load_findings(folder)["finding"].tolist()}

    def write(self, out: str | os.PathLike[str]) -> Path:
        """Write the site, its summary and its CSV files. Returns the path of the page."""
        return write_site(self, Path(out))

    def __repr__(self) -> str:
        return f"<Report of {self.name}: {self.headline}>"

    def _repr_html_(self) -> str:
        tables = {} if self.diff is None else {"Versions": self.diff.versions, "Changes": self.diff.groups}
        tables["Counts"] = self.counts.reset_index()
        return render("notebook.html", headline=self.headline, notices=self.notices, tables=tables)


def report(*runs: Runs, against: Runs | None = None, out: str | os.PathLike[str] | None = None) -> Report:
    """The views of `dtconform report`. The site is written only with `out`."""
    made = Report(runs, against)
    if out:
        made.write(out)
    return made
