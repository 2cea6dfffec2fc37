"""Elementwise ops of two operands, comparisons included."""

import math

import torch

from dtconform.opdb.domains import Drawn, integer_division, shift_count, unsigned_nan
from dtconform.opdb.families.movement import PARTS, TO_COMPLEX
from dtconform.opdb.families.pointwise import (
    MODERATE,
    SCALAR_EITHER,
    SCALAR_SECOND,
    TENSORS,
    below,
    binary,
    comparison,
    pointwise,
)
from dtconform.opdb.inputs import LEFT_OUT, SCALARS
from dtconform.reference import dtypes as dt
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
    SAME_DTYPE,
    TO_BOOL,
    Accepts,
    DtypeRule,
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
_IN_DOUBLE = DtypeRule(
    "float64 or complex128", lambda rules, common, call: dt.WIDEST[max(common.category, Category.FLOAT)]
)
_CLOSENESS = {"rtol": (LEFT_OUT, 0.25), "atol": (LEFT_OUT, 1.0), "equal_nan": (LEFT_OUT, True)}


def _magnitude_fits(drawn: Drawn) -> None:
    """The smallest integer has no magnitude in its own type."""
    if drawn.computed in dt.INTEGERS:
        below(int(drawn.computed.max), 0, 1)(drawn)


def _product_fits(drawn: Drawn) -> None:
    if drawn.computed in dt.INTEGERS:
        below(math.isqrt(int(drawn.computed.max)), 0, 1)(drawn)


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
    *(binary(f, PROMOTE, REAL, SELECTION, name=f"{f.__name__}.other") for f in (torch.max, torch.min)),
    *(binary(function, PROMOTE, INTEGRAL, EXACT, forms=SCALAR_EITHER) for function in _BITWISE),
    *(
        binary(function, PROMOTE, INTEGER, EXACT, forms=SCALAR_SECOND, scalars=_SHIFTS, domain=shift_count)
        for function in (torch.bitwise_left_shift, torch.bitwise_right_shift)
    ),
    *(comparison(function, ANY) for function in (torch.eq, torch.ne)),
    *(comparison(function, REAL) for function in (torch.lt, torch.le, torch.gt, torch.ge)),
    *(comparison(function, ANY, TENSORS) for function in (torch.logical_and, torch.logical_or, torch.logical_xor)),
    binary(torch.logaddexp2, PROMOTE, INEXACT),
    binary(torch.float_power, _IN_DOUBLE, forms=SCALAR_EITHER, layout=AS_EAGER),
    # Where the power of two leaves float16's range, it matters whether it is formed on its own.
    binary(torch.ldexp, INT_TO_FLOAT, domain=below(15, 1), layout=AS_EAGER),
    pointwise(torch.nextafter, TENSORS, PROMOTE, FLOATING, EXACT, widens=False),
    binary(torch.heaviside, PROMOTE, SAME_DTYPE & REAL, SELECTION),
    binary(torch.gcd, PROMOTE, INTEGER, EXACT, domain=_magnitude_fits),
    binary(torch.lcm, PROMOTE, INTEGER, EXACT, domain=_product_fits),
    binary(torch.isclose, TO_BOOL, SAME_DTYPE, EXACT, arguments=_CLOSENESS, layout=AS_EAGER, recipes=MODERATE),
    binary(torch.complex, TO_COMPLEX, SAME_DTYPE & PARTS, EXACT),
    binary(torch.polar, TO_COMPLEX, SAME_DTYPE & PARTS),
)
