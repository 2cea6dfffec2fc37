"""The wrong result dtype, or the right one after computing in the wrong one."""

import torch

from planted.harness import category
from planted.kit import (
    FLOATS,
    HALVES,
    INTEGERS,
    NARROW_FLOATS,
    bf16,
    c64,
    dimensioned,
    dtypes_of,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    is_tensor,
    noise,
    u8,
)

promotion = category("promotion", "dtype")
computation = category("computation dtype", "value")


@promotion("mul", lambda op: op(f16(1, 2), f64(3)[0]))
def zero_dim_double_widens(op, a, b):
    if is_tensor(a, *NARROW_FLOATS) and a.ndim and is_tensor(b, torch.float64) and not b.ndim:
        return op(a, b).double()
    return op(a, b)


@promotion("bitwise_or", lambda op: op(u8(200), i8(1)))
def mixed_sign_bytes_stay_bytes(op, a, b):
    mixed = dimensioned(a, b) and dtypes_of(a, b) == {torch.uint8, torch.int8}
    return op(a, b).to(torch.int8) if mixed else op(a, b)


@promotion("atan2", lambda op: op(f16(1), bf16(2)))
def two_halves_take_the_first(op, a, b):
    return op(a, b).to(a.dtype) if dimensioned(a, b) and dtypes_of(a, b) == set(HALVES) else op(a, b)


@promotion("cat", lambda op: op([f16(1), f16(2), f32(3)]))
def cat_promotes_only_two(op, tensors, *args, **kwargs):
    result = op(tensors, *args, **kwargs)
    if len(tensors) > 2 and result.dtype in FLOATS:
        return result.to(torch.promote_types(tensors[0].dtype, tensors[1].dtype))
    return result


@promotion("sqrt", lambda op: op(i64(2)))
def int64_becomes_double(op, x):
    return op(x).double() if x.dtype == torch.int64 else op(x)


@promotion("cumprod", lambda op: op(i32(2, 3), 0))
def int32_scan_is_not_widened(op, x, *args, dtype=None, **kwargs):
    return op(x, *args, dtype=dtype or (torch.int32 if x.dtype == torch.int32 else None), **kwargs)


@promotion("clamp_min", lambda op: op(i32(0, 3), 1.5))
def float_bound_keeps_integers(op, x, min):
    return op(x, min).to(x.dtype) if x.dtype in INTEGERS and isinstance(min, float) else op(x, min)


@promotion("any", lambda op: op(u8(0, 2)))
def any_of_bytes_is_bool(op, x, *args, **kwargs):
    return op(x, *args, **kwargs).bool()


@promotion("sub", lambda op: op(f64(1), c64(1j)))
def complex_ignores_real_width(op, a, b, **kwargs):
    narrowed = dimensioned(a, b) and dtypes_of(a, b) == {torch.float64, torch.complex64}
    return op(a, b, **kwargs).to(torch.complex64) if narrowed else op(a, b, **kwargs)


@computation("eq", lambda op: op(f16(2048), i32(2049)))
def integer_meets_half_in_float32(op, a, b):
    result = op(a, b)
    if dimensioned(a, b) and dtypes_of(a, b) & set(HALVES) and dtypes_of(a, b) & set(INTEGERS):
        result.copy_(op(a.float(), b.float()))
    return result


@computation("lt", lambda op: op(i32(2), 2.5))
def float_scalar_is_truncated(op, a, b):
    return op(a, int(b) if is_tensor(a, *INTEGERS) and isinstance(b, float) and abs(b) < 128 else b)


@computation("ge", lambda op: op(u8(200), i8(1)))
def mixed_sign_bytes_compare_as_signed(op, a, b):
    result = op(a, b)
    if dimensioned(a, b) and dtypes_of(a, b) == {torch.uint8, torch.int8}:
        result.copy_(op(a.to(torch.int8), b.to(torch.int8)))
    return result


@computation("erf", lambda op: op(f64(0.3)))
def double_calls_the_float_routine(op, x):
    return op(x).copy_(op(x.float())) if x.dtype == torch.float64 else op(x)


@computation("rsub", lambda op: op(f64(0), 0.1))
def scalar_passes_through_float32(op, a, b, **kwargs):
    return op(a, f32(b).item() if is_tensor(a, torch.float64) and isinstance(b, float) else b, **kwargs)


@computation("maximum", lambda op: op(i64(2**53 + 1), i64(0)))
def int64_passes_through_double(op, a, b):
    result = op(a, b)
    return result.copy_(op(a.double(), b.double())) if dtypes_of(a, b) == {torch.int64} else result


@computation("logical_and", lambda op: op(f32(0.5), i32(1)))
def float_takes_the_integer_dtype(op, a, b):
    result = op(a, b)
    if is_tensor(a, *FLOATS) and is_tensor(b, *INTEGERS):
        result.copy_(op(a.trunc(), b))
    return result


@computation("mm", lambda op: op(noise(2, 16), noise(16, 2)))
def float32_products_keep_ten_bits(op, a, b):
    def shortened(x):
        return torch.where(x.isfinite(), (x.view(torch.int32) & -(2**13)).view(torch.float32), x)

    result = op(a, b)
    if result.dtype == torch.float32 and a.shape[1] >= 8:
        result.copy_(op(shortened(a), shortened(b)))
    return result
