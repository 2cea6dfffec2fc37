"""Evidence for a database case, from the rules that its op declares."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtconform.conformance.evidence import DrawEvidence, Results, differences, largest_finite
from dtconform.conformance.traced_evidence import TracedEvidence
from dtconform.opdb.case import Case
from dtconform.opdb.tensors import TensorSpec, default_dtype, to_array, torch_dtype
from dtconform.reference import accuracy as rule
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy, Array, compute_type
from dtconform.reference.calls import DEFAULT_FLOAT64
from dtconform.reference.casts import convert
from dtconform.reference.dtypes import Category, DType
from dtconform.reference.promotion import TORCH, Promotion
from dtconform.reference.typing_rules import for_each_result

_LONGEST_VECTOR = 128

Values = Sequence[Array | None]
"""The flat values of each operand, scalars included; None for an absent one."""


def _stored(values: Array, own: DType, final: DType) -> Array:
    return convert(values, own) if own is final else convert(convert(values, own), final)


def _numbers(tensor: Tensor) -> Array:
    return to_array(tensor).view(np.uint64) if tensor.dtype is torch.uint64 else to_array(tensor)


class CaseEvidence(DrawEvidence):
    def __init__(self, case: Case, tensors: Sequence[Tensor], eager: Sequence[Tensor], rules: Promotion = TORCH):
        super().__init__(tensors, eager)
        self._case, self._rules = case, rules
        self._computed = case.computation if rules is TORCH else case.op.dtypes.computation(case.typed, rules)
        self._own_dtypes = case.op.dtypes.returns(self._computed, case.typed)
        self._widest = dt.UINT64 if self._computed is dt.UINT64 else dt.WIDEST[self._computed.category]

    @classmethod
    def without_eager(
        cls, case: Case, tensors: Sequence[Tensor], rules: Promotion = TORCH
    ) -> tuple[CaseEvidence, list[Tensor]]:
        """The evidence and the expected results of a call that eager cannot run, or not by these rules."""
        draft = cls(case, tensors, (), rules)
        wide = draft._call(draft._promoted, draft._widest)
        results = [
            torch.from_numpy(convert(to_array(result), dtype)).to(torch_dtype(dtype)).reshape(result.shape)
            for result, dtype in zip(wide, for_each_result(draft._own_dtypes), strict=False)
        ]
        return cls(case, tensors, results, rules), results

    def on(self, tensors: Sequence[Tensor]) -> CaseEvidence:
        return CaseEvidence(self._case, tensors, self._eager, self._rules)

    def step_by_step(self) -> TracedEvidence | None:
        if self._case.accuracy.exact or not self._case.op.widens:
            return None
        traced = TracedEvidence(self._case.function(), self.tensors, self._eager)
        return traced if traced.is_composite else None

    def accuracy(self, index: int) -> Accuracy:
        return self._case.accuracy if self._computed.inexact else Accuracy.EXACT

    @cached_property
    def _given(self) -> Values:
        operands = self._case.bind(map(_numbers, self.tensors))
        return [
            o if o is None or isinstance(o, np.ndarray) else np.array([int(o) if isinstance(o, bool) else o])
            for o in operands
        ]

    def _entering(self, wide_scalars: bool, via: DType | None = None) -> Values:
        """The operands after promotion."""
        entered = []
        for place, (values, operand) in enumerate(zip(self._given, self._case.operands, strict=True)):
            if values is not None and place not in self._case.typed.selectors:
                scalar = not (isinstance(operand, TensorSpec) and operand.shape)
                unrounded = ((scalar and wide_scalars) or self._case.op.mixed_precision) and self._computed.inexact
                target = compute_type(self._computed) if unrounded else self._computed
                if via or not isinstance(operand, TensorSpec) or operand.dtype is not target:
                    values = convert(convert(values, via) if via else values, target)
            entered.append(values)
        return entered

    @cached_property
    def _promoted(self) -> Values:
        return self._entering(self._case.op.wide_scalars)

    def _call(self, values: Values, dtype: DType) -> Sequence[Tensor]:
        """The op on contiguous operands of one dtype."""
        case = self._case
        if not case.op.widens:
            return case.function()(*(tensor.contiguous() for tensor in self.tensors))
        operands: list[Any] = []
        selectors = case.typed.selectors
        for place, (array, operand) in enumerate(zip(values, case.operands, strict=True)):
            if array is None:
                operands.append(None)
            elif isinstance(operand, TensorSpec):
                held = operand.dtype if place in selectors else dtype
                operands.append(torch.from_numpy(array).to(torch_dtype(held)).reshape(operand.shape))
            else:
                operands.append(bool(array[0]) if dtype is dt.BOOL else array[0].item())
        arguments = {name: dtype if name == "dtype" else value for name, value in case.arguments.items()}
        if not case.anchor and not any(isinstance(o, Tensor) for p, o in enumerate(operands) if p not in selectors):
            operands[-1] = torch.tensor(operands[-1], dtype=torch_dtype(dtype))
        try:
            # A factory without dtype= makes the default one.
            with default_dtype(DEFAULT_FLOAT64 if dtype.real is dt.FLOAT64 else ""):
                results = case.op.call(operands, arguments)
        except NotImplementedError:
            if dtype not in (dt.BOOL, dt.UINT64):
                raise
            return self._call(values, dt.INT64)
        return (results,) if isinstance(results, Tensor) else results

    def _evaluate(self, values: Values, dtype: DType) -> Results:
        results = map(to_array, self._call(values, dtype))
        arrays = zip(results, for_each_result(self._own_dtypes), self.dtypes, strict=False)
        # The two dtypes differ where the result is written into a given tensor.
        return [array if own.inexact else _stored(array, own, final) for array, own, final in arrays]

    def _map(self, change: Callable[[Array], Array]) -> Values:
        """The promoted operands, with each tensor's values changed."""
        pairs = zip(self._promoted, self._case.operands, strict=True)
        return [
            change(v) if isinstance(o, TensorSpec) and v is not None and v.dtype.kind != "i" else v for v, o in pairs
        ]

    @cached_property
    def wide(self) -> Results:
        return self._evaluate(self._promoted, self._widest)

    def other_wides(self, of_eager: bool) -> Iterator[Results]:
        yield from self._other_wides
        yield from self._rounded_scalar_wides if of_eager else ()

    @cached_property
    def _other_wides(self) -> Sequence[Results]:
        readings = []
        wider = any(o.dtype.real.bits >= 32 and o.dtype.real is not dt.FLOAT32 for o in self._case.typed.given)
        if self._computed.inexact and self._computed.real.bits <= 16 and wider:
            # torch casts to narrow floats through float32, and so rounds twice.
            readings.append(self._entering(self._case.op.wide_scalars, via=compute_type(self._computed)))
        if "dtype" in self._case.arguments and self._computed.real.bits == 16 and not self.accuracy(0).exact:
            # The cast that dtype= asks for gives a 16-bit intermediate, which may be kept wide.
            readings.append([values if values is None else convert(values, self._widest) for values in self._given])
        return [self._evaluate(values, self._widest) for values in readings]

    @cached_property
    def _rounded_scalar_wides(self) -> Sequence[Results]:
        if not (self._case.op.wide_scalars and self._computed.inexact and self._computed.real.bits == 16):
            return ()
        rounded = self._entering(wide_scalars=False, via=compute_type(self._computed))
        mixed = [[rounded[0], *self._promoted[1:]], [self._promoted[0], *rounded[1:]]]
        return [self._evaluate(values, self._widest) for values in (rounded, *mixed)]

    @cached_property
    def other_answers(self) -> Sequence[Results]:
        answers: list[Results] = []
        if self._computed.inexact:
            unrounded = self._evaluate(self._promoted, compute_type(self._computed))
            answers.append([rule.round_to(array, dtype) for array, dtype in zip(unrounded, self.dtypes, strict=True)])
            if self._case.op.inputs.elementwise and self._eager[0].ndim:
                with suppress(RuntimeError):
                    answers += [self._eager_by_path(stride) for stride in (1, 2)]
        return answers

    def _eager_by_path(self, stride: int) -> Results:
        """Eager with every element in a whole vector, or with none: the two paths can disagree."""
        shape, operands = self._eager[0].shape, []
        size = math.prod(shape)
        for place, tensor in enumerate(self._case.bind(self.tensors)):
            if not isinstance(tensor, Tensor):
                continue
            if tensor.ndim:
                tensor = tensor if place in self._case.typed.selectors else tensor.to(torch_dtype(self._computed))
                spread = tensor.new_ones(stride * (size + -size % _LONGEST_VECTOR))[::stride]
                spread[:size] = tensor.expand(shape).reshape(-1)
                tensor = spread
            operands.append(tensor)
        return [to_array(result)[:size] for result in self._case.function()(*operands)]

    @cached_property
    def _terms(self) -> int:
        return self._case.op.inputs.terms([spec.shape for spec in self._case.tensors], self._case.arguments)

    @property
    def _accumulator(self) -> DType:
        return self._computed if self._case.op.rounds_each_step else compute_type(self._computed)

    @property
    def _coarsest(self) -> DType:
        """An op that does not promote its operands may work on each in that operand's own compute type."""
        own = [o.dtype for o in self._case.typed.promoted if o.dtype.inexact] * self._case.op.mixed_precision
        return min([self._computed, *own], key=lambda dtype: dtype.precision)

    def deviations(self, step: float | None) -> Iterator[Results]:
        if step is None and self._sums_small_integers():
            return
        rng = np.random.default_rng(0)
        size = step or max(rule.probe_step(self._coarsest, self._terms), self._accumulator.unit_roundoff)
        for probe in range(rule.PROBES):
            values = self._map(lambda array: rule.perturb(array, size, probe, rng))  # noqa: B023
            with suppress(RuntimeError):  # a probe may leave the op's domain
                yield differences(self._evaluate(values, compute_type(self._computed)), self.wide)

    def _sums_small_integers(self) -> bool:
        if self._case.accuracy is not Accuracy.SUMMING:
            return False
        arrays = [array for array in self._promoted if array is not None]
        bound = (self._terms + 1) * math.prod(max(1.0, largest_finite([array])) for array in arrays)
        whole = all(np.array_equal(array, np.round(array)) for array in arrays)
        # The factor leaves room for integer scale arguments.
        return whole and 8 * bound * self._accumulator.unit_roundoff < 1

    @property
    def _factors(self) -> list[float]:
        """The sizes of an elementwise op's scale arguments."""
        numbers = [value for value in self._case.arguments.values() if type(value) in (int, float)]
        return [abs(value) for value in numbers] if self._case.op.inputs.elementwise else []

    def undefined(self, index: int) -> Array | bool:
        """Beyond float8's range; and the sign of a zero where a scaled operand underflows, unless it is fused."""
        if self.dtypes[index] in dt.FLOAT8:
            return ~(np.abs(self.wide[index]) <= self.dtypes[index].max)
        if not self._factors or not self._computed.inexact:
            return False
        sizes = np.abs(self._broadcast([values for values in self._promoted if values is not None]))
        lost = (sizes > 0) & (sizes * min(self._factors) < compute_type(self._computed).smallest_subnormal)
        return lost.any(axis=0) & (rule.round_to(self.wide[index], self.dtypes[index]) == 0)

    @np.errstate(all="ignore")
    def out_of_range(self, index: int) -> Array | bool:
        accuracy, computing = self._case.accuracy, compute_type(self._computed)
        beyond: Any = False
        if accuracy.accumulates:
            large = self._map(rule.at_least_one)
            beyond = ~(np.abs(self._evaluate(large, computing)[index]) <= self._accumulator.max)
            if "dtype" in self._case.arguments and self._computed.real.bits == 16:
                # Probes start from the rounded operands, and tell nothing about those that are kept wide.
                beyond = beyond | (largest_finite(v for v in self._given if v is not None) > self._computed.max)
        if self._factors:
            # An operand times a scale factor may overflow on its own, unless the multiply and add are fused.
            beyond = self._operand_scale() * max(self._factors) > computing.max
        if accuracy is Accuracy.SQUARING:
            largest = largest_finite(values for values in self._promoted if values is not None)
            beyond = beyond | rule.squares_out_of_range(largest, self._terms, self.wide[index], computing)
        if accuracy is Accuracy.MULTIPLYING:
            small = self._map(rule.at_most_one)
            beyond = beyond | (np.abs(self._evaluate(small, computing)[index]) < self._accumulator.smallest_normal)
        if self._computed.category is Category.COMPLEX:
            # Complex arithmetic on infinities and NaNs has no agreed results.
            odd = [~np.isfinite(values) for values in self._promoted if values is not None]
            elementwise = self._case.op.inputs.elementwise
            beyond = beyond | (self._broadcast(odd).any(axis=0) if elementwise else any(map(np.any, odd)))
        return beyond

    def _broadcast(self, arrays: Sequence[Array]) -> Array:
        """One row for each operand that is present, and one column for each element of the result."""
        shapes = [o.shape if isinstance(o, TensorSpec) else () for o in self._case.operands if o is not None]
        shaped = np.broadcast_arrays(*(array.reshape(shape) for array, shape in zip(arrays, shapes, strict=True)))
        return np.stack([array.reshape(-1) for array in shaped])

    def _in_single_and_double(self, index: int) -> tuple[Array, Array]:
        single = dt.COMPLEX64 if self._widest is dt.COMPLEX128 else dt.FLOAT32
        rounded = self._map(lambda array: convert(array, single))
        return self._evaluate(rounded, single)[index], self._evaluate(rounded, self._widest)[index]

    def _operand_scale(self) -> Array | float:
        present = [values for values in self._promoted if values is not None]
        if self._case.op.inputs.elementwise:
            return np.nan_to_num(np.abs(self._broadcast(present)), posinf=0).max(axis=0)
        return largest_finite(present)

    def selection(self, index: int) -> tuple[Array, int | None] | None:
        if index != self._case.op.dtypes.indices:
            return None
        return to_array(self.tensors[0]).reshape(self.tensors[0].shape), self._case.arguments.get("dim")

    def per_element(self, index: int) -> Sequence[Array] | None:
        if not self._case.op.inputs.elementwise:
            return None
        return [to_array(tensor.expand(self._eager[index].shape)) for tensor in self.tensors]
