"""Back ends that differ from eager and are right.

Each starts from eager's result, so that its dtype, strides, aliasing and errors are eager's.
"""

import math

import torch

from planted.harness import category
from planted.kit import (
    FLOATS,
    NARROW_FLOATS,
    dimensioned,
    f32,
    fill,
    is_tensor,
    noise,
    ramp,
    reduced_rows,
    running_sum,
)

wide = category("wider computation", "")
reordered = category("other order", "")
free = category("undefined results", "")
approximate = category("other formula", "")


def in_double(op, *args, **kwargs):
    """Tensors are rounded to the result's dtype first, as promotion does."""
    result = op(*args, **kwargs)
    if result.dtype not in NARROW_FLOATS or any(is_tensor(x) and x.is_complex() for x in args):
        return result

    def widened(x):
        return x.to(result.dtype).double() if is_tensor(x) else x

    return result.copy_(op(*map(widened, args), **{name: widened(x) for name, x in kwargs.items()}))


def in_compute_type(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def summed_by(add_rows, op, x, dim=None, keepdim=False, **kwargs):
    result = op(x, dim, keepdim, **kwargs)
    if x.dtype == result.dtype and x.dtype in FLOATS and x.numel():
        # Eager starts from +0, so negative zeros add up to +0.
        fill(result, add_rows(in_compute_type(reduced_rows(x, dim))) + 0.0)
    return result


def scaled_operands(result, a, b, alpha):
    """Or None for scalar operands, which eager may leave unrounded."""
    if alpha == 1 or result.dtype not in FLOATS or not dimensioned(a, b) or b.numel() == 1:
        return None
    return a.to(result.dtype), b.to(result.dtype), torch.tensor(alpha, dtype=result.dtype)


@wide("sigmoid sin tanh log erf gelu", lambda op: op(noise(256)))
def unary_in_double(op, x, **kwargs):
    return in_double(op, x, **kwargs)


@wide("logaddexp atan2 hypot", lambda op: op(noise(256), noise(256).flip(0)))
def binary_in_double(op, a, b):
    return in_double(op, a, b)


@wide("softmax log_softmax", lambda op: op(noise(256), 0))
def softmax_in_double(op, x, *args, **kwargs):
    casts = kwargs.get("dtype") or len(args) > 1
    return op(x, *args, **kwargs) if casts else in_double(op, x, *args, **kwargs)


@wide("mm linear conv1d", lambda op: op(noise(4, 64), noise(64, 4)))
def products_in_double(op, *args, **kwargs):
    return in_double(op, *args, **kwargs)


@wide("add", lambda op: op(noise(7, 7).bfloat16(), noise(7, 14).bfloat16()[:, ::2], alpha=3))
def fused_multiply_add(op, a, b, alpha=1):
    result = op(a, b, alpha=alpha)
    if result.dtype in NARROW_FLOATS and (operands := scaled_operands(result, a, b, alpha)):
        a, b, alpha = (x.double() for x in operands)
        result.copy_(a + alpha * b)
    return result


@approximate("sub", lambda op: op(noise(256), noise(256).flip(0), alpha=3))
def separate_multiply_and_subtract(op, a, b, alpha=1):
    result = op(a, b, alpha=alpha)
    if operands := scaled_operands(result, a, b, alpha):
        a, b, alpha = map(in_compute_type, operands)
        result.copy_(a - alpha * b)
    return result


@approximate("exp", lambda op: op(noise(4096)))
def exp_through_exp2(op, x):
    result = op(x)
    if result.dtype in NARROW_FLOATS:
        result.copy_(torch.exp2(x.to(result.dtype).double() * math.log2(math.e)))
    return result


@approximate("cos atan expm1", lambda op: op(f32(1)))
def libm_one_ulp_off(op, x):
    result = op(x)
    if result.dtype in (torch.float32, torch.float64):
        normal = result.isfinite() & (result.abs() > torch.finfo(result.dtype).tiny)
        result.copy_(torch.where(normal, result.nextafter(torch.zeros_like(result)), result))
    return result


@reordered("sum", lambda op: op(noise(4, 1000), 1))
def reversed_sum(op, *args, **kwargs):
    return summed_by(lambda rows: running_sum(rows.flip(1))[:, -1], op, *args, **kwargs)


@reordered("sum", lambda op: op(noise(4, 1000), 1))
def pairwise_sum(op, *args, **kwargs):
    def add_rows(rows):
        while rows.shape[1] > 1:
            rows = torch.nn.functional.pad(rows, (0, rows.shape[1] % 2))
            rows = rows[:, ::2] + rows[:, 1::2]
        return rows

    return summed_by(add_rows, op, *args, **kwargs)


@reordered("mean", lambda op: op(noise(4, 1000), 1))
def blocked_mean(op, *args, **kwargs):
    def average_rows(rows):
        blocks = torch.nn.functional.pad(rows, (0, -rows.shape[1] % 32)).unflatten(1, (-1, 32))
        return running_sum(running_sum(blocks)[..., -1])[:, -1] / rows.shape[1]

    return summed_by(average_rows, op, *args, **kwargs)


@reordered("cumsum", lambda op: op(noise(1000), 0))
def sequential_scan_in_float32(op, x, dim, **kwargs):
    result = op(x, dim, **kwargs)
    if result.dtype in NARROW_FLOATS and x.dtype in FLOATS and x.ndim and x.numel():
        result.copy_(running_sum(x.to(result.dtype).float(), dim) + 0.0)
    return result


@reordered("mv dot", lambda op: op(noise(4, 1000), noise(1000)))
def sequential_dot_product(op, a, b):
    result = op(a, b)
    if result.dtype in FLOATS and a.numel():
        result.copy_(running_sum(in_compute_type(a) * in_compute_type(b))[..., -1] + 0.0)
    return result


@free("argmax argmin", lambda op: op(f32(1, 1)))
def last_of_tied_indices(op, x, dim=None, keepdim=False):
    result = op(x, dim, keepdim)
    if x.dtype in FLOATS and x.numel():
        rows = reduced_rows(x, dim)
        fill(result, rows.shape[1] - 1 - op(rows.flip(1), 1))
    return result


@free("max min", lambda op: op(f32(1, 1), 0))
def last_of_tied_values(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    if not is_tensor(result) and x.ndim and x.numel():
        dim = args[0] if args else kwargs["dim"]
        values, indices = op(x.flip(dim), *args, **kwargs)
        result.values.copy_(values)
        result.indices.copy_(x.shape[dim] - 1 - indices)
    return result


@free("maximum minimum", lambda op: op(f32(0.0), f32(-0.0)))
def other_zero_of_a_tie(op, a, b):
    result = op(a, b)
    if result.dtype in FLOATS:
        a, b = a.to(result.dtype), b.to(result.dtype)
        result.copy_(torch.where((a == 0) & (b == 0) & (a.signbit() != b.signbit()), -result, result))
    return result


@free("sqrt acos", lambda op: op(f32(-2)))
def other_sign_of_nan(op, x):
    result = op(x)
    return result.copy_(torch.where(result.isnan(), -result, result)) if result.dtype in FLOATS else result


@free("abs clone", lambda op: op(ramp(1, 3)))
def other_strides_on_single_rows(op, x, **kwargs):
    result = op(x, **kwargs)
    strides = [7 if size == 1 else stride for size, stride in zip(result.shape, result.stride(), strict=True)]
    return result.new_empty_strided(result.shape, strides).copy_(result)
