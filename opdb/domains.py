"""Domains: changes to generated values that keep an op's behaviour defined."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtconform.reference.accuracy import Array
from dtconform.reference.casts import convert
from dtconform.reference.dtypes import Category, DType
from dtconform.reference.layouts import Shape


class Drawn(NamedTuple):
    """One draw, before its tensors are built."""

    operands: Sequence[Any]
    """For each tensor an int64, float64 or complex128 array of its shape, to be edited in place; else None."""
    arguments: Mapping[str, Any]
    computed: DType
    keep_zero: bool
    """Whether this is the draw that is meant to hold a zero."""

    @property
    def shapes(self) -> list[Shape]:
        return [() if values is None else values.shape for values in self.operands]


Domain = Callable[[Drawn], None]
Bound = Callable[[Sequence[Shape], Mapping[str, Any]], int]
"""How many positions an index may point at, given the operands' shapes and the arguments."""


def together(*domains: Domain) -> Domain:
    def apply(drawn: Drawn) -> None:
        for domain in domains:
            domain(drawn)

    return apply


def integer_division(drawn: Drawn) -> None:
    """Eager rejects a whole draw for one zero divisor, and `min / -1` overflows."""
    computed = drawn.computed
    if computed.category is not Category.INTEGER:
        return
    dividend, divisor = drawn.operands
    if divisor is not None and not drawn.keep_zero:
        divisor[convert(divisor, computed) == 0] = 1
    if dividend is not None and computed.signed:
        dividend[convert(dividend, computed) == computed.min] += 1


def shift_count(drawn: Drawn) -> None:
    """Shifts by a negative count, or by the width or more, are undefined."""
    count = drawn.operands[1]
    if count is not None and drawn.computed.category is Category.INTEGER:
        np.mod(count, drawn.computed.bits, out=count)


def unsigned_nan(drawn: Drawn) -> None:
    """For ops that read the last operand's sign: a NaN's is undefined, and casts change it."""
    signs = drawn.operands[-1]
    if signs is not None and signs.dtype.kind == "f":
        signs[np.isnan(signs)] = -0.0


def along_dim(shapes: Sequence[Shape], arguments: Mapping[str, Any]) -> int:
    """The bound of indices into the first operand along `dim`."""
    return shapes[0][arguments.get("dim", 0)] if shapes[0] else 1


def _whole(values: Array) -> Array:
    return np.clip(np.nan_to_num(values.real), -1e15, 1e15).astype(np.int64) if values.dtype.kind != "i" else values


def indices(place: int, bound: Bound = along_dim, *, negative: bool = False, distinct: bool = False) -> Domain:
    """The operand at `place` points into range. Which of two writes to one element wins is undefined, so
    `distinct` repeats no index along `dim` (or in a vector); it needs `Inputs(expandable=False)`.
    """

    def apply(drawn: Drawn) -> None:
        values, count = drawn.operands[place], max(bound(drawn.shapes, drawn.arguments), 1)
        if values is None or not values.size:
            return
        chosen = _whole(values) % count
        if distinct and values.ndim:
            dim = drawn.arguments.get("dim", 0) if values.ndim > 1 else 0
            ranks = np.argsort(np.argsort(chosen, axis=dim, kind="stable"), axis=dim)
            chosen = (ranks + np.take(chosen, [0], axis=dim)) % count
        values[...] = np.where(negative & (_whole(values) < 0), chosen - count, chosen)

    return apply
