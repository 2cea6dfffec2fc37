"""The ops and dtypes that a back end says it supports. Other cases are `unsupported` without being compiled."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

from dtconform.conformance.selection import find_ops
from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.case import Case
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError

UNDECLARED = "declared support"
"""The stage of a case that lies outside it."""


@dataclass(frozen=True)
class Support:
    """None stands for all."""

    ops: frozenset[str] | None
    dtypes: frozenset[dt.DType] | None

    @classmethod
    def of(cls, ops: Iterable[str] | None, dtypes: Iterable[str] | None) -> Support:
        return cls(
            None if ops is None else frozenset(name for word in ops for name in _op_names(word)),
            None if dtypes is None else frozenset(map(dt.lookup, dtypes)),
        )

    def refusals(self, subjects: Sequence[Subject]) -> dict[str, Verdict]:
        lacks = {subject.id: self._lacks(subject.case) for subject in subjects if subject.case}
        return {
            case_id: Verdict("unsupported", message=f"{what} is not among those it supports", stage=UNDECLARED)
            for case_id, what in lacks.items()
            if what
        }

    def _lacks(self, case: Case) -> str:
        if self.ops is not None and case.op.name not in self.ops:
            return "the op"
        if self.dtypes is None:
            return ""
        asked = {value for value in case.arguments.values() if isinstance(value, dt.DType)}
        return "" if self.dtypes and case.has_only(self.dtypes) and asked <= self.dtypes else "a dtype"


def _op_names(word: str) -> list[str]:
    try:
        return [op.name for op in find_ops([word])]
    except UsageError:
        # A compiler's list has ATen ops that no entry of the database reaches.
        namespace, packet, overload, *_ = [*word.removeprefix("torch.ops.").replace("::", ".").split("."), "", ""]
        found = getattr(getattr(torch.ops, namespace, None), packet, None) if packet else None
        if found is not None and (not overload or hasattr(found, overload)):
            return []
        raise
