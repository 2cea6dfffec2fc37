"""Reductions, scans and softmax."""

import torch

from dtconform.opdb.families.reductions import WITH_DTYPE, Dims, along_dim, reduction
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.typing_rules import (
    ANY,
    FLOATING,
    INDICES,
    INEXACT,
    INT_TO_FLOAT,
    PROMOTE,
    REAL,
    REAL_NUMERIC,
    SCAN,
    TO_REAL,
    TRUTH,
    WIDEN_INTEGERS,
    WITH_INDICES,
)

SELECTION, SUMMING, MULTIPLYING = Accuracy.SELECTION, Accuracy.SUMMING, Accuracy.MULTIPLYING
_CORRECTION = {"correction": (LEFT_OUT, 0, 2)}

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
)
