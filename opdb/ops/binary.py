"""Elementwise ops of two operands, comparisons included."""

import torch

from dtconform.opdb.domains import integer_division, shift_count, unsigned_nan
from dtconform.opdb.families.pointwise import SCALAR_EITHER, SCALAR_SECOND, TENSORS, binary, comparison
from dtconform.opdb.inputs import LEFT_OUT, SCALARS
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import Category
from dtconform.reference.layouts import AS_EAGER
from dtconform.reference.typing_rules import (
    ANY,
    DIVIDE,
    FLOATING,
    INEXACT,
    INT_TO_FLOAT,
    INTEGER,
    INTEGRAL,
    NO_BOOL_OPERAND,
    PROMOTE,
    REAL,
    REAL_NUMERIC,
    Accepts,
)

EXACT, SELECTION = Accuracy.EXACT, Accuracy.SELECTION

_ALPHA = {"alpha": (LEFT_OUT, 2, -3, 0.3)}
_ALPHA_FITS = Accepts(
    "a float alpha needs an inexact result",
    lambda call, computed: computed.inexact or not isinstance(call.arguments.get("alpha"), float),
)
_ROUNDING = {"rounding_mode": (LEFT_OUT, "trunc", "floor")}
_ROUNDABLE = Accepts(
    "rounding needs integers or floats",
    lambda call, computed: "rounding_mode" not in call.arguments or REAL_NUMERIC.holds(call, computed),
)
_SHIFTS = {**SCALARS, Category.INTEGER: (2, 3, 0, 1, 7)}
_BITWISE = (torch.bitwise_and, torch.bitwise_or, torch.bitwise_xor)

OPS = (
    binary(torch.add, PROMOTE, _ALPHA_FITS, forms=SCALAR_EITHER, arguments=_ALPHA, overloads=("Scalar",)),
    binary(
        torch.sub, PROMOTE, NO_BOOL_OPERAND & _ALPHA_FITS, forms=SCALAR_EITHER, arguments=_ALPHA, overloads=("Scalar",)
    ),
    binary(torch.rsub, PROMOTE, NO_BOOL_OPERAND & _ALPHA_FITS, forms=SCALAR_SECOND, arguments=_ALPHA, layout=AS_EAGER),
    binary(torch.mul, PROMOTE, forms=SCALAR_EITHER, overloads=("Scalar",)),
    binary(
        torch.div,
        DIVIDE,
        _ROUNDABLE,
        forms=SCALAR_EITHER,
        arguments=_ROUNDING,
        domain=integer_division,
        exact_with="rounding_mode",
        overloads=("Scalar", "Scalar_mode"),
    ),
    binary(torch.floor_divide, PROMOTE, REAL_NUMERIC, EXACT, forms=SCALAR_SECOND, domain=integer_division),
    binary(torch.fmod, PROMOTE, REAL_NUMERIC, EXACT, forms=SCALAR_SECOND, domain=integer_division),
    binary(torch.remainder, PROMOTE, REAL_NUMERIC, EXACT, forms=SCALAR_EITHER, domain=integer_division),
    binary(torch.pow, PROMOTE, forms=SCALAR_EITHER, layout=AS_EAGER),
    binary(torch.atan2, INT_TO_FLOAT, REAL),
    binary(torch.hypot, PROMOTE, FLOATING),
    binary(torch.logaddexp, PROMOTE, INEXACT),
    binary(torch.xlogy, INT_TO_FLOAT, REAL, forms=SCALAR_EITHER),
    binary(torch.copysign, INT_TO_FLOAT, REAL, EXACT, forms=SCALAR_SECOND, domain=unsigned_nan),
    *(binary(f, PROMOTE, REAL, SELECTION) for f in (torch.maximum, torch.minimum, torch.fmax, torch.fmin)),
    *(binary(function, PROMOTE, INTEGRAL, EXACT, forms=SCALAR_EITHER) for function in _BITWISE),
    *(
        binary(function, PROMOTE, INTEGER, EXACT, forms=SCALAR_SECOND, scalars=_SHIFTS, domain=shift_count)
        for function in (torch.bitwise_left_shift, torch.bitwise_right_shift)
    ),
    *(comparison(function, ANY) for function in (torch.eq, torch.ne)),
    *(comparison(function, REAL) for function in (torch.lt, torch.le, torch.gt, torch.ge)),
    *(comparison(function, ANY, TENSORS) for function in (torch.logical_and, torch.logical_or, torch.logical_xor)),
)
