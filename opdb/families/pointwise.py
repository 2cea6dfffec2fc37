"""Elementwise ops of one, two or three operands."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dtconform.opdb.domains import Domain, Drawn
from dtconform.opdb.entry import Op
from dtconform.opdb.inputs import Geometry, Inputs, geometry
from dtconform.opdb.recipes import RECIPES
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import Category
from dtconform.reference.layouts import ELEMENTWISE, Shape
from dtconform.reference.typing_rules import ANY, TO_BOOL, Accepts, DtypeRule

TENSORS = ("TT", "TZ", "ZT", "ZZ")
SCALAR_SECOND = (*TENSORS, "TS", "ZS")
SCALAR_EITHER = (*SCALAR_SECOND, "ST")

MODERATE = tuple(
    name for name in RECIPES if name not in ("whole range", "limits first", "limits second", "specials", "subnormals")
)
"""Recipes for ops of several steps, where the order of the steps decides what leaves the range."""

# Each has whole vectors and a tail, for vectors of up to 32 elements.
USUAL_SHAPES: tuple[Shape, ...] = ((37,), (67,), (3, 37), (2, 3, 19), (2, 5, 3, 7))
EDGE_SHAPES: tuple[Shape, ...] = (
    (1,),
    (2,),
    (7,),
    (33,),
    (63,),
    (64,),
    (1, 37),
    (37, 1),
    (0,),
    (3, 0),
    (35, 33),
    (4099,),
)
_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (
    ((37,), (1,)),
    ((3, 37), (37,)),
    ((3, 37), (3, 1)),
    ((3, 1), (1, 37)),
    ((1,), (37,)),
    ((37,), (1, 1)),
    ((19,), (2, 3, 19)),
)


def below(limit: int, *places: int) -> Domain:
    """Folds the finite magnitudes of these operands below `limit`."""

    def apply(drawn: Drawn) -> None:
        for values in (drawn.operands[place] for place in places):
            if values is not None:
                for part in (values.real, values.imag) if values.dtype.kind == "c" else (values,):
                    np.fmod(part, limit, out=part, where=np.isfinite(part))

    return apply


def finite(drawn: Drawn) -> None:
    """The first operand holds no NaN or infinity."""
    values = drawn.operands[0]
    values[~np.isfinite(values)] = 1


def _geometries(shapes: Sequence[Shape], operands: int) -> tuple[Geometry, ...]:
    return tuple(geometry(*[shape] * operands) for shape in shapes)


def pointwise(
    function: Callable[..., Any],
    forms: tuple[str, ...],
    dtypes: DtypeRule,
    accepts: Accepts = ANY,
    accuracy: Accuracy = Accuracy.SMOOTH,
    *,
    arguments: Mapping[str, Sequence[Any]] | None = None,
    scalars: Mapping[Category, tuple[Any, ...]] | None = None,
    passing: str = "",
    **facts: Any,
) -> Op:
    operands = len(forms[0])
    edges = _geometries(EDGE_SHAPES, operands)
    if operands == 1:
        edges += (geometry(()),)
    else:
        edges += tuple(geometry(*(a, b, a)[:operands]) for a, b in _BROADCASTS)
    usual = _geometries(USUAL_SHAPES, operands)
    inputs = Inputs(
        forms=forms,
        usual=usual,
        edges=edges,
        arguments=arguments or {},
        scalars=scalars,
        passing=passing,
        elementwise=True,
    )
    facts = {"layout": ELEMENTWISE, **facts}
    return Op(function=function, inputs=inputs, accepts=accepts, dtypes=dtypes, accuracy=accuracy, **facts)


def unary(function: Callable[..., Any], *rules: Any, **facts: Any) -> Op:
    return pointwise(function, ("T",), *rules, **facts)


def binary(function: Callable[..., Any], *rules: Any, forms: tuple[str, ...] = TENSORS, **facts: Any) -> Op:
    return pointwise(function, forms, *rules, **{"wide_scalars": True, **facts})


def comparison(function: Callable[..., Any], accepts: Accepts, forms: tuple[str, ...] = SCALAR_SECOND) -> Op:
    """Operands are always rounded to their common dtype before they are compared."""
    return pointwise(function, forms, TO_BOOL, accepts, Accuracy.EXACT)
