"""Dropped arguments, wrong shapes, and a wrong idea of which calls are valid."""

from math import nan

import torch

from planted.harness import PlantedError, category
from planted.kit import (
    FLOATS,
    HALVES,
    INTEGERS,
    bf16,
    bools,
    c64,
    dimensioned,
    dtypes_of,
    f16,
    f32,
    i8,
    i32,
    is_tensor,
    ramp,
)

dropped = category("dropped arguments", "value")
shapes = category("wrong shapes", "shape")
accepting = category("accepts invalid calls", "accepts-invalid")
raising = category("raises on valid calls", "error")


@dropped("add", lambda op: op(f32(1), f32(2)[0], alpha=3))
def alpha_is_lost_on_a_zero_dim_operand(op, a, b, **kwargs):
    result = op(a, b, **kwargs)
    return result.copy_(op(a, b)) if dimensioned(a) and is_tensor(b) and not b.ndim else result


@dropped("gelu", lambda op: op(f32(-2), approximate="tanh"))
def gelu_is_never_approximate(op, x, approximate="none"):
    return op(x)


@dropped("leaky_relu", lambda op: op(bf16(-1), 0.2))
def bfloat16_slope_is_the_default(op, x, *args, **kwargs):
    return op(x) if x.dtype == torch.bfloat16 else op(x, *args, **kwargs)


@dropped("std", lambda op: op(ramp(4), correction=2))
def correction_is_taken_for_a_flag(op, x, *args, **kwargs):
    if kwargs.get("correction"):
        kwargs["correction"] = 1
    return op(x, *args, **kwargs)


@dropped("addmm", lambda op: op(f32([nan]), f32([1]), f32([1]), beta=0))
def zero_beta_still_reads_the_bias(op, bias, *args, **kwargs):
    result = op(bias, *args, **kwargs)
    if kwargs.get("beta") == 0 and result.dtype in FLOATS:
        result.masked_fill_(~bias.isfinite(), nan)
    return result


@dropped("cumsum", lambda op: op(f32(0.5, 0.5), 0, dtype=torch.int32))
def dtype_is_applied_after_the_scan(op, x, dim, dtype=None):
    result = op(x, dim, dtype=dtype)
    return result.copy_(op(x, dim)) if x.dtype in FLOATS and dtype in INTEGERS else result


@dropped("softmax", lambda op: op(f16(1, 2), 0, dtype=torch.float32), "dtype")
def softmax_returns_to_half(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.to(x.dtype) if x.dtype in HALVES else result


@dropped("div", lambda op: op(f32(7), 2.0, rounding_mode="floor"))
def scalar_division_loses_its_rounding(op, a, b, **kwargs):
    result = op(a, b, **kwargs)
    return op(a, b) if is_tensor(a, *FLOATS) and isinstance(b, float) else result


@dropped("conv1d", lambda op: op(ramp(1, 2, 3), ramp(2, 1, 2), ramp(2), groups=2))
def grouped_convolution_loses_its_bias(op, x, weight, bias=None, *args, **kwargs):
    result = op(x, weight, bias, *args, **kwargs)
    return result.copy_(op(x, weight, None, *args, **kwargs)) if weight.shape[1] != x.shape[-2] else result


@shapes("argmin", lambda op: op(ramp(2, 3), keepdim=True))
def keepdim_needs_a_dim(op, x, dim=None, keepdim=False):
    return op(x, dim, keepdim and dim is not None)


@shapes("squeeze", lambda op: op(ramp(1, 2, 1), 0))
def dim_zero_is_taken_for_none(op, x, *args, **kwargs):
    return op(x) if (args or tuple(kwargs.values())) == (0,) else op(x, *args, **kwargs)


@shapes("flatten", lambda op: op(f32(1)[0]))
def zero_dim_stays_zero_dim(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result if x.ndim else result.squeeze()


@shapes("matmul", lambda op: op(ramp(3), ramp(2, 3, 4)))
def vector_keeps_its_added_row(op, a, b):
    return op(a[None] if a.ndim == 1 and b.ndim > 2 else a, b)


@shapes("gt", lambda op: op(f32(1, 2), f32([0])))
def one_element_is_taken_for_a_scalar(op, a, b):
    result = op(a, b)
    return result.reshape(a.shape) if is_tensor(a) and is_tensor(b) and b.numel() == 1 else result


@shapes("conv_transpose2d", lambda op: op(ramp(1, 1, 2, 2), ramp(1, 1, 2, 2), stride=2, output_padding=1))
def output_padding_is_left_out(op, *args, **kwargs):
    op(*args, **kwargs)
    return op(*args, **{name: value for name, value in kwargs.items() if name != "output_padding"})


@accepting("neg", lambda op: op(bools(True)))
def bool_is_negated(op, x):
    return ~x if x.dtype == torch.bool else op(x)


@accepting("bitwise_and", lambda op: op(i32(3), 1.0))
def float_scalar_is_made_a_mask(op, a, b):
    return op(a, int(b) if isinstance(b, float) and abs(b) < 128 else b)


@accepting("mm", lambda op: op(f16([1]), f32([1])))
def half_is_widened_to_match(op, a, b):
    return op(a.float(), b) if a.dtype in HALVES and b.dtype == torch.float32 else op(a, b)


@accepting("add", lambda op: op(i32(1), i32(2), alpha=0.5))
def float_alpha_is_truncated(op, a, b, alpha=1):
    integral = torch.result_type(a, b) in INTEGERS and isinstance(alpha, float)
    return op(a, b, alpha=int(alpha) if integral else alpha)


@accepting("remainder", lambda op: op(i32(1), i32(0)))
def zero_divisor_gives_zero(op, a, b):
    integral = is_tensor(b, *INTEGERS) and torch.result_type(a, b) in INTEGERS
    return op(a, b.masked_fill(b == 0, 1)) if integral and not b.all() else op(a, b)


@accepting("ceil", lambda op: op(c64(0.5j)))
def complex_is_rounded_by_parts(op, x):
    return torch.complex(op(x.real), op(x.imag)) if x.is_complex() else op(x)


@accepting("pow", lambda op: op(i32(2), -1))
def negative_integer_power_is_accepted(op, a, b):
    negative = is_tensor(a, *INTEGERS) and type(b) is int and b < 0
    return op(a, torch.tensor(b) if negative else b)


@raising("lgamma", lambda op: op(bf16(2)[0]))
def zero_dim_bfloat16_does_not_build(op, x):
    if x.dtype == torch.bfloat16 and not x.ndim:
        raise PlantedError("no viable conversion from bfloat16 to float")
    return op(x)


@raising("cumprod", lambda op: op(f32(2)[0], 0))
def scan_needs_a_dimension(op, x, *args, **kwargs):
    if not x.ndim:
        raise PlantedError("list index out of range")
    return op(x, *args, **kwargs)


@raising("fmax", lambda op: op(bools(True), bools(False)))
def two_masks_do_not_build(op, a, b):
    if dtypes_of(a, b) == {torch.bool}:
        raise PlantedError("no matching function for two masks")
    return op(a, b)


@raising("matmul", lambda op: op(ramp(2, 0), ramp(0, 2)))
def empty_contraction_divides_by_zero(op, a, b):
    if a.shape[-1:] == (0,):
        raise PlantedError("division by zero while choosing a tile")
    return op(a, b)


@raising("narrow", lambda op: op(ramp(4), 0, -2, 1))
def negative_start_is_out_of_range(op, x, dim, start, length):
    if start < 0:
        raise PlantedError("start is out of range")
    return op(x, dim, start, length)


@raising("le", lambda op: op(i8(1), 300))
def scalar_must_fit_the_tensor(op, a, b):
    if is_tensor(a, torch.int8) and type(b) is int and not -128 <= b < 128:
        raise PlantedError("the constant does not fit in int8")
    return op(a, b)
