"""Ops that make a tensor from sizes and scalars, or after the pattern of another."""

from collections.abc import Callable
from typing import Any

from dtconform.opdb.entry import Op
from dtconform.opdb.families.movement import IMAGE, copy, moved
from dtconform.opdb.inputs import Geometry, geometry
from dtconform.opdb.recipes import METADATA
from dtconform.reference import dtypes as dt
from dtconform.reference.layouts import CONTIGUOUS, COPY, Shape
from dtconform.reference.typing_rules import FIRST, DtypeRule

INT64_UNLESS_ASKED = DtypeRule("int64 unless asked", lambda rules, common, call: dt.INT64)

_USUAL_SIZES = ((37,), (3, 37), IMAGE)
_EDGE_SIZES = ((1,), (), (64,), (0,), (3, 0))


def factory(function: Callable[..., Any], *usual: Geometry, **facts: Any) -> Op:
    return moved(function, *usual, **{"forms": ("D", ""), "layout": CONTIGUOUS, "recipes": METADATA, **facts})


def sized(function: Callable[..., Any], *shapes: Shape, **facts: Any) -> Op:
    """A factory that takes a `size`. `shapes` are those of its operands."""
    usual, edges = (tuple(geometry(*shapes, size=size) for size in sizes) for sizes in (_USUAL_SIZES, _EDGE_SIZES))
    return factory(function, *usual, edges=edges, **facts)


def new(function: Callable[..., Any], **facts: Any) -> Op:
    """A method that takes its dtype from a tensor, and a `size`."""
    return sized(function, (2, 3), **{"forms": ("T", "TD"), "dtypes": FIRST, **facts})


def like(function: Callable[..., Any], **facts: Any) -> Op:
    """A factory that takes its dtype, shape and layout from a tensor."""
    return copy(
        function, COPY, **{"forms": ("T", "TD"), "dtypes": FIRST, "recipes": METADATA, "elementwise": False, **facts}
    )
