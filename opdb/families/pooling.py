"""Pooling over one to three dimensions, by fixed windows or to a given size."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dtconform.opdb.domains import Drawn
from dtconform.opdb.entry import Op
from dtconform.opdb.families.operand_ranges import untied
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import (
    CONVOLVED,
    Shape,
)
from dtconform.reference.typing_rules import (
    FLOATING,
    PROMOTE,
    Accepts,
    DtypeRule,
)

_PLANES: dict[int, Shape] = {1: (37,), 2: (9, 11), 3: (4, 5, 6)}
_SMALL_PLANES: dict[int, Shape] = {1: (7,), 2: (5, 6), 3: (3, 3, 5)}
CEIL_MODE = {"ceil_mode": (LEFT_OUT, True)}


def _windows(rank: int) -> tuple[tuple[Geometry, ...], tuple[Geometry, ...]]:
    """The usual geometries and the edges."""
    plane, small = _PLANES[rank], _SMALL_PLANES[rank]
    usual = (
        geometry((2, 3, *plane), kernel_size=2),
        geometry((2, 3, *plane), kernel_size=3, stride=2, padding=1),
        geometry((2, 19, *small), kernel_size=3, stride=1, padding=1),
    )
    edges = (
        geometry((1, 1, *[2] * rank), kernel_size=2),
        geometry((1, 2, *small), kernel_size=1),
        geometry((3, *plane), kernel_size=3),
        geometry((2, 3, *plane), kernel_size=plane),
        geometry((1, 2, *plane), kernel_size=2, stride=3),
        geometry((1, 2, *plane), kernel_size=(2, 3, 4)[-rank:], stride=(1, 2, 3)[-rank:], padding=(1, 0, 2)[-rank:]),
        # Rounding up gives a last window that would start in the padding, and one that overhangs it.
        geometry((1, 2, *small), kernel_size=2, stride=2, padding=1, ceil_mode=True),
        geometry((1, 2, *plane), kernel_size=3, stride=3, padding=1, ceil_mode=True),
        geometry((0, 3, *small), kernel_size=2),
    )
    return usual, edges


def windowed(rank: int, *, dilates: bool = False, **arguments: Sequence[Any]) -> Inputs:
    usual, edges = _windows(rank)
    dilated = geometry((2, 3, *_PLANES[rank]), kernel_size=2, stride=2, padding=1, dilation=2)

    def terms(shapes: Sequence[Shape], given: Mapping[str, Any]) -> int:
        kernel = given["kernel_size"]
        return math.prod(kernel) if isinstance(kernel, tuple) else kernel**rank

    return Inputs(
        forms=("T",),
        usual=usual,
        edges=edges + (dilated,) * dilates,
        arguments={**CEIL_MODE, **arguments},
        terms=terms,
        resizable=False,
    )


def unpadded(inputs: Inputs) -> Inputs:
    def stripped(geometries: Sequence[Geometry]) -> tuple[Geometry, ...]:
        return tuple(
            Geometry(shapes, {k: v for k, v in given.items() if k != "padding"}) for shapes, given in geometries
        )

    return replace(inputs, usual=stripped(inputs.usual), edges=stripped(inputs.edges))


def adaptive(rank: int) -> Inputs:
    plane, small = _PLANES[rank], _SMALL_PLANES[rank]
    usual = (
        geometry((2, 3, *plane), output_size=(3, 4, 5)[-rank:]),
        geometry((2, 19, *small), output_size=2),
        geometry((2, 3, *(4, 4, 6)[-rank:]), output_size=(2, 2, 3)[-rank:]),
    )
    edges = (
        geometry((1, 1, *[1] * rank), output_size=2),
        geometry((2, 5, *plane), output_size=1),
        geometry((1, 2, *small), output_size=small),
        geometry((1, 2, *small), output_size=(4, 7, 9)[-rank:]),
        geometry((3, *plane), output_size=(*[None] * (rank - 1), 4)),
        geometry((0, 3, *small), output_size=2),
    )
    return Inputs(
        forms=("T",),
        usual=usual,
        edges=edges,
        terms=lambda shapes, given: math.prod(shapes[0][-rank:]),
        resizable=False,
    )


def averaging(function: Callable[..., Any], inputs: Inputs, accepts: Accepts = FLOATING, **facts: Any) -> Op:
    rules = {"dtypes": PROMOTE, "layout": CONVOLVED, "accuracy": Accuracy.ACCUMULATING, **facts}
    return Op(function=function, inputs=inputs, accepts=accepts, **rules)


def maximising(
    function: Callable[..., Any], inputs: Inputs, accepts: Accepts = FLOATING, dtypes: DtypeRule = PROMOTE
) -> Op:
    """No plane has ties, since any of them could supply the index or receive the gradient."""
    rank = len(inputs.usual[0].shapes[0]) - 2

    def domain(drawn: Drawn) -> None:
        (values,) = drawn.operands
        planes = values.reshape(-1, math.prod(values.shape[-rank:]))
        values[...] = untied(planes, drawn.computed).reshape(values.shape)

    return Op(
        function=function,
        inputs=inputs,
        accepts=accepts,
        dtypes=dtypes,
        layout=CONVOLVED,
        accuracy=Accuracy.SELECTION,
        domain=domain,
    )
