"""Losses: elementwise ones, those on rows of features, and those on class scores."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dtconform.opdb.domains import Domain
from dtconform.opdb.entry import Op
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import (
    CONVOLVED,
    Shape,
)
from dtconform.reference.typing_rules import (
    Accepts,
    DtypeRule,
)

REDUCTIONS = (LEFT_OUT, "none", "sum")
FINITE = (*ORDINARY, "tiny", "large", "adjacent", "one zero")
"""Recipes on which a loss is defined, however it is written."""

_USUAL: tuple[Shape, ...] = ((67,), (3, 37), (2, 5, 3, 7))
_EDGES: tuple[Shape, ...] = ((1,), (2,), (7,), (64,), (), (37, 1), (0,), (4099,))
_USUAL_ROWS = ((5, 37), (19, 7))
_EDGE_ROWS = ((1, 2), (1, 37), (3, 64), (67, 2), (2, 1031))


def _inputs(
    forms: tuple[str, ...],
    usual: Sequence[Geometry],
    edges: Sequence[Geometry],
    arguments: Mapping[str, Any],
    **more: Any,
) -> Inputs:
    def terms(shapes: Sequence[Shape], given: Mapping[str, Any]) -> int:
        # An unreduced loss sums over features or classes at most.
        return math.prod(shapes[0][1:2] if given.get("reduction") == "none" else shapes[0])

    options = {"reduction": REDUCTIONS, **arguments}
    return Inputs(forms=forms, usual=tuple(usual), edges=tuple(edges), arguments=options, terms=terms, **more)


def elementwise(*forms: str, passing: str = "", **arguments: Sequence[Any]) -> Inputs:
    """The input and the target have one shape. So has a third operand, and a fourth is broadcast."""
    usual, edges = ([geometry(shape, shape, shape, shape[-1:]) for shape in shapes] for shapes in (_USUAL, _EDGES))
    return _inputs(forms or ("TT",), usual, edges, arguments, passing=passing)


def on_rows(*forms: str, **arguments: Sequence[Any]) -> Inputs:
    """Two batches of rows, then a label for each row or a third batch."""
    labelled = forms[0].endswith("I")
    usual, edges = (
        [geometry(s, s, s[:1] if labelled else s) for s in shapes] for shapes in (_USUAL_ROWS, (*_EDGE_ROWS, (0, 5)))
    )
    return _inputs(forms, usual, edges, arguments)


def on_classes(*more: Shape, passing: str = "", **arguments: Sequence[Any]) -> Inputs:
    """Scores, the index of each sample's class, and perhaps a weight for each class.

    Of `more` shapes of scores, the first is a usual one.
    """

    def shaped(*scores: int) -> Geometry:
        return geometry(scores, (scores[0], *scores[2:]), scores[1:2])

    usual = [shaped(*shape) for shape in (*_USUAL_ROWS, *more[:1])]
    edges = [shaped(*shape) for shape in (*_EDGE_ROWS, *more[1:])] + [geometry((7,), (), (7,))]
    return _inputs(("TIT", "TI-"), usual, edges, arguments, passing=passing, resizable=False)


def loss(
    function: Callable[..., Any],
    inputs: Inputs,
    dtypes: DtypeRule,
    accepts: Accepts,
    domain: Domain | None = None,
    **facts: Any,
) -> Op:
    rules = {"layout": CONVOLVED, "accuracy": Accuracy.ACCUMULATING, "recipes": (*FINITE, "one NaN"), **facts}
    return Op(function=function, inputs=inputs, dtypes=dtypes, accepts=accepts, domain=domain, **rules)
