"""Domains that put single operands into the range that their role allows."""

from collections.abc import Callable

import numpy as np

from dtconform.opdb.domains import Domain, Drawn
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Array, equal, round_to
from dtconform.reference.dtypes import Category, DType

_SPARE = 128
"""Every dtype that can be ordered holds the whole numbers below this."""


def each_of(change: Callable[[Array], Array], *places: int) -> Domain:
    """Applies `change` to the tensors at these places, where they are present."""

    def apply(drawn: Drawn) -> None:
        for place, values in enumerate(drawn.operands):
            if place in places and values is not None:
                values[...] = change(values)

    return apply


def finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 1)


def nonzero(values: Array) -> Array:
    return np.where(values == 0, 1, values)


def positive(values: Array) -> Array:
    return np.abs(nonzero(values))


def probabilities(values: Array) -> Array:
    sizes = np.abs(values)
    return np.where(sizes > 1, 1 / (1 + sizes), sizes)


def signs(values: Array) -> Array:
    return np.where(values.real < 0, -1, 1)


def untied(rows: Array, dtype: DType) -> Array:
    """No value twice along the last dimension, in `dtype` or in bfloat16. A repeated one gives way to its rank."""
    if not rows.size or dtype.category not in (Category.INTEGER, Category.FLOAT):
        return rows
    assert rows.shape[-1] <= _SPARE
    keys = round_to(round_to(rows, dtype), dt.BFLOAT16) if dtype.inexact else rows
    order = np.argsort(keys, axis=-1, kind="stable")
    ranks, ordered = np.argsort(order, axis=-1), np.take_along_axis(keys, order, -1)
    repeats = np.take_along_axis(equal(ordered, np.roll(ordered, 1, -1)), ranks, -1)
    like_a_rank = (keys >= 0) & (keys < rows.shape[-1]) & (keys % 1 == 0)
    return np.where(repeats | like_a_rank, ranks, rows)
