"""A grid of dtypes against dtypes, as text that fits 80 columns."""

from collections.abc import Iterable, Mapping

from dtconform.reference import dtypes as dt
from dtconform.reports.dtype_terms import SCALARS

DTYPE_ORDER = [*(dtype.name for dtype in dt.ALL), *reversed(SCALARS)]
_SHORT = {
    "Python complex": "cplx",
    "Python ": "",
    "uint": "u",
    "int": "i",
    "bfloat": "bf",
    "float": "f",
    "complex": "c",
}


def short_name(name: str) -> str:
    """f32 for float32, and float for a Python float."""
    prefix = next((prefix for prefix in _SHORT if name.startswith(prefix)), "")
    return _SHORT.get(prefix, "") + name.removeprefix(prefix)


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(
        dict.fromkeys(names), key=lambda name: DTYPE_ORDER.index(name) if name in DTYPE_ORDER else len(DTYPE_ORDER)
    )


def grid(cells: Mapping[tuple[str, str], str]) -> str:
    """`cells` are keyed by the names of their row and column."""
    rows, columns = _in_order(row for row, _ in cells), _in_order(column for _, column in cells)
    lines = [["", *map(short_name, columns)]] if any(columns) else []
    lines += [[short_name(row), *(cells.get((row, column), "") for column in columns)] for row in rows]
    widths = [max(4, *map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(" ".join(map(str.rjust, line, widths)).rstrip() for line in lines)
