"""Verdicts on a model as rows of the results table."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from dtconform.conformance.rows import describe_verdict
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.case import typed_operand
from dtconform.opdb.tensors import TensorSpec
from dtconform.reports.model_results import LOWERING, module_name
from dtconform.reports.schema import LIST_SEPARATOR, items, spell_shape

Row = dict[str, Any]

BOUNDARY = "boundary"
"""The stage of a row about an edge of a pipeline."""
EAGER = "cpu"
"""The back end of a row that no compiler had a part in."""


def row_of(
    backend: str, op: str, call: str, verdict: Verdict, specs: Sequence[TensorSpec] = (), modules: Sequence[str] = ()
) -> Row:
    lists = {
        "operands": [str(typed_operand(spec)) for spec in specs],
        "layouts": [spec.layout for spec in specs],
        "shapes": [spell_shape(spec.shape) for spec in specs],
        "modules": list(map(module_name, modules)),
    }
    return {
        **describe_verdict(verdict),
        **{name: LIST_SEPARATOR.join(members) for name, members in lists.items()},
        "case_id": _digest((call, specs, modules, verdict.stage == LOWERING)),
        "op": op,
        "backend": backend,
        "call": call,
        "elements": sum(spec.size for spec in specs),
    }


def within(part: str, row: Row) -> Row:
    """A row about a part as one about the pipeline that holds it."""
    paths = [part if path == module_name("") else f"{part}.{path}" for path in items(row["modules"])] or [part]
    ids = {key: _digest((part, row[key])) for key in ("case_id", "explained_by") if row.get(key)}
    return row | ids | {"modules": LIST_SEPARATOR.join(paths)}


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
