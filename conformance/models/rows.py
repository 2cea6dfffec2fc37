"""Verdicts on a model as rows of the results table."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from dtconform.conformance.rows import describe_verdict
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.case import typed_operand
from dtconform.opdb.tensors import TensorSpec
from dtconform.reports.model_results import module_name
from dtconform.reports.schema import LIST_SEPARATOR, spell_shape

Row = dict[str, Any]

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
        "case_id": hashlib.sha256(repr((call, specs, modules)).encode()).hexdigest()[:16],
        "op": op,
        "backend": backend,
        "call": call,
        "elements": sum(spec.size for spec in specs),
    }
