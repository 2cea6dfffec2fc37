"""What a cast does to values, on int64, float64 and complex128 arrays."""

import numpy as np

from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Array, round_to
from dtconform.reference.dtypes import Category, DType


def wrap(values: Array, dtype: DType) -> Array:
    """Two's complement overflow into an integer type."""
    return values.astype(dtype.numpy).astype(np.int64)


def fits(values: Array, dtype: DType) -> Array:
    """Where casting floats to an integer type is defined."""
    whole = np.trunc(values.real)
    # torch's way to uint64 leads through int64 on some paths.
    return (whole >= float(dtype.min)) & (whole < min(float(dtype.max + 1), 2.0**63))


@np.errstate(all="ignore")
def convert(values: Array, dtype: DType) -> Array:
    """The values after a correctly rounded cast."""
    if dtype is dt.BOOL:
        return (values != 0).astype(np.int64)
    if dtype.category is Category.INTEGER:
        return wrap(values.real.astype(np.int64), dtype)
    if values.dtype.kind in "iu" and dtype.real is dt.FLOAT32:
        values = values.astype(np.float32)  # going through float64 would round twice
    if dtype.category is Category.COMPLEX:
        return round_to(values.astype(np.complex128), dtype)
    return round_to(values.real.astype(np.float64), dtype)
