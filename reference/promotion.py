"""Type promotion as torch, JAX, NumPy 2 and the array API specify it. None of them is called."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, reduce
from importlib.metadata import version
from typing import NamedTuple

from packaging.version import Version

from dtconform.reference import dtypes as dt
from dtconform.reference.dtypes import Category, DType


class Form(IntEnum):
    """How an operand is given, from the most say in torch's promotion to the least."""

    TENSOR = 0
    ZERO_DIM = 1
    SCALAR = 2


class Operand(NamedTuple):
    """An operand as promotion sees it. A Python scalar has the dtype that holds it."""

    dtype: DType
    form: Form = Form.TENSOR

    def __str__(self) -> str:
        if self.form is Form.SCALAR:
            return "Python " + ("bool", "int", "float", "complex")[self.dtype.category]
        return f"{self.dtype}[]" if self.form is Form.ZERO_DIM else self.dtype.name


class PromotionError(TypeError):
    """The rules define no common type."""


class Promotion(ABC):
    """One library's rules."""

    name: str

    @abstractmethod
    def result_type(self, operands: Sequence[Operand]) -> DType:
        """The common type of the operands."""

    def inexact(self, dtype: DType) -> DType:
        """What ops such as `sin` and true division compute in."""
        if not dtype.inexact:
            raise self._undefined(dtype, "a floating-point op")
        return dtype

    def accumulator(self, dtype: DType) -> DType:
        """What `sum` and `prod` compute in."""
        if dtype.inexact:
            return dtype
        return dt.UINT64 if dtype.category is Category.INTEGER and not dtype.signed else dt.INT64

    def scan_accumulator(self, dtype: DType) -> DType:
        """What `cumsum` and `cumprod` compute in."""
        return self.accumulator(dtype)

    def _undefined(self, *what: object) -> PromotionError:
        return PromotionError(f"{self.name} does not promote {' with '.join(map(str, what))}")


def _common_integer(a: DType, b: DType) -> DType | None:
    holding = (d for d in (*dt.INTEGERS, *dt.WIDE_UNSIGNED) if d.min <= min(a.min, b.min))
    return min((d for d in holding if d.max >= max(a.max, b.max)), key=lambda d: d.bits, default=None)


def _common_inexact(a: DType, b: DType) -> DType:
    part = dt.FLOAT32 if {a.real, b.real} == {dt.FLOAT16, dt.BFLOAT16} else max(a.real, b.real, key=_bits)
    return part.complex if Category.COMPLEX in (a.category, b.category) else part


def _bits(dtype: DType) -> int:
    return dtype.bits


def _by_category(a: DType, b: DType) -> list[DType]:
    return sorted((a, b), key=lambda d: d.category)


def _split_scalars(operands: Sequence[Operand]) -> tuple[list[DType], list[DType]]:
    arrays = [o.dtype for o in operands if o.form is not Form.SCALAR]
    return arrays, [o.dtype for o in operands if o.form is Form.SCALAR]


@cache
def _complex_in_torch(part: DType) -> DType:
    """The one rule that depends on the installed release."""
    if part is dt.BFLOAT16 and Version(version("torch")).release >= (2, 14):
        return dt.BCOMPLEX32
    return part.complex


@dataclass(frozen=True)
class TorchPromotion(Promotion):
    """Dimensioned tensors outrank 0-d tensors, which outrank scalars, unless of a higher category."""

    default: DType = dt.FLOAT32
    name = "torch"

    def result_type(self, operands: Sequence[Operand]) -> DType:
        result = None
        for form in reversed(Form):
            group = [self._entering(o) for o in operands if o.form is form]
            if group:
                joined = reduce(self.promote_types, group)
                result = joined if result is None else self._outrank(joined, result)
        if result is None:
            raise self._undefined("no operands")
        return result

    def promote_types(self, a: DType, b: DType) -> DType:
        if a is b:
            return a
        low, high = _by_category(a, b)
        if a in dt.FLOAT8 or b in dt.FLOAT8:
            raise self._undefined(a, b)
        if (a in dt.WIDE_UNSIGNED or b in dt.WIDE_UNSIGNED) and high.category is not Category.FLOAT:
            raise self._undefined(a, b)
        if low.inexact:
            return _common_inexact(a, b)
        return high if low.category < high.category else _common_integer(a, b) or high

    def inexact(self, dtype: DType) -> DType:
        return dtype if dtype.inexact else self.default

    def accumulator(self, dtype: DType) -> DType:
        return dtype if dtype.inexact else dt.INT64

    def _entering(self, operand: Operand) -> DType:
        if operand.form is Form.SCALAR and operand.dtype.inexact:
            return self.default.complex if operand.dtype.category is Category.COMPLEX else self.default
        return operand.dtype

    def _outrank(self, higher: DType, lower: DType) -> DType:
        if lower.category <= higher.category:
            return higher
        if lower.category is not Category.COMPLEX:
            return self.promote_types(higher, lower)
        if higher in dt.FLOAT8:
            raise self._undefined(higher, lower)
        return _complex_in_torch(higher) if higher.inexact else lower


_WEAK = {Category.INTEGER: "int", Category.FLOAT: "float", Category.COMPLEX: "complex"}
_JAX_LATTICE: dict[DType | str, tuple[DType | str, ...]] = {
    dt.BOOL: ("int",),
    "int": (dt.UINT8, dt.INT8),
    dt.UINT8: (dt.UINT16, dt.INT16),
    dt.UINT16: (dt.UINT32, dt.INT32),
    dt.UINT32: (dt.UINT64, dt.INT64),
    dt.UINT64: ("float",),
    dt.INT8: (dt.INT16,),
    dt.INT16: (dt.INT32,),
    dt.INT32: (dt.INT64,),
    dt.INT64: ("float",),
    "float": ("complex", dt.FLOAT16, dt.BFLOAT16, *dt.FLOAT8),
    dt.FLOAT16: (dt.FLOAT32,),
    dt.BFLOAT16: (dt.FLOAT32,),
    dt.FLOAT32: (dt.FLOAT64, dt.COMPLEX64),
    dt.FLOAT64: (dt.COMPLEX128,),
    "complex": (dt.COMPLEX64,),
    dt.COMPLEX64: (dt.COMPLEX128,),
}


@cache
def _upper_bounds(node: DType | str) -> frozenset[DType | str]:
    return frozenset({node}).union(*map(_upper_bounds, _JAX_LATTICE.get(node, ())))


class JaxPromotion(Promotion):
    """The least upper bound in JAX's lattice with 64-bit types on. Python scalars are weak."""

    name = "jax"

    def result_type(self, operands: Sequence[Operand]) -> DType:
        nodes = [_WEAK.get(o.dtype.category, o.dtype) if o.form is Form.SCALAR else o.dtype for o in operands]
        bounds = frozenset.intersection(*map(_upper_bounds, nodes))
        least = next((node for node in bounds if _upper_bounds(node) == bounds), None)
        if least is None or dt.COMPLEX32 in nodes:
            raise self._undefined(*operands)
        if isinstance(least, str):
            return {"int": dt.INT64, "float": dt.FLOAT64, "complex": dt.COMPLEX128}[least]
        return least

    def inexact(self, dtype: DType) -> DType:
        if dtype.inexact:
            return dtype
        return dt.FLOAT64 if dtype.bits == 64 else dt.FLOAT32

    def scan_accumulator(self, dtype: DType) -> DType:
        return dt.INT64 if dtype is dt.BOOL else dtype


class NumpyPromotion(Promotion):
    """NEP 50: arrays of any rank go to a type that holds them all, and Python scalars are weak."""

    name = "numpy"

    def result_type(self, operands: Sequence[Operand]) -> DType:
        arrays, scalars = _split_scalars(operands)
        if any(d in (dt.BFLOAT16, dt.COMPLEX32, *dt.FLOAT8) for d in arrays):
            raise self._undefined(*operands)
        # Highest category first: int8 with uint8 is int16, yet both fit float16.
        result = reduce(self._promote_types, sorted(arrays or scalars, key=lambda d: -d.category))
        weak = max(scalars, key=lambda d: d.category, default=result)
        if weak.category <= result.category:
            return result
        return _common_inexact(result, dt.COMPLEX64) if result.inexact else weak

    def inexact(self, dtype: DType) -> DType:
        return dtype if dtype.inexact else {8: dt.FLOAT16, 16: dt.FLOAT32}.get(dtype.bits, dt.FLOAT64)

    def _promote_types(self, a: DType, b: DType) -> DType:
        low, high = _by_category(a, b)
        if low is dt.BOOL:
            return high
        if high.inexact:
            return _common_inexact(self.inexact(low), high)
        return _common_integer(a, b) or dt.FLOAT64


class ArrayApiPromotion(Promotion):
    """The array API standard, which promotes only within bool, the integers, or the inexact types."""

    name = "array-api"

    def result_type(self, operands: Sequence[Operand]) -> DType:
        arrays, scalars = _split_scalars(operands)
        if not arrays or any(d.inexact and d.real.bits < 32 for d in arrays):
            raise self._undefined(*operands)
        result = reduce(self._promote_types, arrays)
        for scalar in scalars:
            if scalar.category is not result.category and (scalar is dt.BOOL or not result.inexact):
                raise self._undefined(*operands)
            if scalar.category is Category.COMPLEX:
                result = result.complex
        return result

    def _promote_types(self, a: DType, b: DType) -> DType:
        if a.inexact and b.inexact:
            return _common_inexact(a, b)
        if a is b:
            return a
        if a.category is b.category and (common := _common_integer(a, b)):
            return common
        raise self._undefined(a, b)


TORCH = TorchPromotion()
JAX = JaxPromotion()
NUMPY = NumpyPromotion()
ARRAY_API = ArrayApiPromotion()
RULES: dict[str, Promotion] = {rules.name: rules for rules in (TORCH, JAX, NUMPY, ARRAY_API)}
