"""The difference between two runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dtconform.reports import text
from dtconform.reports.changes import COLUMNS, REGRESSIONS, Change, changed_cases
from dtconform.reports.comparability import changed_versions, obstacles
from dtconform.reports.history import one_run
from dtconform.reports.merging import join
from dtconform.reports.rendering import render
from dtconform.reports.results import Results
from dtconform.reports.runs import Runs
from dtconform.reports.shortfalls import shortfalls


@dataclass(frozen=True, eq=False, repr=False)
class Diff:
    cases: pd.DataFrame
    """One row for each case and back end that changed."""
    versions: pd.DataFrame
    """The versions that changed."""
    obstacles: list[str]
    """Why the runs are not comparable as wholes. Cases that both have are compared all the same."""
    shortfalls: list[str]
    """What either run lacks: unfinished cases, shards and back ends."""
    related: bool
    """Whether any case is in both runs."""
    new_findings: list[str]
    """The ids of the findings that the old run does not have."""

    @classmethod
    def of(cls, old: Results, new: Results) -> Diff:
        related = len(old.table[["case_id"]].drop_duplicates().merge(new.table[["case_id"]].drop_duplicates())) > 0
        why_not = [*obstacles(old.info, new.info), *["they have no case in common"] * (not related)]
        were_on, are_on = (run.table["backend"].unique().tolist() for run in (old, new))
        lacks = [f"The back end {name} is gone: the new run did not run it." for name in were_on if name not in are_on]
        lacks += [f"The back end {name} is new: the old run did not run it." for name in are_on if name not in were_on]
        lacks += shortfalls(old.info, "The old run") + shortfalls(new.info, "The new run")
        unknown = sorted(set(new.findings["finding"]) - set(old.findings["finding"]))
        return cls(changed_cases(old, new), changed_versions(old.info, new.info), why_not, lacks, related, unknown)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Like changes of one op on one back end, each with the number of its cases and one of them."""
        keys = ["change", "backend", "op", "was", "now", "finding"]
        sizes = self.cases.groupby(keys, sort=False)["case_id"].transform("size")
        groups = self.cases.assign(cases=sizes).drop_duplicates(keys, ignore_index=True)
        return groups[[*keys, "cases", "call", "detail"]]

    @cached_property
    def counts(self) -> dict[str, int]:
        """Cases by change."""
        counts = self.cases["change"].value_counts()
        return {str(change): int(counts.get(change, 0)) for change in Change}

    @property
    def comparable(self) -> bool:
        return not self.obstacles

    @property
    def regressions(self) -> pd.DataFrame:
        return self.cases[self.cases["change"].isin(REGRESSIONS)]

    @property
    def ok(self) -> bool:
        """Something was compared, and nothing regressed."""
        return self.related and self.regressions.empty

    @property
    def notices(self) -> list[str]:
        reasons = "; ".join(self.obstacles)
        rest = " Cases that both have are compared all the same." * self.related
        return [f"The runs are not comparable: {reasons}.{rest}"] * (not self.comparable) + self.shortfalls

    @property
    def headline(self) -> str:
        if not self.related:
            return "Nothing could be compared."
        if self.cases.empty:
            return "No verdict changed."
        counts = ", ".join(f"{name} in {text.plural(count, 'case')}" for name, count in self.counts.items() if count)
        return f"{'No regression' if self.ok else 'Regression'}: {counts}."

    def __bool__(self) -> bool:
        """As `ok`, so that `assert diff` can fail."""
        return self.ok

    def __repr__(self) -> str:
        return f"<Diff: {self.headline}>"

    def _repr_html_(self) -> str:
        tables = {"Versions": self.versions, "Changes": self.groups}
        return render("notebook.html", headline=self.headline, notices=self.notices, tables=tables)


def diff(old: Runs, new: Runs) -> Diff:
    """Compare two runs by case id and back end. Each is a folder, a Results, or a list of shards."""
    return Diff.of(join(one_run(old), COLUMNS), join(one_run(new), COLUMNS))
