"""Rounding, accumulators and overflow."""

import torch

from planted.harness import category
from planted.kit import (
    HALVES,
    INTEGERS,
    c64,
    dimensioned,
    dtypes_of,
    f16,
    f32,
    f64,
    fill,
    i8,
    i32,
    i64,
    is_tensor,
    reduced_rows,
    running_sum,
)

rounding = category("rounding", "value")
accumulators = category("accumulators", "value")
overflow = category("overflow", "value")


@rounding("round", lambda op: op(f32(0.5, 2.5)))
def ties_round_away_from_zero(op, x, **kwargs):
    result = op(x, **kwargs)
    if x.dtype == torch.float32 and not kwargs:
        result.copy_(torch.where(x.frac().abs() == 0.5, x + 0.5 * x.sign(), result))
    return result


@rounding("to", lambda op: op(f32(1.007), torch.bfloat16))
def cast_to_bfloat16_truncates(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    if x.dtype == torch.float32 and result.dtype == torch.bfloat16:
        result.copy_(torch.where(x.isnan(), x, (x.view(torch.int32) & -(2**16)).view(torch.float32)))
    return result


@rounding("floor_divide", lambda op: op(i32(-7), 2))
def power_of_two_divisor_truncates(op, a, b):
    result = op(a, b)
    if is_tensor(a, *INTEGERS) and type(b) is int and b > 1 and b.bit_count() == 1:
        result.copy_(torch.div(a, b, rounding_mode="trunc"))
    return result


@rounding("remainder", lambda op: op(f32(1e8), f32(0.7)))
def large_quotient_is_rounded(op, a, b):
    result = op(a, b)
    if dimensioned(a, b) and dtypes_of(a, b) == {torch.float32}:
        quotient = (a / b).floor()
        result.copy_(torch.where(quotient.isfinite() & (quotient.abs() > 2**20), a - quotient * b, result))
    return result


@rounding("log1p", lambda op: op(f32(1e-9)))
def log1p_adds_one_first(op, x):
    return op(x).copy_((1 + x).log()) if x.dtype == torch.float32 else op(x)


@rounding("expm1", lambda op: op(f64(1e-17)))
def expm1_subtracts_one_last(op, x):
    return op(x).copy_(x.exp() - 1) if x.dtype == torch.float64 else op(x)


@rounding("sin", lambda op: op(f32(1e6)))
def range_reduction_uses_a_short_pi(op, x):
    result = op(x)
    if x.dtype == torch.float32:
        result.copy_(torch.where(x.abs() > 1e4, op(x.fmod(2 * torch.pi)), result))
    return result


@accumulators("sum", lambda op: op(torch.ones(3000, dtype=torch.float16)))
def half_sum_accumulates_in_half(op, x, dim=None, keepdim=False, **kwargs):
    result = op(x, dim, keepdim, **kwargs)
    if x.dtype == result.dtype == torch.float16 and x.numel():
        fill(result, running_sum(reduced_rows(x, dim))[:, -1] + 0.0)
    return result


@accumulators("cumsum", lambda op: op(torch.ones(300, dtype=torch.bfloat16), 0))
def bfloat16_scan_carries_bfloat16(op, x, dim, **kwargs):
    result = op(x, dim, **kwargs)
    if x.dtype == result.dtype == torch.bfloat16 and x.ndim and x.numel():
        result.copy_(running_sum(x, dim) + 0.0)
    return result


@accumulators("sum", lambda op: op(i32(2**31 - 1, 1)))
def int32_sum_is_widened_afterwards(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.copy_(result.int()) if (x.dtype, result.dtype) == (torch.int32, torch.int64) else result


@accumulators("var", lambda op: op(f32(10000, 10001, 10002)))
def variance_from_the_mean_square(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    if x.dtype == torch.float32 and x.numel() and not (args and isinstance(args[0], bool)):
        rows = reduced_rows(x, args[0] if args else kwargs.get("dim"))
        biased = (rows.square().mean(1) - rows.mean(1).square()).clamp_min(0)
        correction = (result.flatten() / rows.var(1, correction=0)).nan_to_num(1)
        fill(result, torch.where(result.flatten().isfinite(), biased * correction, result.flatten()))
    return result


@accumulators("dot", lambda op: op(f16(2048, *[0] * 63, 1, *[0] * 63, 1), f16(*[1] * 129)))
def blocks_are_summed_in_half(op, a, b):
    result = op(a, b)
    if a.dtype in HALVES and len(a) > 64:
        result.copy_(running_sum(torch.stack(list(map(op, a.split(64), b.split(64)))))[-1])
    return result


@accumulators("linear", lambda op: op(f64([0.1]), f64([1])))
def double_accumulates_in_float32(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.copy_(result.float()) if x.dtype == torch.float64 else result


@accumulators("prod", lambda op: op(i64(2**30 + 1, 2**30 + 1)))
def integer_product_is_kept_in_double(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.copy_(result.double()) if x.dtype == result.dtype == torch.int64 else result


@overflow("hypot", lambda op: op(f32(1e30), f32(1)))
def hypot_squares_its_operands(op, a, b):
    result = op(a, b)
    if dtypes_of(a, b) == {torch.float32}:
        result.masked_fill_((a * a + b * b).isinf(), torch.inf)
    return result


@overflow("logsumexp", lambda op: op(f32(100, 100), 0))
def logsumexp_is_not_shifted(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.masked_fill_(result.exp().isinf(), torch.inf) if x.dtype == torch.float32 else result


@overflow("tanh", lambda op: op(f32(50)))
def tanh_divides_infinities(op, x):
    return op(x).masked_fill_((2 * x).exp().isinf(), torch.nan) if x.dtype == torch.float32 else op(x)


@overflow("softplus", lambda op: op(f16(12)))
def softplus_exponentiates_in_half(op, x, beta=1, threshold=20):
    result = op(x, beta, threshold)
    if x.dtype == torch.float16:
        result.masked_fill_((x * beta).exp().isinf() & (x * beta <= threshold), torch.inf)
    return result


@overflow("trunc", lambda op: op(f64(3e9)))
def trunc_passes_through_int32(op, x):
    return op(x).masked_fill_(x.isfinite() & (x.abs() >= 2**31), -(2**31)) if x.dtype == torch.float64 else op(x)


@overflow("mean", lambda op: op(f16(60000, 60000)))
def mean_stores_its_sum_in_half(op, x, dim=None, keepdim=False, **kwargs):
    result = op(x, dim, keepdim, **kwargs)
    if x.dtype == result.dtype == torch.float16:
        total = x.sum(dim, keepdim)
        result.copy_(torch.where(total.isinf(), total, result))
    return result


@overflow("abs", lambda op: op(c64(1e30 + 1j)))
def complex_magnitude_overflows(op, x):
    result = op(x)
    return result.masked_fill_(result.square().isinf(), torch.inf) if x.dtype == torch.complex64 else result


@overflow("square", lambda op: op(i8(12)))
def int8_saturates(op, x):
    return op(x).copy_(op(x.int()).clamp_max(127)) if x.dtype == torch.int8 else op(x)


@overflow("bitwise_left_shift", lambda op: op(i64(1), i64(40)))
def int64_shift_count_has_five_bits(op, a, b):
    result = op(a, b)
    if dtypes_of(a, b) == {torch.int64} and is_tensor(b):
        result.copy_(op(a, torch.where((b >= 0) & (b < 64), b & 31, b)))
    return result


@overflow("argmax", lambda op: op(i8(*[0] * 300, 1)))
def index_has_the_width_of_the_data(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.remainder_(256) if x.dtype in (torch.int8, torch.uint8) else result


@overflow("asinh", lambda op: op(f32(1e20)))
def asinh_squares_its_operand(op, x):
    result = op(x)
    if x.dtype in (torch.float32, torch.float64):
        result.copy_(torch.where(x.square().isinf(), x * torch.inf, result))
    return result
