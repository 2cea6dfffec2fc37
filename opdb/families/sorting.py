"""Ops that order values, or look for them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dtconform.opdb.domains import Domain, Drawn
from dtconform.opdb.entry import Op
from dtconform.opdb.families.movement import IMAGE, moved
from dtconform.opdb.families.pointwise import finite
from dtconform.opdb.inputs import LEFT_OUT, Geometry, geometry
from dtconform.opdb.recipes import RECIPES
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import CONTIGUOUS
from dtconform.reference.typing_rules import REAL_NUMERIC, WITH_INDICES, DtypeRule

_POSITIONS = DtypeRule(
    "int64, or int32 on request",
    returns=lambda computed, call: (dt.INT32 if call.arguments.get("out_int32") else dt.INT64,),
)
_RANKS = (
    geometry((67,), k=5),
    geometry((5, 67), k=19, dim=-1),
    geometry((37, 19), k=2, dim=0),
    geometry(IMAGE, k=3, dim=1),
)
_EDGE_RANKS = (
    *(geometry((1,), k=1), geometry((), k=1), geometry((37,), k=1), geometry((37,), k=37)),
    *(geometry((37, 1), k=1, dim=1), geometry((0, 3), k=2, dim=1), geometry((1031,), k=7)),
)


def one_mode(drawn: Drawn) -> None:
    """Which of two equally frequent values is the mode is undefined, so the middle one gets a majority."""
    finite(drawn)
    values = np.moveaxis(np.atleast_1d(drawn.operands[0]), drawn.arguments["dim"], 0)
    values[::2] = values[-1:] = values[len(values) // 2].copy()


def quarters(drawn: Drawn) -> None:
    """Each value is on a bin's edge or clear of it, so that no rounding moves it to another bin."""
    drawn.operands[0][...] = np.round(drawn.operands[0] * 4) / 4


def _ascending(place: int) -> Domain:
    def apply(drawn: Drawn) -> None:
        values = drawn.operands[place]
        values[np.isnan(values)] = 0
        values.sort()

    return apply


def _ordering(function: Callable[..., Any], *usual: Geometry, **facts: Any) -> Op:
    return moved(function, *usual, accepts=REAL_NUMERIC, layout=CONTIGUOUS, recipes=tuple(RECIPES), **facts)


def ranking(function: Callable[..., Any], **facts: Any) -> Op:
    """An op that picks by a rank `k`."""
    return _ordering(function, *_RANKS, edges=_EDGE_RANKS, dtypes=WITH_INDICES, accuracy=Accuracy.SELECTION, **facts)


def search(function: Callable[..., Any], *usual: Geometry, ordered: int, **facts: Any) -> Op:
    """A binary search in the operand at the place `ordered`."""
    edges = tuple(geometry((a,), (b,)) for a, b in ((1, 1), (1, 37), (37, 1), (64, 64), (0, 3), (3, 0), (1031, 67)))
    arguments = {"right": (LEFT_OUT, True), "out_int32": (LEFT_OUT, True)}
    return _ordering(
        function,
        *usual,
        edges=edges,
        arguments=arguments,
        dtypes=_POSITIONS,
        domain=_ascending(ordered),
        resizable=True,
        **facts,
    )
