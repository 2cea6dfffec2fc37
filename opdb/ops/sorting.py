"""Sorting, order statistics and searching."""

import torch

from dtconform.opdb.families.movement import IMAGE, TO_INT64, any_shape, moved
from dtconform.opdb.families.reductions import Dims, reduction
from dtconform.opdb.families.sorting import one_mode, quarters, ranking, search
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import ORDINARY, RECIPES
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER, CONTIGUOUS, COPY
from dtconform.reference.typing_rules import (
    FLOATING,
    NO_BOOL_OPERAND,
    PROMOTE,
    REAL,
    REAL_NUMERIC,
    TO_BOOL,
    WITH_INDICES,
    operand_in,
)

EXACT, SELECTION = Accuracy.EXACT, Accuracy.SELECTION

_ORDER = {"descending": (LEFT_OUT, True), "stable": (LEFT_OUT, True)}
# Each q is exact in binary, so that no rounding decides between two ranks.
_QUANTILES = {"q": (0.25, 0.5, 1.0), "interpolation": (LEFT_OUT, "lower", "higher", "midpoint", "nearest")}
_WIDE_FLOAT = operand_in(0, "input", dt.FLOAT32, dt.FLOAT64)

OPS = (
    reduction(torch.sort, WITH_INDICES, REAL, SELECTION, dims=Dims.ONE, arguments=_ORDER, layout=COPY),
    # Always stable, so that one entry holds tied indices to their order.
    reduction(
        torch.argsort, TO_INT64, REAL, EXACT, dims=Dims.ONE, arguments={**_ORDER, "stable": (True,)}, layout=COPY
    ),
    any_shape(torch.msort, accepts=REAL, accuracy=SELECTION, layout=COPY),
    ranking(torch.topk, arguments={"largest": (LEFT_OUT, False)}),
    ranking(torch.kthvalue, arguments={"keepdim": (LEFT_OUT, True)}),
    # Along an expanded dimension eager returns stray memory, which no two calls agree on.
    *(
        reduction(f, WITH_INDICES, REAL_NUMERIC, SELECTION, dims=Dims.REQUIRED, empty=False, expandable=False)
        for f in (torch.median, torch.nanmedian)
    ),
    reduction(torch.median, PROMOTE, REAL_NUMERIC, SELECTION, dims=Dims.ALL, empty=False, name="median.default"),
    reduction(torch.mode, WITH_INDICES, REAL, SELECTION, dims=Dims.REQUIRED, empty=False, domain=one_mode),
    *(
        reduction(
            f,
            PROMOTE,
            _WIDE_FLOAT,
            dims=Dims.OPTIONAL,
            arguments=_QUANTILES,
            empty=False,
            layout=AS_EAGER,
            recipes=(*ORDINARY, "one NaN"),
        )
        for f in (torch.quantile, torch.nanquantile)
    ),
    search(torch.searchsorted, g((19,), (37,)), g((37,), (3, 19)), g((3, 19), (3, 37)), ordered=0, forms=("TT",)),
    search(torch.bucketize, g((37,), (19,)), g((3, 37), (7,)), g(IMAGE, (37,)), ordered=1, forms=("TT", "ZT", "ST")),
    moved(
        torch.isin,
        g((37,), (5,)),
        g((3, 37), (67,)),
        g(IMAGE, (6,)),
        edges=(g((1,), (1,)), g((0,), (3,)), g((37,), (0,))),
        forms=("TT", "TZ", "TS", "ST"),
        arguments={"invert": (LEFT_OUT, True)},
        dtypes=TO_BOOL,
        accepts=NO_BOOL_OPERAND & REAL,
        layout=CONTIGUOUS,
        recipes=tuple(RECIPES),
    ),
    any_shape(
        torch.histc,
        arguments={"bins": (8, 1, 32), "min": (-4,), "max": (4, 12)},
        accepts=FLOATING,
        domain=quarters,
        recipes=ORDINARY,
    ),
)
