"""Aggregates of a results table."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pandas as pd

from dtconform.reference import dtypes as dt
from dtconform.reports.schema import FAILED, JUDGED, STATUSES, items

_PYTORCH = r"(?:cpu|meta|fake|cuda)(?:\[.*\])?"
_INEXACT = {dtype.name for dtype in dt.ALL if dtype.inexact}
MIXED, EXACT = "mixed", "integer or bool"
NO_OPERAND = "none"


def tally(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Cases by these columns and by status, with their total."""
    sizes = table.groupby([*keys, "status"]).size().unstack("status", fill_value=0)
    sizes = sizes.reindex(columns=STATUSES, fill_value=0).astype("int64")
    return sizes.assign(total=sizes.sum(axis="columns"))


def counts(table: pd.DataFrame) -> pd.DataFrame:
    """Cases by back end and status, in the run's order of back ends."""
    return tally(table, ["backend"]).reindex(table["backend"].unique())


def unjudged(counts: pd.DataFrame) -> list[str]:
    """The back ends that ran no case at all."""
    return list(counts.index[counts[list(JUDGED)].sum(axis="columns") == 0])


def is_pytorch(rows: pd.DataFrame) -> pd.Series:
    """Rows that are about PyTorch itself, and not about a compiler."""
    return rows["backend"].str.fullmatch(_PYTORCH).astype(bool)


def _from_operands(table: pd.DataFrame, derive: Callable[[list[str]], str]) -> pd.Series:
    """A million rows have a few thousand lists of operands, so each is looked at once."""
    codes, cells = pd.factorize(table["operands"])
    derived = pd.Series([derive([name.removesuffix("[]") for name in items(cell)]) for cell in cells], dtype="str")
    return derived.take(codes).set_axis(table.index)


def with_dtype_pair(table: pd.DataFrame) -> pd.DataFrame:
    """With the dtypes of the first two operands as `first` and `second`."""
    return table.assign(
        first=_from_operands(table, lambda names: [*names, NO_OPERAND][0]),
        second=_from_operands(table, lambda names: [*names, NO_OPERAND, NO_OPERAND][1]),
    )


def _float_of(names: list[str]) -> str:
    floats = _INEXACT.intersection(names)
    return MIXED if len(floats) > 1 else next(iter(floats), EXACT if names else "no operands")


def accuracy(table: pd.DataFrame) -> pd.DataFrame:
    """Errors in ULPs by op, back end and the floating dtype of the tensor operands, where values were compared."""
    rows = table.loc[table["ulps"].notna(), ["op", "backend", "operands", "status", "ulps"]]
    rows = rows.assign(dtype=_from_operands(rows, _float_of), accepted=rows["ulps"].mask(rows["status"].isin(FAILED)))
    return rows.groupby(["op", "backend", "dtype"], as_index=False).agg(
        cases=("ulps", "size"), median=("ulps", "median"), max=("ulps", "max"), max_not_failing=("accepted", "max")
    )


def commonest_outcomes(table: pd.DataFrame, backends: Sequence[str]) -> dict[str, str]:
    """Why these back ends judged nothing."""
    rows = table.loc[table["backend"].isin(backends), ["backend", "status", "message"]]
    commonest = rows.value_counts().reset_index().drop_duplicates("backend")
    reasons = {str(row.backend): f"{row.status}: {row.message}".removesuffix(": ") for row in commonest.itertuples()}
    return {backend: reasons.get(backend, "the run has no case for it") for backend in backends}
