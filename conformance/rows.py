"""A verdict as a row of the results table."""

import json
import math
from collections.abc import Sequence
from typing import Any

from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.case import Scalar, typed_operand
from dtconform.opdb.tensors import TensorSpec
from dtconform.reports.schema import LIST_SEPARATOR, items, spell_shape

_TEXTS = ("status", "kind", "symptom", "expected", "actual", "message", "stage")


def describe_operands(operands: Sequence[TensorSpec | Scalar | None]) -> dict[str, Any]:
    specs = [operand for operand in operands if isinstance(operand, TensorSpec)]
    return {
        "operands": LIST_SEPARATOR.join(str(operand) for operand in map(typed_operand, operands) if operand),
        "layouts": LIST_SEPARATOR.join(spec.layout for spec in specs),
        "shapes": LIST_SEPARATOR.join(spell_shape(spec.shape) for spec in specs),
        "elements": sum(spec.size for spec in specs),
    }


def describe_subject(subject: Subject) -> dict[str, Any]:
    """The columns that do not depend on the back end."""
    case = subject.case
    specs = [operand for operand in subject.operands if isinstance(operand, TensorSpec)]
    scalars = [operand for operand in subject.operands if isinstance(operand, int | float | complex)]
    form, mode, chain = (case.form, case.mode, case.chain_kind) if case else ("function", "", "")
    arguments = {name: f"{name}={value!r}" for name, value in case.arguments.items()} if case else {}
    traits = {
        "a 0-d operand": any(not spec.shape for spec in specs),
        "an empty operand": any(not spec.size for spec in specs),
        "a non-contiguous or offset operand": any(spec.layout != "contiguous" for spec in specs),
        "mixed dtypes": len({spec.dtype for spec in specs}) > 1,
        "out=" if form == "out" else f"the {form} form": form != "function",
        f"the {mode} mode": bool(mode),
        f"a {chain} chain": bool(chain),
        **{f"{name}=": True for name in arguments},
        **dict.fromkeys(arguments.values(), True),
    }
    return {
        "case_id": subject.id,
        "op": subject.op,
        "call": subject.call,
        "form": form,
        "mode": mode,
        "chain": chain,
        **describe_operands(subject.operands),
        "traits": LIST_SEPARATOR.join(trait for trait, holds in traits.items() if holds),
        "arguments": LIST_SEPARATOR.join([*arguments.values(), *(f"scalar={scalar!r}" for scalar in scalars)]),
        "case": case.to_json() if case else "",
    }


def describe_verdict(verdict: Verdict) -> dict[str, Any]:
    return {
        # A compiler's message may hold anything, and Parquet holds UTF-8 alone.
        **{name: getattr(verdict, name).encode(errors="replace").decode() for name in _TEXTS},
        "causes": LIST_SEPARATOR.join(verdict.causes),
        "witness": json.dumps(verdict.witness) if verdict.witness else "",
        "ulps": math.nan if verdict.ulps is None else verdict.ulps,
        "seconds": verdict.seconds,
    }


def verdict_of(row: dict[str, Any]) -> Verdict:
    """From those columns and `pack`."""
    return Verdict(
        **{name: row[name] for name in (*_TEXTS, "ulps", "seconds")},
        causes=tuple(items(row["causes"])),
        witness=json.loads(row["witness"] or "{}"),
        pack=tuple(row["pack"]),
    )
