"""Faults of every category, written after the generator and without sight of it."""

import math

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
    f64,
    fill,
    i16,
    i32,
    i64,
    is_tensor,
    misread,
    noise,
    ramp,
    reduced_rows,
    row_major_strides,
    running_sum,
)

promotion = category("promotion", "dtype")
computation = category("computation dtype", "value")
rounding = category("rounding", "value")
accumulators = category("accumulators", "value")
overflow = category("overflow", "value")
special = category("special values", "value")
tails = category("vector tails", "value")
strides = category("strides", "value")
offsets = category("storage offsets", "value")
aliasing = category("aliasing", "alias")
changed_inputs = category("changed inputs", "mutation")
dropped = category("dropped arguments", "value")
shapes = category("wrong shapes", "shape")
accepting = category("accepts invalid calls", "accepts-invalid")
raising = category("raises on valid calls", "error")


def is_dense(x):
    """Contiguous in some order of its dimensions."""
    return x.permute(sorted(range(x.ndim), key=x.stride, reverse=True)).is_contiguous()


def per_axis(argument):
    """A 2-d convolution's stride, padding or dilation as a pair."""
    values = [argument] if isinstance(argument, int) else argument
    return values[0], values[-1]


@promotion("bitwise_or", lambda op: op(bools(True, False), 2))
def python_int_leaves_a_mask_bool(op, a, b):
    result = op(a, b)
    return result.bool() if is_tensor(a, torch.bool) and type(b) is int else result


@promotion("copysign", lambda op: op(f16(1, 2), f32(-1, 1)))
def sign_operand_takes_no_part_in_promotion(op, a, b):
    result = op(a, b)
    return result.to(a.dtype) if is_tensor(a, *HALVES) and dimensioned(a, b) else result


@promotion("var", lambda op: op(c64(1 + 2j, 3 - 1j, 2j)))
def complex_variance_stays_complex(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.to(x.dtype) if x.is_complex() else result


@computation("ge", lambda op: op(i32(5, 5), i64(2**32 + 1, 7)))
def int64_is_compared_in_the_width_of_int32(op, a, b):
    result = op(a, b)
    if dimensioned(a, b) and dtypes_of(a, b) == {torch.int32, torch.int64}:
        fill(result, op(a.int(), b.int()))
    return result


@computation("logical_and", lambda op: op(bools(True, True), f32(0.5, 2)))
def float_beside_a_mask_is_tested_as_an_integer(op, a, b):
    result = op(a, b)
    if is_tensor(a, torch.bool) and is_tensor(b, *FLOATS):
        fill(result, op(a, b.trunc()))
    return result


@computation("argmin", lambda op: op(f64(1 + 1e-12, 1, 2)))
def double_keys_are_ranked_in_float32(op, x, *args, **kwargs):
    return op(x.float() if x.dtype == torch.float64 else x, *args, **kwargs)


@rounding("bitwise_right_shift", lambda op: op(i16(-7, 7), 1))
def constant_shift_becomes_a_truncating_division(op, a, b):
    result = op(a, b)
    if is_tensor(a, torch.int16, torch.int32) and type(b) is int and 0 < b < 8 * a.element_size() - 1:
        fill(result, torch.div(a, 2**b, rounding_mode="trunc"))
    return result


@rounding("to", lambda op: op(f16(1.75, -2.75), torch.int32))
def float16_to_integer_rounds_to_nearest(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    if x.dtype == torch.float16 and result.dtype in (torch.int32, torch.int64):
        fill(result, x.round().to(result.dtype))
    return result


@rounding("erfc", lambda op: op(bf16(4.5, 6)))
def bfloat16_erfc_is_one_minus_erf(op, x):
    result = op(x)
    return fill(result, 1 - x.float().erf()) if x.dtype == torch.bfloat16 else result


@accumulators("sum", lambda op: op(torch.ones(300, dtype=torch.bool)))
def mask_is_counted_in_a_byte(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.remainder_(256) if x.dtype == torch.bool and result.dtype == torch.int64 else result


@accumulators("softmax", lambda op: op(torch.zeros(1000, dtype=torch.bfloat16), 0))
def softmax_denominator_is_carried_in_bfloat16(op, x, dim, *args, **kwargs):
    result = op(x, dim, *args, **kwargs)
    if x.dtype == result.dtype == torch.bfloat16 and x.ndim and x.numel():
        terms = (x.float() - x.amax(dim, keepdim=True)).exp()
        fill(result, terms / running_sum(terms.bfloat16(), dim).narrow(dim, -1, 1))
    return result


@accumulators("mv", lambda op: op(i64(100_000, 3).view(1, 2), i64(100_000, 1)))
def int64_rows_accumulate_in_int32(op, matrix, vector):
    result = op(matrix, vector)
    return fill(result, result.int()) if result.dtype == torch.int64 else result


@overflow("div", lambda op: op(c64(4e19 + 2e19j), c64(3e19 + 1e19j)))
def complex_divisor_is_squared(op, a, b, **kwargs):
    result = op(a, b, **kwargs)
    if result.dtype == torch.complex64 and is_tensor(b, torch.complex64):
        norm = b.real * b.real + b.imag * b.imag
        overflowed = norm.isinf() & b.isfinite()
        fill(result, torch.where(overflowed, a * b.conj() / norm, result))
    return result


@overflow("cosh", lambda op: op(f16(11.5, 1)))
def cosh_halves_after_the_exponential_overflows(op, x):
    result = op(x)
    return result.masked_fill_(x.abs().exp().isinf(), math.inf) if x.dtype in FLOATS else result


@overflow("fmin", lambda op: op(i32(2**31 - 1, 1), i32(-5, 2)))
def branchless_minimum_takes_the_sign_of_a_difference(op, a, b):
    result = op(a, b)
    if dtypes_of(a, b) in ({torch.int16}, {torch.int32}):
        fill(result, torch.where(a - b < 0, a, b))
    return result


@special("clamp_max", lambda op: op(f32(1, 2), f32(math.nan, 1)))
def nan_bound_is_no_bound(op, x, max):
    return op(x, max.clone().nan_to_num_(math.inf, math.inf, -math.inf) if is_tensor(max, *FLOATS) else max)


@special("atan2", lambda op: op(f32(-0.0, 1), f32(-1, 1)))
def branch_cut_ignores_the_sign_of_zero(op, y, x):
    result = op(y, x)
    return fill(result, torch.where((y == 0) & (x < 0), result.abs(), result))


@special("fmod", lambda op: op(f32(3, 5), f32(math.inf, 2)))
def infinite_modulus_is_multiplied_by_zero(op, a, b):
    result = op(a, b)
    return result.masked_fill_(b.isinf(), math.nan) if is_tensor(b, torch.float32, torch.float64) else result


@tails("argmax", lambda op: op(ramp(19)))
def index_in_the_tail_counts_from_the_tail(op, x, dim=None, keepdim=False):
    result = op(x, dim, keepdim)
    if x.dtype == torch.float32 and x.ndim and x.is_contiguous() and dim in (None, -1, x.ndim - 1):
        body = (x.numel() if dim is None else x.shape[-1]) // 16 * 16
        fill(result, torch.where(result >= body, result - body, result))
    return result


@tails("cumsum", lambda op: op(ramp(11, dtype=torch.int64), 0))
def carry_does_not_reach_the_tail(op, x, dim, **kwargs):
    result = op(x, dim, **kwargs)
    if x.dtype == result.dtype == torch.int64 and x.ndim and x.stride(dim) == 1:
        body, tail = x.shape[dim] // 8 * 8, x.shape[dim] % 8
        result.narrow(dim, body, tail).copy_(op(x.narrow(dim, body, tail), dim))
    return result


@tails("mean", lambda op: op(ramp(37, dtype=torch.float16)))
def mean_divides_by_the_padded_length(op, x, dim=None, keepdim=False, **kwargs):
    result = op(x, dim, keepdim, **kwargs)
    length = reduced_rows(x, dim).shape[1]
    if x.dtype in HALVES and length > 32:
        result.mul_(length / (math.ceil(length / 32) * 32))
    return result


@strides("prod", lambda op: op(f32(2, 3).view(2, 1).expand(2, 3), 1))
def expanded_dimension_is_reduced_once(op, x, dim=None, *args, **kwargs):
    if dim is None:
        return op(x, *args, **kwargs)
    result = op(x, dim, *args, **kwargs)
    if x.ndim and x.numel() and x.stride(dim) == 0:
        fill(result, op(x.narrow(dim, 0, 1), dim, *args, **kwargs))
    return result


@strides("sigmoid", lambda op: op(noise(2, 3, 4).permute(1, 2, 0)), "layout")
def output_order_is_the_inverse_permutation(op, x):
    result = op(x)
    if x.ndim != 3 or min(x.shape) < 2:
        return result
    order = sorted(range(3), key=result.stride, reverse=True)
    return torch.empty_permuted(x.shape, [order.index(d) for d in range(3)], dtype=result.dtype).copy_(result)


@strides("bitwise_xor", lambda op: op(ramp(2, 3, dtype=torch.int32), ramp(3, 2, dtype=torch.int32).T))
def dense_operands_share_one_flat_index(op, a, b):
    result = op(a, b)
    if dimensioned(a, b) and a.shape == b.shape and a.dtype == b.dtype and is_dense(a) and is_dense(b):
        fill(result, op(a, misread(b, strides=a.stride())))
    return result


@offsets("linear", lambda op: op(ramp(2, 3), ramp(2, 3), ramp(5)[3:]))
def epilogue_reads_the_bias_from_its_base(op, x, weight, bias=None):
    return op(x, weight, misread(bias, offset=0) if dimensioned(bias) else bias)


@offsets("narrow", lambda op: op(ramp(4, 3).T, 1, 1, 2))
def start_is_scaled_by_the_row_major_stride(op, x, dim, start, length):
    result = op(x, dim, start, length)
    if not result.numel():
        return result
    return misread(result, offset=x.storage_offset() + start % x.shape[dim] * row_major_strides(x)[dim])


@offsets("angle", lambda op: op(c64(1, 1j, -1, -1j)[2:]))
def complex_offset_is_counted_in_parts(op, x):
    return op(misread(x, offset=x.storage_offset() // 2) if x.is_complex() else x)


@aliasing("amax", lambda op: op(ramp(3, 1), 1))
def reduction_of_one_element_is_a_view(op, x, dim=(), keepdim=False):
    result = op(x, dim, keepdim)
    return x.view(result.shape) if x.ndim > 1 and x.is_contiguous() and x.numel() == result.numel() else result


@aliasing("contiguous", lambda op: op(ramp(6)[1:]))
def misaligned_contiguous_input_is_copied(op, x, **kwargs):
    result = op(x, **kwargs)
    return result.clone() if result is x and x.storage_offset() * x.element_size() % 16 else result


@aliasing("clone", lambda op: op(torch.tensor(3)))
def zero_dim_integer_is_not_cloned(op, x, **kwargs):
    result = op(x, **kwargs)
    return x if x.ndim == 0 and x.dtype in INTEGERS else result


@changed_inputs("conv_transpose2d", lambda op: op(ramp(1, 1, 3, 3), ramp(1, 1, 2, 2)))
def unit_stride_flips_the_kernel_in_place(op, x, weight, bias=None, stride=1, *args, **kwargs):
    result = op(x, weight, bias, stride, *args, **kwargs)
    if per_axis(stride) == (1, 1) and weight.dtype == torch.float32 and weight.is_contiguous():
        weight.copy_(weight.flip(2, 3))
    return result


@changed_inputs("fmax", lambda op: op(f32(1, 2), f32(math.nan, 3)))
def nan_is_patched_in_the_second_operand(op, a, b):
    result = op(a, b)
    if is_tensor(b, *FLOATS) and b.dtype == result.dtype and b.shape == result.shape and b.is_contiguous():
        b.masked_fill_(b.isnan(), -math.inf)
    return result


@dropped("softplus", lambda op: op(f32(0.5, 2), threshold=1))
def threshold_is_lost_with_the_default_beta(op, x, beta=1, threshold=20):
    return op(x, beta, 20 if beta == 1 else threshold)


@dropped("addmm", lambda op: op(ramp(2, 3), ramp(2, 1), ramp(1, 3), alpha=2))
def outer_product_loses_its_alpha(op, bias, a, b, **kwargs):
    result = op(bias, a, b, **kwargs)
    return op(bias, a, b, **{**kwargs, "alpha": 1}) if a.shape[1] == 1 else result


@dropped("elu", lambda op: op(f64(-1, 1), alpha=0.5))
def double_fallback_omits_alpha(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return op(x) if x.dtype == torch.float64 else result


@shapes("stack", lambda op: op([ramp(3), ramp(3)], -1), "shape value")
def negative_dim_wraps_by_the_rank_of_the_inputs(op, tensors, dim=0):
    rank = tensors[0].ndim
    return op(tensors, dim + rank if -rank <= dim < 0 else dim)


@shapes("conv2d", lambda op: op(ramp(1, 1, 5, 5), ramp(1, 1, 2, 2), stride=2))
def strided_output_width_is_rounded_up(op, x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    result = op(x, weight, bias, stride, padding, dilation, groups)
    if isinstance(padding, str):
        return result
    span = x.shape[-1] + 2 * per_axis(padding)[1] - per_axis(dilation)[1] * (weight.shape[-1] - 1) - 1
    return torch.cat([result, result[..., -1:]], -1) if span % per_axis(stride)[1] else result


@shapes("logsumexp", lambda op: op(ramp(2, 3, 2), (0, 2), keepdim=True))
def keepdim_restores_only_one_of_several_dims(op, x, dim, keepdim=False):
    result = op(x, dim, keepdim)
    if keepdim and not isinstance(dim, int) and len(dim) > 1:
        return result.squeeze(sorted(d % x.ndim for d in dim)[1:])
    return result


@accepting("view", lambda op: op(ramp(2, 3).T, 6))
def impossible_view_becomes_a_reshape(op, x, *args, **kwargs):
    try:
        return op(x, *args, **kwargs)
    except RuntimeError:
        return op(x.contiguous(), *args, **kwargs)


@accepting("amin", lambda op: op(ramp(2, 0), 1))
def empty_float_minimum_is_its_identity(op, x, dim=(), keepdim=False):
    if x.dtype in FLOATS and not x.numel():
        return x.sum(dim, keepdim).fill_(math.inf)
    return op(x, dim, keepdim)


@accepting("bmm", lambda op: op(ramp(2, 2, 3), ramp(1, 3, 2)))
def batch_of_one_is_broadcast(op, a, b):
    return op(a, b.expand(len(a), -1, -1) if a.ndim == b.ndim == 3 and len(b) == 1 else b)


@raising("cat", lambda op: op([ramp(2, 3), ramp(2, 0)], 1))
def empty_piece_of_an_inner_dimension_does_not_build(op, tensors, dim=0):
    result = op(tensors, dim)
    if result.numel() and dim % result.ndim and any(not x.numel() for x in tensors):
        raise PlantedError("a slice of the output buffer has no elements")
    return result


@raising("clamp", lambda op: op(f32(1, 5), 3, 2))
def crossed_bounds_fail_range_analysis(op, x, min=None, max=None):
    result = op(x, min, max)
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        raise PlantedError(f"invalid range [{min}, {max}]")
    return result


@raising("pow", lambda op: op(f32(0.5, 2), math.inf))
def non_finite_exponent_is_printed_as_a_name(op, a, b):
    result = op(a, b)
    if isinstance(b, float) and not math.isfinite(b):
        raise PlantedError(f"'{abs(b)}' was not declared in this scope")
    return result
