"""The checker's verdicts as rows of the results and findings tables."""

import hashlib
from typing import Any

from dtconform.conformance.rows import describe_verdict
from dtconform.conformance.verdict import Verdict
from dtconform.reports.schema import Confirmed

Row = dict[str, Any]


def _digest(words: str) -> str:
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()


def result_row(backend: str, op: str, call: str, verdict: Verdict) -> Row:
    """All mismatches of an op share one finding."""
    finding = _digest(f"{backend}|{op}")[:8] if verdict.status == "mismatch" else ""
    place = {"case_id": _digest(call)[:16], "op": op, "backend": backend, "call": call}
    return {**describe_verdict(verdict), **place, "finding": finding, "elements": 0}


def finding_row(row: Row) -> Row:
    """The checker makes every call alone, and picks the smallest."""
    return {**row, "cases": 1, "confirmed": Confirmed.ALONE, "shrunk": True}
