"""CSV files that a spreadsheet opens as text, never as formulas."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?([0-9.]+(e[+-]?[0-9]+)?|inf|nan)$"
_BATCH = 50_000


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with csv.CSVWriter(str(path), table.schema) as writer:
        for batch in table.to_batches(_BATCH):
            writer.write_batch(pa.record_batch(list(map(_defused, batch.columns)), schema=table.schema))


def _defused(cells: pa.Array) -> pa.Array:
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    is_formula = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(is_formula).as_py():
        return cells
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
