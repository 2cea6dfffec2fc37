"""Sums of products: matrix multiplication and convolution."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dtconform.opdb.entry import Op
from dtconform.opdb.families.operand_ranges import each_of, finite
from dtconform.opdb.inputs import Geometry, Inputs, geometry
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER, CONTIGUOUS, CONVOLVED, Shape
from dtconform.reference.typing_rules import ANY, NUMERIC, PROMOTE, SAME_DTYPE

OPTIONAL_BIAS = ("TTT", "TT-")

Terms = Callable[[Sequence[Shape], Mapping[str, Any]], int]

# Rows, inner length, columns.
_USUAL_SIZES = ((3, 37, 5), (19, 7, 35))
_EDGE_SIZES = (
    (1, 1, 1),
    (2, 3, 4),
    (1, 37, 5),
    (5, 37, 1),
    (5, 1, 7),
    (16, 64, 32),
    (3, 0, 5),
    (0, 3, 5),
    (2, 1031, 3),
)


def _product_op(function: Callable[..., Any], inputs: Inputs, **facts: Any) -> Op:
    rules = {"accepts": SAME_DTYPE & NUMERIC, "dtypes": PROMOTE, "accuracy": Accuracy.SUMMING, "fuses": True, **facts}
    return Op(function=function, inputs=inputs, **rules)


def matmul(
    function: Callable[..., Any],
    *shapes: Callable[[int, int, int], Sequence[Shape]],
    forms: tuple[str, ...] = ("TT",),
    left: int = 0,
    terms: Terms | None = None,
    passing: str = "",
    arguments: Mapping[str, Sequence[Any]] | None = None,
    **facts: Any,
) -> Op:
    """Each of `shapes` gives the operands' shapes from rows, inner length and columns.

    `left` is the operand whose last dimension is summed over, unless `terms` counts otherwise.
    """
    usual = tuple(geometry(*shaped(*sizes)) for shaped in shapes for sizes in _USUAL_SIZES)
    edges = tuple(geometry(*shapes[0](*sizes)) for sizes in _EDGE_SIZES)
    inputs = Inputs(
        forms=forms,
        usual=usual,
        edges=edges,
        arguments=arguments or {},
        passing=passing,
        terms=terms or (lambda shapes, arguments: shapes[left][-1]),
    )
    return _product_op(function, inputs, **{"layout": CONTIGUOUS, **facts})


def outer_product(function: Callable[..., Any], *shapes: Callable[..., Sequence[Shape]], **facts: Any) -> Op:
    """Nothing is summed, so operands promote as in `mul`."""
    rules = {"accepts": ANY, "accuracy": Accuracy.SMOOTH, "layout": AS_EAGER, "fuses": False, **facts}
    return matmul(function, *shapes, terms=lambda shapes, arguments: 0, **rules)


def contraction(function: Callable[..., Any], *usual: Geometry, edges: tuple[Geometry, ...], passing: str = "") -> Op:
    """An argument says which dimensions are summed over. They are among the first operand's last two."""
    inputs = Inputs(
        forms=("TT",),
        usual=usual,
        edges=edges,
        passing=passing,
        resizable=False,
        terms=lambda shapes, arguments: math.prod(shapes[0][-2:]),
    )
    return _product_op(function, inputs, layout=AS_EAGER, fuses=False)


def convolution(function: Callable[..., Any], rank: int, transposed: bool = False, **facts: Any) -> Op:
    def shaped(batch: int, given: int, made: int, length: int, kernel: int, **arguments: Any) -> Geometry:
        groups = arguments.get("groups", 1)
        channels = (given, made // groups) if transposed else (made, given // groups)
        # A volume is long in one direction only, to stay small.
        image = (batch, given, *(range(length, length + rank) if rank < 3 else (3, 4, length)))
        return geometry(image, (*channels, *[kernel] * rank), (made,), **arguments)

    def terms(shapes: Sequence[Shape], arguments: Mapping[str, Any]) -> int:
        return math.prod(shapes[1]) // shapes[1][1 if transposed else 0]

    usual = (shaped(2, 3, 4, 7, 3), shaped(2, 5, 19, 6, 3, padding=1), shaped(2, 4, 6, 9, 2, stride=2))
    edges = (
        shaped(1, 1, 1, 1, 1),
        shaped(1, 2, 3, 3, 3),
        shaped(2, 19, 5, 4, 1),
        shaped(2, 4, 4, 7, 3, groups=4),
        shaped(1, 4, 6, 8, 2, dilation=2, groups=2),
        shaped(1, 2, 3, 7, 3, stride=tuple(range(2, 2 + rank)), padding=tuple(range(2, 2 - rank, -1))),
        shaped(1, 2, 3, 6, 2, **({"stride": 2, "output_padding": 1} if transposed else {"padding": "same"})),
        shaped(0, 3, 4, 5, 3),
        shaped(1, 131, 2, 4, 3),
    )
    inputs = Inputs(forms=OPTIONAL_BIAS, usual=usual, edges=edges, terms=terms, resizable=False)
    # A kernel may multiply the zeros of padding by a weight, or skip them.
    # A transposed convolution scatters its products.
    facts = {"domain": each_of(finite, 1), "rounds_each_step": transposed, **facts}
    return _product_op(function, inputs, layout=CONVOLVED, **facts)
