"""Verdicts on a model as rows of the results table."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from dtconform.conformance.rows import describe_operands, describe_verdict
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.tensors import TensorSpec
from dtconform.reports.model_results import LOWERING, module_name
from dtconform.reports.schema import LIST_SEPARATOR, items

Row = dict[str, Any]

BOUNDARY = "boundary"
"""The stage of a row about an edge of a pipeline."""
EAGER = "cpu"
"""The back end of a row that no compiler had a part in."""


def row_of(
    backend: str, op: str, call: str, verdict: Verdict, specs: Sequence[TensorSpec] = (), modules: Sequence[str] = ()
) -> Row:
    return {
        **describe_verdict(verdict),
        **describe_operands(specs),
        "case_id": _digest((call, specs, modules, verdict.stage == LOWERING)),
        "op": op,
        "backend": backend,
        "call": call,
        "modules": LIST_SEPARATOR.join(map(module_name, modules)),
    }


def within(part: str, row: Row) -> Row:
    """A row about a part as one about the pipeline that holds it."""
    paths = [part if path == module_name("") else f"{part}.{path}" for path in items(row["modules"])] or [part]
    ids = {key: _digest((part, row[key])) for key in ("case_id", "explained_by") if row.get(key)}
    return row | ids | {"modules": LIST_SEPARATOR.join(paths)}


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
