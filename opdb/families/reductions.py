"""Reductions, and ops that work along one dimension: scans and softmax."""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import Flag, auto
from typing import Any

from dtconform.opdb.entry import Op
from dtconform.opdb.inputs import Geometry, Inputs, geometry
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import CONTIGUOUS, Shape
from dtconform.reference.typing_rules import ANY, Accepts, DtypeRule

WITH_DTYPE = ("T", "TD")


class Dims(Flag):
    """The ways in which an op takes `dim` and `keepdim`."""

    ONE = auto()
    ONE_KEPT = auto()
    SEVERAL = auto()
    ALL = auto()
    ALL_KEPT = auto()
    REQUIRED = ONE | ONE_KEPT
    OPTIONAL = REQUIRED | ALL | ALL_KEPT
    ANY = OPTIONAL | SEVERAL


_USUAL = (
    geometry((67,)),
    geometry((3, 37)),
    geometry((67,), dim=0),
    geometry((5, 67), dim=-1),
    geometry((37, 19), dim=0),
    geometry((3, 37), dim=1, keepdim=True),
    geometry((3, 4, 19), dim=(0, 2)),
    geometry((3, 19, 4), dim=1),
    geometry((2, 19, 3, 5), dim=1),
)
# Short reductions show reduced-precision products, and long ones narrow accumulators.
_EDGES = (
    geometry((1,), dim=0),
    geometry((2,), dim=0),
    geometry((7,), dim=0),
    geometry((33,), dim=0),
    geometry((63,), dim=0),
    geometry((64,), dim=0),
    geometry((37, 3), dim=1),
    geometry((3, 37), dim=0),
    geometry((3, 4, 19), dim=-2),
    geometry((37, 19), dim=0, keepdim=True),
    geometry((1, 37), dim=1),
    geometry((37, 1), dim=1),
    geometry((), dim=0),
    geometry(()),
    geometry((0,)),
    geometry((3, 0), dim=1),
    geometry((3, 0), dim=0),
    geometry((3, 37), dim=None, keepdim=True),
    geometry((2, 3, 19), dim=(-1, 1), keepdim=True),
    geometry((4099,), dim=0),
    geometry((1031, 3), dim=0),
)


def _way(given: Geometry) -> Dims:
    dim, keepdim = given.arguments.get("dim"), given.arguments.get("keepdim")
    if dim is None:
        return Dims.ALL_KEPT if keepdim else Dims.ALL
    return Dims.SEVERAL if isinstance(dim, tuple) else Dims.ONE_KEPT if keepdim else Dims.ONE


def reduced_length(shapes: Sequence[Shape], arguments: Mapping[str, Any]) -> int:
    shape, dim = shapes[0], arguments.get("dim")
    if dim is None or not shape:
        return math.prod(shape)
    return math.prod(shape[d] for d in (dim if isinstance(dim, tuple) else (dim,)))


def reduction(
    function: Callable[..., Any],
    dtypes: DtypeRule,
    accepts: Accepts = ANY,
    accuracy: Accuracy = Accuracy.ACCUMULATING,
    *,
    dims: Dims = Dims.ANY,
    forms: tuple[str, ...] = ("T",),
    arguments: Mapping[str, Sequence[Any]] | None = None,
    around: str = "{call}",
    expandable: bool = True,
    empty: bool = True,
    **facts: Any,
) -> Op:
    """`empty` says whether the op is defined on tensors without elements."""
    usual, edges = (tuple(g for g in geometries if _way(g) in dims) for geometries in (_USUAL, _EDGES))
    edges = tuple(g for g in edges if empty or 0 not in g.shapes[0])
    inputs = Inputs(
        forms=forms,
        usual=usual,
        edges=edges,
        arguments=arguments or {},
        terms=reduced_length,
        around=around,
        expandable=expandable,
    )
    facts = {"layout": CONTIGUOUS, **facts}
    return Op(function=function, inputs=inputs, accepts=accepts, dtypes=dtypes, accuracy=accuracy, **facts)


def along_dim(function: Callable[..., Any], *rules: Any) -> Op:
    """An op that keeps its input's shape."""
    return reduction(function, *rules, dims=Dims.ONE, forms=WITH_DTYPE)
