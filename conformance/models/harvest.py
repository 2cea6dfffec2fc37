"""A model's ops as cases for the engine: one for each signature, with values that the model gave it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from dtconform.conformance.models.replay import describe, function_of, results_of
from dtconform.conformance.models.tape import Step, holds_floats
from dtconform.conformance.subjects import Subject
from dtconform.opdb.draws import Draw
from dtconform.opdb.tensors import TensorSpec
from dtconform.reference.layouts import channels_last_order, dense_strides, same_strides
from dtconform.reports.model_results import module_name

_MOST_ELEMENTS = 2**18
"""A signature is run on each call's values until it has had this many. After that only the largest values count."""


def spec_of(tensor: Tensor) -> TensorSpec:
    spec = TensorSpec.of(tensor)
    if spec.layout != "contiguous" and tensor.ndim in (4, 5):
        last = dense_strides(spec.shape, channels_last_order(spec.shape))
        return replace(spec, layout="channels-last") if same_strides(spec.shape, spec.strides, last) else spec
    return spec


class HarvestedOp(Subject):
    operands: Sequence[TensorSpec]

    def __init__(self, step: Step, specs: Sequence[TensorSpec], call: str, number: int) -> None:
        self._step, self.op, self.operands, self.call = step, step.op, specs, call
        self.id = hashlib.sha256(f"{number} {call}".encode()).hexdigest()[:16]
        self.modules: dict[str, None] = {}
        """The paths of the modules that make the call."""
        self._draws: list[Draw] = []
        self._extreme: list[Draw] = []
        self._elements, self._peak = 0, 0.0

    def offer(self, module: str, tensors: Sequence[Tensor]) -> None:
        self.modules[module] = None
        # Every program needs an input, although a factory has no use for one.
        draw, peak = Draw(module_name(module), tuple(tensors) or (torch.zeros(1),)), _peak(tensors)
        if self._elements < _MOST_ELEMENTS and (tensors or not self._draws):
            self._draws.append(draw)
        elif peak > self._peak:
            self._extreme = [draw]
        self._elements += sum(tensor.numel() for tensor in tensors)
        self._peak = max(self._peak, peak)

    def function(self) -> Callable[..., tuple[Tensor, ...]]:
        return function_of([self._step], self._step.operands, results_of([self._step]))

    def draws(self) -> Iterator[Draw]:
        yield from self._draws + self._extreme


def _peak(tensors: Sequence[Tensor]) -> float:
    floats = filter(holds_floats, tensors)
    return max((abs(float(end)) for tensor in floats for end in torch.aminmax(tensor)), default=0.0)


class Harvest:
    """An observer of a tape."""

    def __init__(self) -> None:
        self._ops: dict[object, HarvestedOp] = {}

    def __call__(self, step: Step, operands: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        if any(map(callable, step.args)):  # such as `cond`, whose branches the value rule cannot enter
            return
        specs = tuple(map(spec_of, operands))
        call = describe(step, specs)
        key = step.callee, call, specs
        if key not in self._ops:
            self._ops[key] = HarvestedOp(step, specs, call, len(self._ops))
        self._ops[key].offer(step.module, operands)

    @property
    def ops(self) -> list[HarvestedOp]:
        return list(self._ops.values())
