"""Domains: changes to generated values that keep an op's behaviour defined."""

from collections.abc import Callable

import numpy as np

from dtconform.reference.accuracy import Array
from dtconform.reference.casts import convert
from dtconform.reference.dtypes import Category, DType

Domain = Callable[[list[Array | None], DType, bool], None]
"""Edits the operands' flat values in place. It gets None for a scalar, the computation dtype, and
whether the draw is the one that is meant to hold a zero."""


def integer_division(operands: list[Array | None], computed: DType, keep_zero: bool) -> None:
    """Eager rejects a whole draw for one zero divisor, and `min / -1` overflows."""
    if computed.category is not Category.INTEGER:
        return
    dividend, divisor = operands
    if divisor is not None and not keep_zero:
        divisor[convert(divisor, computed) == 0] = 1
    if dividend is not None and computed.signed:
        dividend[convert(dividend, computed) == computed.min] += 1


def shift_count(operands: list[Array | None], computed: DType, keep_zero: bool) -> None:
    """Shifts by a negative count, or by the width or more, are undefined."""
    count = operands[1]
    if count is not None and computed.category is Category.INTEGER:
        np.mod(count, computed.bits, out=count)


def unsigned_nan(operands: list[Array | None], computed: DType, keep_zero: bool) -> None:
    """For ops that read the last operand's sign: a NaN's is undefined, and casts change it."""
    signs = operands[-1]
    if signs is not None and signs.dtype.kind == "f":
        signs[np.isnan(signs)] = -0.0
