"""A verdict as a row of the results table."""

import json
import math
from typing import Any

from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.case import typed_operand
from dtconform.opdb.tensors import TensorSpec
from dtconform.reports.schema import LIST_SEPARATOR


def describe_subject(subject: Subject) -> dict[str, Any]:
    """The columns that do not depend on the back end."""
    specs = [operand for operand in subject.operands if isinstance(operand, TensorSpec)]
    typed = [str(operand) for operand in map(typed_operand, subject.operands) if operand]
    arguments = subject.case.arguments if subject.case else {}
    traits = {
        "a 0-d operand": any(not spec.shape for spec in specs),
        "an empty operand": any(not spec.size for spec in specs),
        "a non-contiguous or offset operand": any(spec.layout != "contiguous" for spec in specs),
        "mixed dtypes": len({spec.dtype for spec in specs}) > 1,
        "the in-place form": bool(subject.case and subject.case.in_place),
        "out=": bool(subject.case and subject.case.out),
        **{f"{name}=": True for name in arguments},
        **{f"{name}={value!r}": True for name, value in arguments.items()},
    }
    return {
        "case_id": subject.id,
        "op": subject.op,
        "call": subject.call,
        "operands": LIST_SEPARATOR.join(typed),
        "traits": LIST_SEPARATOR.join(trait for trait, holds in traits.items() if holds),
        "elements": sum(spec.size for spec in specs),
        "case": subject.case.to_json() if subject.case else "",
    }


def describe_verdict(verdict: Verdict) -> dict[str, Any]:
    texts = ("status", "kind", "symptom", "expected", "actual", "message", "stage")
    return {
        # A compiler's message may hold anything, and Parquet holds UTF-8 alone.
        **{name: getattr(verdict, name).encode(errors="replace").decode() for name in texts},
        "causes": LIST_SEPARATOR.join(verdict.causes),
        "witness": json.dumps(verdict.witness) if verdict.witness else "",
        "ulps": math.nan if verdict.ulps is None else verdict.ulps,
        "seconds": verdict.seconds,
    }
