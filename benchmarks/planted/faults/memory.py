"""Strides, storage offsets, aliasing and changed inputs."""

import torch

from planted.harness import category
from planted.kit import (
    FLOATS,
    HALVES,
    INTEGERS,
    dimensioned,
    f32,
    i32,
    is_tensor,
    misread,
    ramp,
    row_major_strides,
)

strides = category("strides", "value")
offsets = category("storage offsets", "value")
aliasing = category("aliasing", "alias")
changed_inputs = category("changed inputs", "mutation")


def channels_last(*shape):
    return ramp(*shape).contiguous(memory_format=torch.channels_last)


def is_channels_last(x):
    return x.ndim == 4 and x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()


@strides("exp", lambda op: op(ramp(2, 3, dtype=torch.int32).T), "layout")
def promoted_input_loses_its_order(op, x):
    return op(x).contiguous() if x.dtype in INTEGERS else op(x)


@strides("clone", lambda op: op(channels_last(2, 3, 2, 2)), "layout")
def clone_forgets_channels_last(op, x, **kwargs):
    return op(x, **kwargs).contiguous() if is_channels_last(x) else op(x, **kwargs)


@strides("minimum", lambda op: op(ramp(2, 3).T, ramp(3, 2)), "layout")
def second_operand_decides_the_order(op, a, b):
    result = op(a, b)
    return op(b, a).copy_(result) if a.shape == b.shape else result


@strides("mv", lambda op: op(ramp(2, 3), ramp(6)[::2]))
def vector_increment_is_one(op, matrix, vector):
    return op(matrix, misread(vector, strides=[1]) if vector.ndim == 1 and vector.stride(0) > 1 else vector)


@strides("bmm", lambda op: op(ramp(1, 2, 2).half(), ramp(1, 2, 2).half().mT))
def transposed_half_operand_is_read_by_rows(op, a, b):
    transposed = b.dtype in HALVES and b.ndim == 3 and b.mT.is_contiguous()
    return op(a, misread(b, strides=row_major_strides(b)) if transposed else b)


@strides("cos", lambda op: op(ramp(3, 4)[:, :2]))
def padding_between_rows_is_ignored(op, x):
    padded = x.ndim == 2 and x.stride(1) == 1 and x.stride(0) > x.shape[1]
    return op(x).copy_(op(misread(x, strides=row_major_strides(x)))) if padded else op(x)


@strides("where", lambda op: op((ramp(2, 1) > 1).expand(2, 3), ramp(2, 3), -ramp(2, 3)))
def expanded_mask_is_taken_for_a_scalar(op, mask, *args, **kwargs):
    result = op(mask, *args, **kwargs)
    if args and mask.numel() and 0 in mask.stride():
        result.copy_(op(misread(mask, strides=[0] * mask.ndim), *args, **kwargs))
    return result


@strides("conv2d", lambda op: op(ramp(1, 2, 3, 3), channels_last(1, 2, 2, 2)))
def channels_last_weight_is_read_by_rows(op, x, weight, *args, **kwargs):
    result = op(x, weight, *args, **kwargs)
    if is_channels_last(weight):
        result.copy_(op(x, misread(weight, strides=row_major_strides(weight)), *args, **kwargs))
    return result


@offsets("log2", lambda op: op(ramp(4)[1:]))
def contiguous_input_starts_at_zero(op, x):
    return op(misread(x, offset=0) if x.is_contiguous() else x)


@offsets("ne", lambda op: op(f32(2, 3), ramp(3)[1:]))
def second_operand_starts_at_zero(op, a, b):
    return op(a, misread(b, offset=0) if dimensioned(b) else b)


@offsets("bitwise_not", lambda op: op(ramp(20, dtype=torch.int32)[1:]))
def vector_load_rounds_the_address_down(op, x):
    lanes = 16 // x.element_size()
    vectorised = x.is_contiguous() and x.numel() >= lanes
    return op(misread(x, offset=x.storage_offset() // lanes * lanes) if vectorised else x)


@offsets("select", lambda op: op(ramp(3, 2)[1:], 0, 1))
def view_forgets_the_offset_of_its_base(op, x, *args, **kwargs):
    return op(misread(x, offset=0), *args, **kwargs)


@offsets("stack", lambda op: op([ramp(2), ramp(6)[4:]]))
def offset_is_taken_for_bytes(op, tensors, *args, **kwargs):
    later = [misread(x, offset=x.storage_offset() // x.element_size()) for x in tensors[1:]]
    return op([tensors[0], *later], *args, **kwargs)


@aliasing("mul", lambda op: op(f32(2, 3), 1))
def times_one_returns_its_input(op, a, b):
    result = op(a, b)
    return a if is_tensor(a, result.dtype) and not is_tensor(b) and b == 1 and a.is_contiguous() else result


@aliasing("floor", lambda op: op(i32(2, 3)))
def integer_floor_returns_its_input(op, x):
    return x if x.dtype in INTEGERS and x.is_contiguous() else op(x)


@aliasing("cat", lambda op: op([f32(2, 3)]))
def cat_of_one_returns_it(op, tensors, *args, **kwargs):
    result = op(tensors, *args, **kwargs)
    return tensors[0] if len(tensors) == 1 and tensors[0].is_contiguous() else result


@aliasing("to", lambda op: op(f32(2, 3), torch.float32, copy=True))
def requested_copy_is_elided(op, x, *args, copy=False, **kwargs):
    return op(x, *args, **kwargs)


@aliasing("transpose", lambda op: op(ramp(2, 3, dtype=torch.bool), 0, 1), "alias layout")
def bool_view_is_materialised(op, x, *args, **kwargs):
    result = op(x, *args, **kwargs)
    return result.clone() if x.dtype == torch.bool else result


@aliasing("reshape", lambda op: op(ramp(8)[::2], (2, 2)), "alias layout")
def strided_reshape_always_copies(op, x, *args, **kwargs):
    return op(x.contiguous(), *args, **kwargs)


@changed_inputs("sub", lambda op: op(f32(1), f32(2), alpha=3))
def alpha_scales_the_operand_in_place(op, a, b, **kwargs):
    result = op(a, b, **kwargs)
    if dimensioned(b) and b.dtype == result.dtype and b.dtype in FLOATS and b.is_contiguous():
        b.mul_(kwargs.get("alpha", 1))
    return result


@changed_inputs("softmax", lambda op: op(ramp(2, 3), 1))
def maximum_is_subtracted_in_place(op, x, dim, *args, **kwargs):
    result = op(x, dim, *args, **kwargs)
    if x.dtype == torch.float32 and x.numel() and x.is_contiguous():
        x.sub_(x.amax(dim, keepdim=True))
    return result


@changed_inputs("addmm", lambda op: op(ramp(2, 2), ramp(2, 2), ramp(2, 2)))
def bias_is_the_accumulator(op, bias, *args, **kwargs):
    result = op(bias, *args, **kwargs)
    if bias.shape == result.shape and bias.is_contiguous() and kwargs.get("beta", 1) == 1:
        bias.copy_(result)
    return result


@changed_inputs("erfinv", lambda op: op(f32(0.5, 2)))
def operand_is_clamped_in_place(op, x):
    result = op(x)
    if x.dtype == torch.float32 and x.is_contiguous():
        x.clamp_(-1, 1)
    return result


@changed_inputs("logical_not", lambda op: op(ramp(3, dtype=torch.uint8)))
def bytes_are_made_bool_in_place(op, x):
    if x.dtype == torch.uint8 and x.is_contiguous():
        x.clamp_max_(1)
    return op(x)
