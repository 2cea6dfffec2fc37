"""The first place where a model leaves the range of its precision."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from dtconform.conformance.judge import name_of
from dtconform.conformance.models.harvest import spec_of
from dtconform.conformance.models.readings import in_float64
from dtconform.conformance.models.replay import describe, function_of, results_of
from dtconform.conformance.models.tape import Step, holds_floats
from dtconform.conformance.verdict import Verdict
from dtconform.reports.model_results import LOWERING
from dtconform.reports.text import plural


@dataclass(frozen=True)
class Overflow:
    op: str
    module: str
    call: str
    dtype: torch.dtype
    needed: float
    """The largest value that was lost."""
    got: float
    elements: int


def _finite(tensor: Tensor) -> bool:
    return not holds_floats(tensor) or all(math.isfinite(end) for end in torch.aminmax(tensor))


class Overflows:
    """An observer of a tape."""

    def __init__(self) -> None:
        self._found: list[Overflow] = []

    @property
    def first(self) -> Overflow | None:
        """A mask that becomes -inf is usually harmless, so anything else comes before it."""
        return min(self._found, key=lambda found: found.got == -math.inf, default=None)

    def compare(self, op: str, module: str, call: str, narrow: Tensor, wide: Tensor) -> None:
        if not _finite(narrow) and narrow.shape == wide.shape and (lost := wide.isfinite() & ~narrow.isfinite()).any():
            worst = wide[lost].abs().argmax()
            needed, got = float(wide[lost][worst]), float(narrow[lost][worst])
            self._found.append(Overflow(op, module, call, narrow.dtype, needed, got, int(lost.sum())))

    def __call__(self, step: Step, operands: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        if "empty" in step.op or all(map(_finite, results)):
            return
        with suppress(RuntimeError), torch.random.fork_rng(devices=[]):  # it may have no float64 kernel
            wides = in_float64(function_of([step], step.operands, results_of([step])), operands)
            for result, wide in zip(results, wides, strict=True):
                self.compare(step.op, step.module, describe(step, list(map(spec_of, operands))), result, wide)


def judge_overflow(overflow: Overflow, lowered: Sequence[Tensor], wide: Sequence[Tensor]) -> Verdict:
    """It is a fault unless eager's outputs keep half their digits."""
    dtype, limits = name_of(overflow.dtype), torch.finfo(overflow.dtype)
    message = f"{dtype} ends at {limits.max:.5g}, which is too little for {plural(overflow.elements, 'element')}"
    want, got = f"{overflow.needed:.6g}", str(overflow.got)
    if all(_intact(*pair, math.sqrt(limits.eps)) for pair in zip(lowered, wide, strict=False)):
        return Verdict("by-design", "", "", want, got, f"{message}; the outputs do not suffer", LOWERING)
    return Verdict("mismatch", "value", f"overflows {dtype}", want, got, f"{message}; the outputs are spoilt", LOWERING)


def _intact(lowered: Tensor, wide: Tensor, share: float) -> bool:
    if not lowered.is_floating_point() or lowered.shape != wide.shape:
        return torch.equal(lowered, wide.to(lowered.dtype))
    # An output may itself hold a mask.
    counted = wide.isfinite() & (wide > torch.finfo(lowered.dtype).min / 2)
    errors = (lowered.double() - wide)[counted].abs()
    return not errors.numel() or bool(errors.max() <= share * wide[counted].abs().max())
