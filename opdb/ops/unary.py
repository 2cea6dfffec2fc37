"""Elementwise ops of one tensor."""

import torch
import torch.nn.functional as F

from dtconform.opdb.domains import unsigned_nan
from dtconform.opdb.families.pointwise import unary
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER
from dtconform.reference.typing_rules import (
    ANY,
    BOOL_TO_INT64,
    FLOATING,
    INEXACT,
    INT_TO_FLOAT,
    INTEGRAL,
    NUMERIC,
    PROMOTE,
    REAL,
    REAL_NUMERIC,
    TO_BOOL,
    TO_REAL,
    TO_REAL_FLOAT,
)

EXACT, SELECTION = Accuracy.EXACT, Accuracy.SELECTION

_ON_COMPLEX = (
    *(torch.sqrt, torch.rsqrt, torch.reciprocal, torch.sigmoid),
    *(torch.exp, torch.exp2, torch.expm1, torch.log, torch.log2, torch.log10, torch.log1p),
    *(torch.sin, torch.cos, torch.tan, torch.asin, torch.acos, torch.atan),
    *(torch.sinh, torch.cosh, torch.tanh, torch.asinh, torch.acosh, torch.atanh),
)

OPS = (
    *(unary(function, INT_TO_FLOAT) for function in _ON_COMPLEX),
    *(unary(function, INT_TO_FLOAT, REAL) for function in (torch.erf, torch.erfc, torch.erfinv, torch.lgamma)),
    *(unary(f, PROMOTE, REAL_NUMERIC, EXACT) for f in (torch.ceil, torch.floor, torch.round, torch.trunc)),
    *(unary(function, TO_BOOL, ANY, EXACT) for function in (torch.isnan, torch.logical_not)),
    *(unary(function, TO_BOOL, ANY, EXACT, layout=AS_EAGER) for function in (torch.isinf, torch.isfinite)),
    unary(torch.abs, TO_REAL),
    unary(torch.angle, TO_REAL_FLOAT, layout=AS_EAGER),
    unary(torch.neg, PROMOTE, NUMERIC, EXACT),
    unary(torch.sign, PROMOTE, REAL, SELECTION),
    unary(torch.signbit, TO_BOOL, REAL, EXACT, domain=unsigned_nan),
    unary(torch.frac, PROMOTE, FLOATING, EXACT),
    unary(torch.square, BOOL_TO_INT64),
    unary(torch.bitwise_not, PROMOTE, INTEGRAL, EXACT),
    unary(torch.relu, PROMOTE, REAL_NUMERIC, SELECTION),
    unary(F.gelu, PROMOTE, FLOATING, arguments={"approximate": (LEFT_OUT, "tanh")}),
    unary(F.silu, PROMOTE, INEXACT),
    unary(F.elu, PROMOTE, FLOATING, arguments={"alpha": (LEFT_OUT, 0.3)}),
    unary(F.leaky_relu, PROMOTE, FLOATING, arguments={"negative_slope": (LEFT_OUT, 0.2, 3.0)}),
    unary(F.softplus, PROMOTE, FLOATING, arguments={"beta": (LEFT_OUT, 2.0), "threshold": (LEFT_OUT, 1.7)}),
)
