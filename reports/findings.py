"""Grouping mismatches by likely cause, so that one bug is one finding."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import pandas as pd

from dtconform.reports.dtype_terms import describe_dtypes
from dtconform.reports.schema import JUDGED, Confirmed, items

Row = dict[Any, Any]

_CHANCE = 0.01


def group_findings(table: pd.DataFrame) -> tuple[pd.DataFrame, list[Row]]:
    """The table with its `finding` column filled, and the findings."""
    failed = table[table["status"] == "mismatch"]
    judged = table[table["status"].isin(JUDGED)].groupby(["backend", "op"])["traits"]
    findings, ids = [], dict[Any, str]()
    for (backend, op, kind), group in failed.groupby(["backend", "op", "kind"], sort=False):
        rows = [{"index": index, **row} for index, row in zip(group.index, group.to_dict("records"), strict=True)]
        traits = list(judged.get_group((backend, op)))
        for key, cause, members in by_cause(rows):
            finding = hashlib.sha256(f"{backend}|{op}|{kind}|{key}".encode()).hexdigest()[:8]
            ids |= {row["index"]: finding for row in members}
            findings.append({**_describe(members, traits), "finding": finding, "cause": cause})
    return table.assign(finding=pd.Series([ids.get(i, "") for i in table.index], table.index, "str")), findings


def by_cause(rows: Sequence[Row]) -> Iterator[tuple[str, str, list[Row]]]:
    """Mismatches of one op and kind in groups, each with its key and its cause.

    The explanation that fits most cases takes them, and so on. The rest are grouped by symptom.
    """
    while causes := Counter(cause for row in rows for cause in items(row["causes"])):
        cause = causes.most_common(1)[0][0]
        # A short case may show too little to be explained, so it goes with the cases that look like it.
        looks = {(row["symptom"], row["operands"]) for row in rows if cause in items(row["causes"])}
        taken = [cause in items(r["causes"]) if r["causes"] else (r["symptom"], r["operands"]) in looks for r in rows]
        yield cause, cause, list(compress(rows, taken))
        rows = [row for row, is_taken in zip(rows, taken, strict=True) if not is_taken]
    by_symptom = defaultdict(list)
    for row in rows:
        by_symptom[row["symptom"]].append(row)
    for symptom, members in by_symptom.items():
        yield symptom, "", members


def _telling_traits(members: Sequence[Row], judged: Sequence[str]) -> list[str]:
    """The traits that all members have, and that so many of the op's cases would hardly share by chance."""
    first, *others = (items(row["traits"]) for row in members)
    shared = [trait for trait in first if all(trait in other for other in others)]
    rates = {trait: sum(trait in items(cell) for cell in judged) / len(judged) for trait in shared}
    telling = [trait for trait in shared if len(members) > 1 and rates[trait] ** len(members) < _CHANCE]
    return [trait for trait in telling if not any(other.startswith(trait) and other != trait for other in telling)]


def _describe(members: Sequence[Row], judged: Sequence[str]) -> Row:
    symptom = Counter(row["symptom"] for row in members).most_common(1)[0][0]
    first = min(
        members,
        key=lambda row: (
            not row["causes"],
            row["symptom"] != symptom,
            not row["elements"],
            row["elements"],
            row["call"],
        ),
    )
    dtypes = describe_dtypes([items(row["operands"]) for row in members])
    if traits := [t for t in _telling_traits(members, judged) if not (t == "mixed dtypes" and " with " in dtypes)]:
        dtypes += f"; all with {' and '.join(sorted(traits))}"
    return {**first, "cases": len(members), "dtypes": dtypes, "confirmed": Confirmed.UNTRIED, "shrunk": False}
