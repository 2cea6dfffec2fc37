"""Casts that drop their input's layout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dtconform.conformance.models.callees import CASTS
from dtconform.conformance.models.harvest import spec_of
from dtconform.conformance.models.rows import BOUNDARY, EAGER, Row, row_of
from dtconform.conformance.models.tape import Step
from dtconform.conformance.verdict import Verdict
from dtconform.reference.layouts import Strided, preserved_strides, same_strides


@dataclass
class _Cast:
    source: Tensor
    result: Tensor
    module: str

    def row(self) -> Row:
        before, after = spec_of(self.source), spec_of(self.result)
        kept = preserved_strides(Strided(before.shape, before.strides))
        verdict = Verdict("pass", stage=BOUNDARY)
        if not same_strides(after.shape, kept, after.strides):
            message = f"{before} becomes {after}, with strides {after.strides} and not {kept}"
            symptom = f"a cast to {after.dtype} drops its input's layout"
            verdict = Verdict("mismatch", "layout", symptom, before.layout, after.layout, message, BOUNDARY)
        return row_of(EAGER, "to", f"to({before}, {after.dtype})", verdict, [before], [self.module])


class Casts:
    """Finds them as ops, and by their values, since a pipeline may cast by a copy, through NumPy or in two steps."""

    def __init__(self) -> None:
        self._casts: dict[int, _Cast] = {}
        self._crossed: list[Tensor] = []

    def __call__(self, step: Step, operands: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        if step.op in CASTS and operands and operands[0].dtype != results[0].dtype:
            self._note(operands[0], results[0], step.module)

    def _note(self, source: Tensor, result: Tensor, module: str) -> None:
        if source.is_floating_point() and result.is_floating_point() and source.shape == result.shape:
            self._casts.setdefault(id(result), _Cast(source, result, module))

    def around(self, module: str, args: Sequence[Any], result: Any) -> None:
        """A module that has returned may have been a cast."""
        if len(args) == 1 and isinstance(args[0], Tensor) and isinstance(result, Tensor) and _is_cast(args[0], result):
            self._note(args[0], result, module)

    def cross(self, tensor: Tensor, module: str) -> None:
        """A tensor passes the edge of a module. `module` made it."""
        if tensor.is_floating_point() and not any(tensor is seen for seen in self._crossed):
            source = next((seen for seen in reversed(self._crossed) if _same_values(seen, tensor)), tensor)
            if _is_cast(source, tensor):
                self._note(source, tensor, module)
            self._crossed.append(tensor)

    def excuse(self, tensor: Tensor) -> None:
        """Its consumer asks for the layout that it has."""
        self._casts.pop(id(tensor), None)

    def rows(self) -> list[Row]:
        return [cast.row() for cast in self._casts.values()]


def _same_values(source: Tensor, result: Tensor) -> bool:
    if source.shape != result.shape or not (source.is_floating_point() and result.is_floating_point()):
        return False
    return torch.equal(source.to(result.dtype).double().nan_to_num(), result.double().nan_to_num())


def _is_cast(source: Tensor, result: Tensor) -> bool:
    """Any two tensors of zeros would look like one."""
    return source.dtype != result.dtype and _same_values(source, result) and len(result.float().unique()) > 1
