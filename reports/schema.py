"""The columns of the results and findings tables. docs/results.md describes them."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from itertools import islice
from typing import Any

import pandas as pd

FORMAT_VERSION = 2
LIST_SEPARATOR = "; "

STATUSES = ("pass", "mismatch", "xfail", "xpass", "by-design", "unsupported", "fallback", "inconclusive", "not-run")
JUDGED = ("pass", "mismatch", "xfail", "xpass", "by-design", "inconclusive")
"""The statuses of cases that the back end really ran."""
FAILED = ("mismatch", "xfail")
DECLINED = ("unsupported", "fallback")
UNFINISHED = "unfinished"
"""The stage of a case that a stopped run did not reach."""


class Confirmed(StrEnum):
    """What came of running a finding's case again."""

    UNTRIED = "not tried"
    ALONE = "alone"
    NOT_ALONE = "not alone"
    IN_PACK = "only in a pack"
    FLAKY = "did not recur"


def _text(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "str")


RESULT_COLUMNS = {
    **_text("case_id op backend call status kind expected actual message finding"),
    **_text("symptom causes stage operands traits"),
    "ulps": "float64",
    "seconds": "float64",
    "elements": "int64",
    **_text("case witness"),
    **_text("form mode chain layouts shapes arguments reason"),
}
FINDING_COLUMNS = {
    **_text("finding backend op kind symptom cause"),
    "cases": "int64",
    **_text("dtypes stage call expected actual message confirmed"),
    "shrunk": "bool",
    **_text("pack case_id case witness script"),
}


def items(cell: str) -> list[str]:
    """The members of a cell that holds a list."""
    return cell.split(LIST_SEPARATOR) if cell else []


def spell_shape(shape: Iterable[int]) -> str:
    return f"[{','.join(map(str, shape))}]"


def _frame(rows: Iterable[Mapping[str, Any]], columns: dict[str, str]) -> pd.DataFrame:
    cells = ([row.get(name, "") for name in columns] for row in rows)
    # A part at a time, since Python's strings take several times the memory of a frame's.
    parts = [_typed(part, columns) for part in iter(lambda: list(islice(cells, 20_000)), [])]
    return pd.concat(parts, ignore_index=True) if parts else _typed([], columns)


def _typed(cells: list[list[Any]], columns: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(cells, columns=list(columns)).astype(columns)


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """As `to_dict("records")`, which is several times slower on columns of text."""
    columns = {str(name): frame[name].tolist() for name in frame}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def results_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    return _frame(rows, RESULT_COLUMNS)


def findings_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    return _frame(rows, FINDING_COLUMNS)
