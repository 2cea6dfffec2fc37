"""Ops that read or write at the positions that a tensor of indices gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dtconform.opdb.domains import Drawn, indices, together
from dtconform.opdb.entry import Op
from dtconform.opdb.families.movement import IMAGE, moved
from dtconform.opdb.families.pointwise import below
from dtconform.opdb.inputs import Geometry, geometry
from dtconform.opdb.recipes import RECIPES
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import Shape
from dtconform.reference.typing_rules import FIRST, SAME_DTYPE, Accepts, operand_in

INT64_INDEX = operand_in(1, "indices", dt.INT64)
INDEX = operand_in(1, "indices", dt.INT64, dt.INT32)

Places = Callable[[Shape, int, int], Geometry]
"""The geometry of a tensor, its indices and a source, from the tensor's shape, `dim` and a number of indices."""

# Shape, dim and number of indices. Along dimension 0 they are few, so that they stay distinct as the batch shrinks.
_USUAL = (((67,), 0, 9), ((3, 67), -1, 37), ((37, 19), 0, 5), (IMAGE, 1, 3))
_EDGES = (((1,), 0, 1), ((37,), 0, 37), ((1, 37), 1, 19), ((37, 1), 1, 1), ((3, 37), 1, 0), ((0, 3), 1, 2))
_REPEATING = (((5,), 0, 37), ((3, 2), 1, 37))


def _resized(shape: Shape, dim: int, count: int) -> Shape:
    return tuple(count if place == dim % len(shape) else size for place, size in enumerate(shape))


def elements(shape: Shape, dim: int, count: int) -> Geometry:
    """An index for each element."""
    return geometry(shape, *[_resized(shape, dim, count)] * 2, dim=dim)


def slices(shape: Shape, dim: int, count: int) -> Geometry:
    """An index for each slice."""
    return geometry(shape, (count,), _resized(shape, dim, count), dim=dim)


def _collisions(shapes: Sequence[Shape], arguments: Mapping[str, Any]) -> int:
    return max(shapes[1], default=0) + 1


def _small_integer_means(drawn: Drawn) -> None:
    """A sum that wraps around gives another mean in each accumulator."""
    if drawn.arguments.get("reduce") == "mean" and not drawn.computed.inexact:
        below(4, 0, 2)(drawn)


def indexed(
    function: Callable[..., Any], places: Places, accepts: Accepts = INDEX, *, distinct: bool = False, **facts: Any
) -> Op:
    """An op that is called with a tensor, `dim` and indices. It only reads, unless its forms have a source."""
    usual = (places(*sizes) for sizes in _USUAL + _REPEATING * (not distinct))
    described = {"forms": ("TI",), "passing": "{0}, {dim}, {1}", "domain": indices(1, distinct=distinct), **facts}
    edges = tuple(places(*sizes) for sizes in _EDGES)
    return moved(function, *usual, edges=edges, expandable=not distinct, dtypes=FIRST, accepts=accepts, **described)


def writing(function: Callable[..., Any], places: Places, accepts: Accepts = INDEX, **facts: Any) -> Op:
    described = {"forms": ("TIT",), "passing": "{0}, {dim}, {1}, {2}", **facts}
    return indexed(function, places, SAME_DTYPE & accepts, **described)


def combining(function: Callable[..., Any], places: Places, accuracy: Accuracy, **facts: Any) -> Op:
    """An op that combines all that is written to one place, in any order."""
    domain = together(indices(1), _small_integer_means)
    return writing(
        function,
        places,
        accuracy=accuracy,
        rounds_each_step=True,
        terms=_collisions,
        domain=domain,
        recipes=tuple(RECIPES),
        **facts,
    )


def put_indices(drawn: Drawn) -> None:
    """Into dimension 0. They repeat only where the values are added up."""
    indices(1, negative=True, distinct=not drawn.arguments.get("accumulate"))(drawn)
