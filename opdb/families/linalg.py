"""Functions of matrices, on ones that are well conditioned and have distinct eigenvalues and singular values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dtconform.opdb.entry import Op
from dtconform.opdb.families.operand_ranges import each_of
from dtconform.opdb.inputs import Geometry, Inputs, geometry
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference.accuracy import Accuracy, Array
from dtconform.reference.layouts import (
    LayoutRule,
    Shape,
    dense_strides,
)
from dtconform.reference.typing_rules import (
    PROMOTE,
    SAME_DTYPE,
    Accepts,
    DtypeRule,
)

LAPACK = Accepts(
    "float or complex of at least 32 bits", lambda call, computed: computed.inexact and computed.real.bits >= 32
)
COLUMN_MAJOR = LayoutRule(
    "column-major matrices",
    lambda operands, shape, arguments: dense_strides(
        shape, [len(shape) - 2, len(shape) - 1, *range(len(shape) - 3, -1, -1)]
    ),
)

_USUAL: tuple[Shape, ...] = ((5, 5), (2, 9, 9), (2, 3, 4, 4))
# Libraries have closed forms for the smallest sizes.
_EDGES: tuple[Shape, ...] = ((1, 1), (2, 2), (3, 3), (4, 4), (19, 2, 2), (1, 8, 8), (17, 17), (0, 3, 3))
OBLONG: tuple[Shape, ...] = ((7, 3), (2, 3, 7), (1, 5))


def within_one(values: Array) -> Array:
    return values / np.abs(values).max(initial=1)


def dominant(values: Array) -> Array:
    """The diagonal grows from 2 in size. The rest has no zeros, and sums to less than 1 in each row."""
    rows, columns = values.shape[-2:]
    phases = np.where(values == 0, 1, values / np.abs(values))
    diagonal = np.eye(rows, columns) * np.arange(2, rows + 2)[:, None]
    return phases * (diagonal + (1 + np.abs(within_one(values))) / (2 * max(rows, columns)))


def invertible(values: Array) -> Array:
    """With rows out of order, so that elimination must pivot."""
    return np.roll(dominant(values), 1, axis=-2)


def hermitian(values: Array) -> Array:
    matrices = dominant(values)
    below = np.tril(matrices, -1)
    return (
        below
        + below.conj().swapaxes(-1, -2)
        + np.abs(matrices) * np.sign(matrices.real + 1e-3) * np.eye(values.shape[-1])
    )


def positive_definite(values: Array) -> Array:
    matrices = hermitian(values)
    return np.where(np.eye(values.shape[-1]), np.abs(matrices), matrices)


def matrices(*more: Shape, around: str = "{call}", **arguments: Sequence[Any]) -> Inputs:
    return Inputs(
        forms=("T",),
        usual=tuple(map(geometry, _USUAL)),
        edges=tuple(map(geometry, _EDGES + more)),
        arguments=arguments,
        around=around,
        terms=lambda shapes, given: max(shapes[0][-2:]),
        resizable=False,
        expandable=False,
    )


def systems(*more: Geometry, matrix: int = 0, **arguments: Any) -> Inputs:
    """A square matrix at the place `matrix`, and right-hand sides at the other."""

    def shaped(square: Shape, columns: int) -> Geometry:
        return geometry(*(square, (*square[:-1], columns))[:: -1 if matrix else 1])

    usual, edges = tuple(shaped(s, 7) for s in _USUAL), tuple(shaped(s, 1) for s in _EDGES)
    return replace(matrices(**arguments), forms=("TT",), usual=usual, edges=edges + more)


def matrix_function(
    function: Callable[..., Any],
    inputs: Inputs,
    shaped: Callable[[Array], Array] = invertible,
    dtypes: DtypeRule = PROMOTE,
    layout: LayoutRule = COLUMN_MAJOR,
    **facts: Any,
) -> Op:
    """`shaped` makes the first operand from drawn values."""
    accepts = LAPACK & SAME_DTYPE if len(inputs.forms[0]) > 1 else LAPACK
    rules = {
        "accepts": accepts,
        "accuracy": Accuracy.ACCUMULATING,
        "recipes": ORDINARY,
        "domain": each_of(shaped, 0),
        **facts,
    }
    return Op(function=function, inputs=inputs, dtypes=dtypes, layout=layout, **rules)
