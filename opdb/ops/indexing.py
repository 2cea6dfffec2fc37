"""Indexing, scatter and gather."""

import math

import torch
import torch.nn.functional as F

from dtconform.opdb.domains import indices, together
from dtconform.opdb.families.indexing import (
    INDEX,
    INT64_INDEX,
    combining,
    elements,
    indexed,
    put_indices,
    slices,
    writing,
)
from dtconform.opdb.families.movement import IMAGE, moved
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import RECIPES
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import CONTIGUOUS
from dtconform.reference.typing_rules import FIRST, REAL, SAME_DTYPE, Accepts, operand_in

SUMMING, MULTIPLYING = Accuracy.SUMMING, Accuracy.MULTIPLYING

_REDUCTIONS = ("prod", "mean", "amax", "amin")
_SELF = {"include_self": (LEFT_OUT, False)}
_REDUCIBLE = Accepts(
    "no complex extremum or bool mean",
    lambda call, computed: (
        computed is not dt.BOOL
        if call.arguments["reduce"] == "mean"
        else call.arguments["reduce"] in ("sum", "prod") or REAL.holds(call, computed)
    ),
)
_FILL_FITS = Accepts(
    "a complex value needs a complex tensor",
    lambda call, computed: not REAL.holds(call, computed) or REAL.holds(call, call.given[-1].dtype),
)
_INDEX_OR_MASK = operand_in(1, "first indices", dt.INT64, dt.INT32, dt.BOOL, dt.UINT8)
_IN_TWO_DIMS = together(indices(1, negative=True), indices(2, lambda shapes, arguments: shapes[0][1], negative=True))
_IN_FLAT = indices(1, lambda shapes, arguments: math.prod(shapes[0]), negative=True)
_CLASSES = indices(0, lambda shapes, arguments: arguments.get("num_classes", 7))

OPS = (
    indexed(torch.gather, elements, layout=CONTIGUOUS),
    indexed(torch.index_select, slices, layout=CONTIGUOUS),
    indexed(torch.take_along_dim, elements, INT64_INDEX, passing="", layout=CONTIGUOUS),
    writing(torch.scatter, elements, forms=("TIT", "TIS"), distinct=True),
    writing(torch.index_copy, slices, INT64_INDEX, distinct=True),
    indexed(torch.index_fill, slices, INT64_INDEX & _FILL_FITS, forms=("TIS", "TIZ"), passing="{0}, {dim}, {1}, {2}"),
    combining(torch.scatter_add, elements, SUMMING),
    combining(torch.index_add, slices, SUMMING, arguments={"alpha": (LEFT_OUT, 2)}),
    combining(
        torch.scatter_reduce,
        elements,
        MULTIPLYING,
        accepts=INDEX & _REDUCIBLE,
        arguments={"reduce": ("sum", *_REDUCTIONS), **_SELF},
    ),
    combining(
        torch.index_reduce, slices, MULTIPLYING, accepts=INDEX & _REDUCIBLE, arguments={"reduce": _REDUCTIONS, **_SELF}
    ),
    moved(
        torch.take,
        g((67,), (37,)),
        g((3, 37), (2, 19)),
        g(IMAGE, (37,)),
        edges=(g((1,), (1,)), g((), (3,)), g((37,), ()), g((37,), (0,))),
        forms=("TI",),
        dtypes=FIRST,
        accepts=INT64_INDEX,
        domain=_IN_FLAT,
        layout=CONTIGUOUS,
    ),
    # The first indices have the shape of a mask, which the second never have.
    moved(
        torch.ops.aten.index,
        g((37, 5), (37,), (37,)),
        g((5, 7, 19), (5,), (3, 1)),
        g(IMAGE, (2,), (2,)),
        edges=(g((1, 2), (1,), (1,)), g((3, 37), (3,), (1,)), g((3, 2, 0), (3,), (3,))),
        forms=("TII", "TI-", "T-I", "TM-"),
        passing="{0}, [{1}, {2}]",
        dtypes=FIRST,
        domain=_IN_TWO_DIMS,
        accepts=_INDEX_OR_MASK & operand_in(2, "second indices", dt.INT64, dt.INT32),
    ),
    moved(
        torch.index_put,
        g((67,), (9,), (9,)),
        g((37, 19), (5,), (5, 19)),
        g((19, 37), (3,), (37,)),
        g((9, 5, 3, 7), (2,), IMAGE),
        edges=(
            g((2,), (1,), (1,)),
            g((67,), (37,), (37,)),
            g((37,), (0,), (0,)),
            g((5,), (37,), (37,), accumulate=True),
        ),
        forms=("TIT", "TIZ"),
        passing="{0}, [{1}], {2}",
        arguments={"accumulate": (LEFT_OUT, True)},
        expandable=False,
        dtypes=FIRST,
        accepts=SAME_DTYPE & INDEX,
        accuracy=SUMMING,
        terms=lambda shapes, arguments: shapes[1][0],
        domain=put_indices,
        rounds_each_step=True,
        recipes=tuple(RECIPES),
    ),
    moved(
        torch.masked_scatter,
        g((37,), (37,), (37,)),
        g((3, 37), (37,), (3, 37)),
        g(IMAGE, IMAGE, (2, 111)),
        edges=(g((1,), (1,), (1,)), g((), (), (2,)), g((37,), (3, 1), (111,)), g((0,), (0,), (3,))),
        forms=("TMT",),
        dtypes=FIRST,
        accepts=SAME_DTYPE & operand_in(1, "mask", dt.BOOL),
        layout=CONTIGUOUS,
    ),
    moved(
        torch.select_scatter,
        g((3, 37), (37,), dim=0, index=1),
        g((37, 3), (37,), dim=1, index=-1),
        g(IMAGE, (2, 3, 7), dim=1, index=2),
        edges=(g((1,), (), dim=0, index=0), g((3, 0), (0,), dim=0, index=1)),
        forms=("TT",),
        dtypes=FIRST,
    ),
    moved(
        torch.slice_scatter,
        g((67,), (37,), start=3, end=40),
        g((3, 37), (3, 18), dim=1, start=1, step=2),
        g(IMAGE, (2, 2, 3, 7), dim=1, start=-2),
        edges=(g((1,), (1,)), g((3, 37), (3, 37), dim=-1, end=99), g((37,), (0,), start=5, end=5)),
        forms=("TT",),
        dtypes=FIRST,
    ),
    moved(
        torch.diagonal_scatter,
        g((19, 19), (19,)),
        g((5, 37), (5,), offset=2),
        g(IMAGE, (2, 3, 4), offset=-1, dim1=1, dim2=3),
        edges=(g((1, 1), (1,)), g((3, 3), (0,), offset=3)),
        forms=("TT",),
        dtypes=FIRST,
    ),
    moved(
        F.one_hot,
        g((37,), num_classes=5),
        g((3, 7), num_classes=37),
        g((2, 3, 2, 5), num_classes=3),
        edges=(g((1,), num_classes=1), g((), num_classes=3), g((0,), num_classes=3), g((37,))),
        accepts=operand_in(0, "classes", dt.INT64),
        domain=_CLASSES,
        layout=CONTIGUOUS,
    ),
)
