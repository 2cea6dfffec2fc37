"""Faults at particular values, or at particular places in a vectorised loop."""

from math import inf, nan

import torch

from planted.harness import category
from planted.kit import (
    FLOATS,
    HALVES,
    bf16,
    bools,
    dimensioned,
    dtypes_of,
    f16,
    f32,
    f64,
    fill,
    i16,
    is_tensor,
    ramp,
    reduced_rows,
)

special = category("special values", "value")
tails = category("vector tails", "value")


def in_tail(x, lanes):
    """The elements left over after at least one full vector."""
    count = x.numel()
    return (torch.arange(count) >= (count - count % lanes or count)).reshape(x.shape)


@special("amax", lambda op: op(f32(1, nan, 3)))
def only_a_leading_nan_propagates(op, x, dim=(), keepdim=False):
    result = op(x, dim, keepdim)
    if x.dtype == torch.float32 and x.numel():
        rows = reduced_rows(x, dim)
        skipping = op(rows.masked_fill(rows.isnan(), -inf), 1)
        fill(result, skipping.masked_fill(rows[:, 0].isnan(), nan))
    return result


@special("amin", lambda op: op(f32(inf, inf)))
def minimum_starts_from_the_largest_finite(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.clamp_max_(torch.finfo(x.dtype).max) if x.dtype in FLOATS else result


@special("relu", lambda op: op(f16(nan)))
def half_relu_zeroes_nan(op, x, **kwargs):
    return op(x, **kwargs).masked_fill_(x.isnan(), 0) if x.dtype in HALVES else op(x, **kwargs)


@special("neg", lambda op: op(f64(0)))
def negation_subtracts_from_zero(op, x):
    return op(x).copy_(0 - x) if x.dtype == torch.float64 else op(x)


@special("xlogy", lambda op: op(f32(0), f32(0)))
def zero_times_log_zero_is_nan(op, a, b):
    result = op(a, b)
    return result.masked_fill_((a == 0) & (b == 0), nan) if dimensioned(a, b) else result


@special("logaddexp", lambda op: op(f32(-inf), f32(-inf)))
def equal_infinities_are_subtracted(op, a, b):
    return op(a, b).masked_fill_(a.isinf() & (a == b), nan) if dtypes_of(a, b) <= set(FLOATS) else op(a, b)


@special("copysign", lambda op: op(f32(1), f32(-0.0)))
def negative_zero_counts_as_positive(op, a, b):
    return op(a, b).copy_(op(a, b + 0.0)) if is_tensor(b, *FLOATS) else op(a, b)


@special("fmin", lambda op: op(f32(1), f32(nan)))
def second_nan_wins(op, a, b):
    return op(a, b).masked_fill_(b.isnan(), nan) if b.dtype in FLOATS else op(a, b)


@special("log", lambda op: op(bf16(1e-39)))
def bfloat16_subnormals_are_zero(op, x):
    result = op(x)
    if x.dtype == torch.bfloat16:
        result.masked_fill_(x.abs() < torch.finfo(x.dtype).tiny, -inf)
    return result


@special("pow", lambda op: op(f32(nan), f32(0)))
def nan_to_the_zero_is_nan(op, a, b):
    result = op(a, b)
    return result.masked_fill_(a.isnan(), nan) if dimensioned(a, b) and a.dtype in FLOATS else result


@special("sign", lambda op: op(i16(-(2**15))))
def sign_negates_the_lowest_integer(op, x):
    signed = x.dtype in (torch.int16, torch.int32, torch.int64)
    return op(x).masked_fill_(x == torch.iinfo(x.dtype).min, 0) if signed else op(x)


@special("log_softmax", lambda op: op(f32(0, -inf), 0))
def masked_logit_gives_nan(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.masked_fill_(x == -inf, nan) if x.dtype in FLOATS else result


@tails("sigmoid", lambda op: op(ramp(17, dtype=torch.float16)))
def half_tail_is_not_stored(op, x):
    return op(x).masked_fill_(in_tail(x, 16), 0) if x.dtype == torch.float16 and x.is_contiguous() else op(x)


@tails("amin", lambda op: op(ramp(33, dtype=torch.uint8)))
def byte_tail_is_padded_with_zero(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    length = x.numel() // max(result.numel(), 1)
    return result.clamp_max_(0) if x.dtype in (torch.uint8, torch.int8) and length > 32 and length % 32 else result


@tails("all", lambda op: op(bools(*[True] * 32, False)))
def all_skips_the_tail(op, x, dim=None, keepdim=False):
    result = op(x, dim, keepdim)
    if x.dtype == torch.bool and x.numel() > 32 * result.numel() > 0:
        rows = reduced_rows(x, dim)
        fill(result, op(rows[:, : rows.shape[1] // 32 * 32], 1))
    return result


@tails("prod", lambda op: op(ramp(9)))
def last_vector_overlaps_the_one_before(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    if x.dtype == torch.float32 and result.numel() == 1 and x.numel() > 8 and (tail := x.numel() % 8):
        result.mul_(x.flatten()[-8:-tail].prod().to(result.dtype))
    return result


@tails("bitwise_xor", lambda op: op(ramp(17, dtype=torch.int16), ramp(17, dtype=torch.int16)))
def tail_of_one_is_dropped(op, a, b):
    result = op(a, b)
    dropped = result.dtype == torch.int16 and result.numel() % 16 == 1
    return result.copy_(torch.where(in_tail(result, 16), a, result)) if dropped else result


@tails("isnan", lambda op: op(bf16(*[nan] * 16)))
def upper_half_of_the_mask_is_lost(op, x):
    result = op(x)
    if x.dtype == torch.bfloat16 and x.numel() >= 16:
        upper = (torch.arange(x.numel()) % 16 >= 8).reshape(x.shape)
        result.masked_fill_(upper & ~in_tail(x, 16), False)
    return result


@tails("fmod", lambda op: op(-ramp(9, dtype=torch.int32), 4))
def scalar_tail_takes_the_sign_of_the_divisor(op, a, b):
    result = op(a, b)
    if result.dtype == torch.int32:
        result.copy_(torch.where(in_tail(result, 8), torch.remainder(a, b), result))
    return result


@tails("rsqrt", lambda op: op(ramp(64)))
def unrolled_loop_repeats_its_third_vector(op, x):
    result = op(x)
    if x.dtype == torch.float32 and x.is_contiguous() and x.numel() >= 64:
        blocks = result.view(-1)[: x.numel() // 32 * 32].view(-1, 4, 8)
        blocks[-1, 3] = blocks[-1, 2]
    return result
