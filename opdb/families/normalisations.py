"""Normalisations: an input, then parameters and statistics, which may be float32 beside a 16-bit input."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dtconform.opdb.entry import Op
from dtconform.opdb.families.operand_ranges import each_of, positive
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import DType
from dtconform.reference.layouts import (
    CONVOLVED,
    Shape,
)
from dtconform.reference.typing_rules import (
    FIRST,
    FLOATING,
    Accepts,
    TypedCall,
)

AFFINE = ("TTT", "T--", "TT-", "T-T")
EPS = {"eps": (LEFT_OUT, 0.1)}
STATISTICAL = (*ORDINARY, "tiny", "large", "large mean", "zeros", "one NaN")
"""Recipes whose squares stay in range. A large mean shows a variance taken in one pass."""


def _parameters_fit(call: TypedCall, computed: DType) -> bool:
    parameters = {operand.dtype for operand in call.given[1:]}
    return parameters <= {computed} or (computed.bits == 16 and parameters == {dt.FLOAT32})


PARAMETERS = FLOATING & Accepts("parameters of the input's dtype, or float32 beside 16 bits", _parameters_fit)
WITH_STATISTICS = replace(
    FIRST,
    name="the first operand's, with statistics in the parameters'",
    returns=lambda computed, call: (computed, call.given[-1].dtype),
    several=True,
)


def over_last_dims(passing: str, forms: tuple[str, ...] = AFFINE, **arguments: Sequence[Any]) -> Inputs:
    def shaped(shape: Shape, dims: int = 1) -> Geometry:
        return geometry(shape, shape[-dims:], shape[-dims:], normalized_shape=shape[-dims:])

    return Inputs(
        forms=forms,
        usual=(shaped((3, 37)), shaped((2, 3, 67)), shaped((2, 5, 3, 7), 2)),
        edges=(*map(shaped, [(2,), (3, 1), (1, 7), (37, 3), (2, 64), (0, 5), (4099,)]), shaped((3, 19), 2)),
        arguments={**EPS, **arguments},
        terms=lambda shapes, given: math.prod(given["normalized_shape"]),
        passing=passing,
        resizable=False,
    )


def _channels(shape: Shape, **arguments: Any) -> Geometry:
    return geometry(shape, *[shape[1:2]] * 4, **arguments)


def per_channel(
    passing: str, forms: tuple[str, ...] = AFFINE, around: str = "{call}", **arguments: Sequence[Any]
) -> Inputs:
    """Every channel has several values in each sample, which training needs."""
    return Inputs(
        forms=forms,
        usual=tuple(map(_channels, [(2, 3, 37), (2, 5, 3, 7), (2, 19, 3, 4)])),
        edges=tuple(map(_channels, [(1, 1, 2), (1, 3, 7), (3, 1, 33), (4, 2, 64), (2, 3, 2, 3, 4), (1, 2, 1031)])),
        arguments={**EPS, **arguments},
        terms=lambda shapes, given: math.prod(shapes[0]) // shapes[0][1],
        passing=passing,
        around=around,
        resizable=False,
    )


def per_batch(*spelling: Any, **arguments: Any) -> Inputs:
    """As `per_channel`, and with one value in each sample."""
    inputs = per_channel(*spelling, **arguments)
    return replace(inputs, edges=(*inputs.edges, _channels((5, 37)), _channels((3, 19, 1, 1))))


def _groups(shape: Shape, groups: int) -> Geometry:
    return _channels(shape, num_groups=groups)


PER_GROUP = Inputs(
    forms=AFFINE,
    usual=(_groups((2, 6, 19), 3), _groups((2, 4, 3, 7), 2), _groups((2, 38, 2, 3), 2)),
    edges=(
        _groups((1, 2, 2), 1),
        _groups((3, 8), 2),
        _groups((2, 3, 37), 3),
        _groups((2, 4, 2, 3, 4), 1),
        _groups((0, 4, 3), 2),
        _groups((1, 2, 1031), 1),
    ),
    arguments=EPS,
    terms=lambda shapes, given: math.prod(shapes[0][1:]) // given["num_groups"],
    passing="{0}, {num_groups}, {1}, {2}",
    resizable=False,
)
ACROSS_CHANNELS = Inputs(
    forms=("T",),
    usual=(geometry((2, 7, 19), size=3), geometry((2, 7, 3, 5), size=5), geometry((2, 19, 2, 3), size=2)),
    edges=(
        geometry((1, 1, 1), size=1),
        geometry((1, 2, 7), size=5),
        geometry((1, 37, 1), size=3),
        geometry((3, 4, 64), size=4),
        geometry((2, 3, 1, 1), size=3),
        geometry((2, 5, 2, 3, 4), size=4),
        geometry((0, 3, 4), size=2),
    ),
    arguments={"alpha": (0.5, LEFT_OUT), "beta": (LEFT_OUT, 0.5), "k": (LEFT_OUT, 2.0)},
    terms=lambda shapes, given: given["size"],
    resizable=False,
)


def normalisation(
    function: Callable[..., Any],
    inputs: Inputs,
    accepts: Accepts = PARAMETERS,
    *,
    variance: int | None = None,
    **facts: Any,
) -> Op:
    """`variance` is the place of a running variance."""
    rules = {"dtypes": FIRST, "layout": CONVOLVED, "accuracy": Accuracy.ACCUMULATING, "recipes": STATISTICAL, **facts}
    domain = None if variance is None else each_of(positive, variance)
    return Op(function=function, inputs=inputs, accepts=accepts, mixed_precision=True, domain=domain, **rules)
