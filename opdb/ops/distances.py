"""Distances and similarities between rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from dtconform.opdb.entry import Op
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import (
    CONTIGUOUS,
)
from dtconform.reference.typing_rules import (
    FLOATING,
    NO_BOOL_OPERAND,
    PROMOTE,
    SAME_DTYPE,
    TO_REAL_FLOAT,
    Accepts,
    DtypeRule,
)

_P = {"p": (LEFT_OUT, 1.0, 3.0, math.inf)}
_USUAL = ((5, 37), (7, 3))
_EDGES = (
    (1, 1),
    (2, 2),
    (1, 37),
    (19, 1),
    (3, 64),
    (2, 1031),
    (0, 3),
    (3, 7),
    (4, 16),
    (2, 33),
    (9, 2),
    (3, 63),
    (6, 8),
)


def _distance(
    function: Callable[..., Any],
    form: str,
    dtypes: DtypeRule,
    accepts: Accepts,
    *more: Geometry,
    **arguments: Sequence[Any],
) -> Op:
    usual, edges = (tuple(geometry(shape, shape) for shape in shapes) for shapes in (_USUAL, _EDGES))
    inputs = Inputs(
        forms=(form,),
        usual=usual,
        edges=edges + more,
        arguments=arguments,
        terms=lambda shapes, given: shapes[0][given.get("dim", -1)],
    )
    return Op(
        function=function,
        inputs=inputs,
        accepts=accepts,
        dtypes=dtypes,
        layout=CONTIGUOUS,
        accuracy=Accuracy.SQUARING,
        recipes=(*ORDINARY, "large", "large mean", "one zero"),
    )


OPS = (
    # Beyond 25 rows, cdist turns to a matrix product.
    _distance(
        torch.cdist,
        "TT",
        PROMOTE,
        FLOATING & SAME_DTYPE,
        geometry((2, 1, 3, 7), (4, 5, 7)),
        geometry((27, 5), (3, 5)),
        **_P,
    ),
    _distance(F.pdist, "T", PROMOTE, FLOATING, geometry((19, 4)), geometry((37, 3)), geometry((4, 0)), **_P),
    _distance(
        F.pairwise_distance,
        "TT",
        TO_REAL_FLOAT,
        NO_BOOL_OPERAND,
        geometry((37,), (37,)),
        geometry((2, 3, 19), (19,)),
        eps=(LEFT_OUT, 0.1),
        keepdim=(LEFT_OUT, True),
        **_P,
    ),
    _distance(
        F.cosine_similarity,
        "TT",
        PROMOTE,
        FLOATING,
        geometry((37,), (37,), dim=0),
        geometry((3, 1, 19), (4, 19), dim=-1),
        geometry((2, 7, 3), (2, 7, 3), dim=1),
        eps=(LEFT_OUT, 0.5),
    ),
)
