"""The ops and dtypes that a back end says it supports. Other cases are `unsupported` without being compiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import torch

from dtconform.conformance.selection import find_ops
from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.aten import aten_names
from dtconform.opdb.case import Case
from dtconform.reference import dtypes as dt

UNDECLARED = "declared support"
"""The stage of a case that lies outside it."""


@dataclass(frozen=True)
class Support:
    """None stands for all."""

    ops: frozenset[str] | None
    dtypes: frozenset[dt.DType] | None

    @classmethod
    def of(cls, ops: Sequence[str] | None, dtypes: Sequence[str] | None) -> Support:
        return cls(
            None if ops is None else _op_names(ops),
            None if dtypes is None else frozenset(map(dt.lookup, dtypes)),
        )

    def refusals(self, subjects: Sequence[Subject]) -> dict[str, Verdict]:
        lacks = {subject.id: self._lacks(subject.case) for subject in subjects if subject.case}
        return {
            case_id: Verdict("unsupported", message=f"outside the {what} that the back end lists", stage=UNDECLARED)
            for case_id, what in lacks.items()
            if what
        }

    def _lacks(self, case: Case) -> str:
        if self.ops is not None and case.op.name not in self.ops:
            return "ops"
        if self.dtypes is None:
            return ""
        asked = {value for value in case.arguments.values() if isinstance(value, dt.DType)}
        return "" if self.dtypes and case.has_only(self.dtypes) and asked <= self.dtypes else "dtypes"


def _op_names(words: Sequence[str]) -> frozenset[str]:
    """A compiler's list may have ATen ops that no entry of the database reaches, but none that torch lacks."""
    dotted = {word: word.removeprefix("torch.").removeprefix("ops.").replace("::", ".") for word in words}
    aten = {name for name in dotted.values() if _is_operator(name)}
    others = [word for word, name in dotted.items() if name not in aten]
    ops = find_ops(others) if others else []
    if aten:
        ops += [op for op in find_ops([]) if any({name, name.rpartition(".")[0]} & aten for name in aten_names(op))]
    return frozenset(op.name for op in ops)


def _is_operator(name: str) -> bool:
    try:
        return "." in name and callable(attrgetter(name)(torch.ops))
    except AttributeError:
        return False
