"""Reductions, scans and softmax."""

import torch

from dtconform.opdb.domains import Drawn
from dtconform.opdb.families.movement import IMAGE, TO_INT64, moved
from dtconform.opdb.families.pointwise import MODERATE
from dtconform.opdb.families.reductions import WITH_DTYPE, Dims, along_dim, reduced_length, reduction
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import ORDINARY, RECIPES
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.typing_rules import (
    ANY,
    EACH,
    FLOATING,
    INDICES,
    INEXACT,
    INT_TO_FLOAT,
    NO_BOOL_OPERAND,
    PROMOTE,
    REAL,
    REAL_NUMERIC,
    SCAN,
    TO_BOOL,
    TO_REAL,
    TRUTH,
    WIDEN_INTEGERS,
    WITH_INDICES,
    Accepts,
    DtypeRule,
)

SELECTION, SUMMING, MULTIPLYING = Accuracy.SELECTION, Accuracy.SUMMING, Accuracy.MULTIPLYING
_CORRECTION = {"correction": (LEFT_OUT, 0, 2)}
_WITH_MEAN = DtypeRule(
    "complex to real, with the mean", returns=lambda computed, call: (computed.real, computed), several=True
)
_REAL_INPUT = Accepts("an input that is not complex", lambda call, _: REAL.holds(call, call.given[0].dtype))
_FLOAT_INPUT = Accepts("a float input", lambda call, _: FLOATING.holds(call, call.given[0].dtype))
_STEPS = (g((67,)), g((3, 37)), g((37, 19), dim=0), g(IMAGE, dim=1))
_FEW_STEPS = (g((1,)), g((2,)), g((37, 1)), g((0, 3)), g((1031,)))


def _alike_but_last(drawn: Drawn) -> None:
    """Independent operands would almost never be equal."""
    first, second = drawn.operands
    if first.dtype == second.dtype and first.shape == second.shape:
        second.flat[:-1] = first.flat[:-1]


OPS = (
    reduction(torch.sum, WIDEN_INTEGERS, ANY, SUMMING, forms=WITH_DTYPE),
    reduction(torch.prod, WIDEN_INTEGERS, ANY, MULTIPLYING, forms=WITH_DTYPE, dims=Dims.REQUIRED | Dims.ALL),
    reduction(torch.mean, PROMOTE, INEXACT, forms=WITH_DTYPE),
    reduction(torch.logsumexp, INT_TO_FLOAT, dims=Dims.REQUIRED | Dims.SEVERAL),
    reduction(torch.var, TO_REAL, INEXACT, Accuracy.SQUARING, arguments=_CORRECTION, overloads=("dim",)),
    reduction(torch.std, TO_REAL, INEXACT, Accuracy.SQUARING, arguments=_CORRECTION),
    *(reduction(function, PROMOTE, REAL, SELECTION) for function in (torch.amax, torch.amin)),
    *(reduction(f, WITH_INDICES, REAL, SELECTION, dims=Dims.REQUIRED) for f in (torch.max, torch.min)),
    *(reduction(f, INDICES, REAL_NUMERIC, SELECTION, dims=Dims.OPTIONAL) for f in (torch.argmax, torch.argmin)),
    *(reduction(function, TRUTH, ANY, Accuracy.EXACT) for function in (torch.any, torch.all)),
    along_dim(torch.cumsum, SCAN, ANY, SUMMING),
    along_dim(torch.cumprod, SCAN, ANY, MULTIPLYING),
    *(along_dim(function, PROMOTE, FLOATING) for function in (torch.softmax, torch.log_softmax)),
    reduction(torch.nansum, WIDEN_INTEGERS, _REAL_INPUT & REAL, SUMMING, forms=WITH_DTYPE),
    reduction(torch.nanmean, PROMOTE, INEXACT & _FLOAT_INPUT, forms=WITH_DTYPE),
    reduction(torch.count_nonzero, TO_INT64, ANY, Accuracy.EXACT, dims=Dims.ONE | Dims.ALL),
    reduction(torch.aminmax, EACH, REAL, SELECTION, dims=Dims.OPTIONAL, empty=False),
    *(
        reduction(f, PROMOTE, REAL, SELECTION, dims=Dims.ALL, name=f"{f.__name__}.default")
        for f in (torch.max, torch.min)
    ),
    *(
        reduction(f, _WITH_MEAN, INEXACT, Accuracy.SQUARING, arguments=_CORRECTION)
        for f in (torch.var_mean, torch.std_mean)
    ),
    # Which of several equal values their indices point at is free.
    *(
        reduction(f, PROMOTE, REAL, SELECTION, dims=Dims.ONE, around="{call}.values")
        for f in (torch.cummax, torch.cummin)
    ),
    reduction(torch.logcumsumexp, PROMOTE, INEXACT, dims=Dims.ONE),
    moved(
        torch.diff,
        g((67,), (2,), (1,)),
        g((3, 37), (3, 1), (3, 2)),
        g((37, 19), (1, 19), (2, 19), dim=0),
        g(IMAGE, IMAGE, IMAGE, dim=1),
        edges=(g((1,), (1,), (1,)), g((2,), (0,), (0,)), g((3, 37), (3, 1), (3, 2), n=2)),
        forms=("TTT", "T--", "TT-", "T-T"),
        passing="{0}, prepend={1}, append={2}",
        accuracy=Accuracy.SMOOTH,
        recipes=MODERATE,
    ),
    moved(
        torch.trace,
        g((19, 19)),
        g((37, 5)),
        edges=(g((1, 1)), g((1, 37)), g((3, 0))),
        dtypes=WIDEN_INTEGERS,
        accuracy=SUMMING,
        terms=lambda shapes, arguments: min(shapes[0]),
        recipes=tuple(RECIPES),
    ),
    *(
        moved(
            function,
            *_STEPS,
            edges=_FEW_STEPS,
            arguments={"dx": (LEFT_OUT, 0.3)},
            dtypes=INT_TO_FLOAT,
            accepts=NO_BOOL_OPERAND,
            accuracy=Accuracy.ACCUMULATING,
            terms=lambda shapes, arguments: reduced_length(shapes, {"dim": -1, **arguments}),
            recipes=ORDINARY,
        )
        for function in (torch.trapezoid, torch.cumulative_trapezoid)
    ),
    moved(
        torch.equal,
        g((37,), (37,)),
        g((3, 37), (3, 37)),
        g(IMAGE, IMAGE),
        edges=(g((1,), (1,)), g((), ()), g((0,), (0,)), g((37,), (1, 37))),
        forms=("TT",),
        around="{0}.new_full((), {call}, dtype=torch.bool)",
        dtypes=TO_BOOL,
        domain=_alike_but_last,
        recipes=tuple(RECIPES),
    ),
)
