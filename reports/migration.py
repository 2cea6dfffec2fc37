"""Results tables of older format versions, brought up to date."""

import json
from typing import Any

import pandas as pd

from dtconform.reports.schema import LIST_SEPARATOR, RESULT_COLUMNS, items, spell_shape


def from_version_1(table: pd.DataFrame) -> pd.DataFrame:
    """Version 2 has columns for what version 1 kept inside `case` and `traits`."""
    added = [_described(case, traits) for case, traits in zip(table["case"], table["traits"], strict=True)]
    names = ("form", "mode", "chain", "layouts", "shapes", "arguments", "reason")
    return table.assign(**{name: [row.get(name, "") for row in added] for name in names}).astype(RESULT_COLUMNS)


def _described(case_json: str, traits: str) -> dict[str, str]:
    case = json.loads(case_json or "{}", object_hook=_decoded)
    operands = case.get("operands", [])
    tensors = [operand["$tensor"] for operand in operands if isinstance(operand, dict)]
    keywords = [trait for trait in items(traits) if trait.partition("=")[2]]
    scalars = [f"scalar={operand!r}" for operand in operands if isinstance(operand, int | float | complex)]
    return {
        "form": "in-place" if case.get("in_place") else "out" if case.get("out") else "function",
        "layouts": LIST_SEPARATOR.join(layout for _, _, _, _, layout, *_ in tensors),
        "shapes": LIST_SEPARATOR.join(spell_shape(shape) for _, shape, *_ in tensors),
        "arguments": LIST_SEPARATOR.join(keywords + scalars),
    }


def _decoded(value: dict[str, Any]) -> Any:
    return complex(*value["$complex"]) if "$complex" in value else value
