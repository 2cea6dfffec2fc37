"""Elementwise ops of one tensor."""

import torch

from dtconform.opdb.domains import unsigned_nan
from dtconform.opdb.families.pointwise import MODERATE, finite, unary
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER
from dtconform.reference.typing_rules import (
    ANY,
    BOOL_TO_INT64,
    FLOATING,
    INT_TO_FLOAT,
    INTEGRAL,
    NUMERIC,
    PROMOTE,
    REAL,
    REAL_NUMERIC,
    TO_BOOL,
    TO_REAL,
    TO_REAL_FLOAT,
    DtypeRule,
)

EXACT, SELECTION = Accuracy.EXACT, Accuracy.SELECTION

_ON_COMPLEX = (
    *(torch.sqrt, torch.rsqrt, torch.reciprocal, torch.sigmoid),
    *(torch.exp, torch.exp2, torch.expm1, torch.log, torch.log2, torch.log10, torch.log1p),
    *(torch.sin, torch.cos, torch.tan, torch.asin, torch.acos, torch.atan),
    *(torch.sinh, torch.cosh, torch.tanh, torch.asinh, torch.acosh, torch.atanh),
)
_WITH_EXPONENT = DtypeRule(
    "promote, with int32 exponents", returns=lambda computed, call: (computed, dt.INT32), several=True
)
_REPLACEMENTS = {"nan": (LEFT_OUT, 0.1), "posinf": (LEFT_OUT, 300.0), "neginf": (LEFT_OUT, -7.0)}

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
    unary(torch.positive, PROMOTE, NUMERIC, EXACT, layout=AS_EAGER, is_view=True),
    unary(torch.conj_physical, PROMOTE, ANY, EXACT, layout=AS_EAGER),
    unary(torch.sgn, PROMOTE),
    unary(torch.sinc, INT_TO_FLOAT),
    *(unary(function, INT_TO_FLOAT, REAL) for function in (torch.deg2rad, torch.rad2deg)),
    unary(torch.logit, INT_TO_FLOAT, REAL, arguments={"eps": (LEFT_OUT, 0.125)}),
    *(unary(function, TO_BOOL, REAL, EXACT) for function in (torch.isposinf, torch.isneginf)),
    unary(torch.isreal, TO_BOOL, ANY, EXACT, layout=AS_EAGER),
    # The exponent of a NaN or an infinity is unspecified.
    unary(torch.frexp, _WITH_EXPONENT, FLOATING, EXACT, domain=finite),
    unary(torch.nan_to_num, PROMOTE, ANY, EXACT, arguments=_REPLACEMENTS, widens=False),
    unary(torch.round, PROMOTE, FLOATING, name="round.decimals", arguments={"decimals": (1, 3, -1)}, recipes=MODERATE),
)
