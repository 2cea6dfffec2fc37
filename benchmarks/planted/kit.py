"""Small tools for writing wrappers and their witnesses."""

import math
from collections.abc import Callable, Sequence

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

HALVES = (torch.float16, torch.bfloat16)
NARROW_FLOATS = (*HALVES, torch.float32)
FLOATS = (*NARROW_FLOATS, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def _literal(dtype: torch.dtype) -> Callable[..., Tensor]:
    return lambda *values: torch.tensor(values, dtype=dtype)


f16, bf16, f32, f64 = map(_literal, FLOATS)
u8, i8, i16, i32, i64 = map(_literal, INTEGERS)
bools, c64 = _literal(torch.bool), _literal(torch.complex64)


def ramp(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """1, 2, 3 and so on."""
    return torch.arange(1, math.prod(shape) + 1).reshape(shape).to(dtype)


def noise(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64).to(dtype)


def is_tensor(operand: object, *dtypes: torch.dtype) -> bool:
    """Of one of these dtypes, if any are named."""
    return isinstance(operand, Tensor) and (not dtypes or operand.dtype in dtypes)


def dimensioned(*operands: object) -> bool:
    return all(isinstance(operand, Tensor) and operand.ndim > 0 for operand in operands)


def dtypes_of(*operands: object) -> set[torch.dtype]:
    return {operand.dtype for operand in operands if isinstance(operand, Tensor)}


def reduced_rows(x: Tensor, dim: int | Sequence[int] | None) -> Tensor:
    """A matrix with the inputs of one element of a reduction's result in each row."""
    x = torch.atleast_1d(x)
    named = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    reduced = sorted(d % x.ndim for d in named)
    kept = [d for d in range(x.ndim) if d not in reduced]
    lengths = [math.prod(x.shape[d] for d in dims) for dims in (kept, reduced)]
    return x.permute(*kept, *reduced).reshape(lengths)


def fill(result: Tensor, values: Tensor) -> Tensor:
    """Eager's dtype, shape and strides with other values, given in row-major order."""
    return result.copy_(values.reshape(result.shape))


def running_sum(x: Tensor, dim: int = -1) -> Tensor:
    """Rounded to x's dtype at every step, which torch.cumsum is not."""
    narrow = {torch.float16: np.float16, torch.bfloat16: ml_dtypes.bfloat16, torch.float32: np.float32}
    steps = x.double().numpy().astype(narrow.get(x.dtype, np.float64))
    with np.errstate(all="ignore"):
        sums = np.add.accumulate(steps, axis=dim, dtype=steps.dtype)
    return torch.from_numpy(sums.astype(np.float64)).to(x.dtype)


def misread(x: Tensor, *, strides: Sequence[int] | None = None, offset: int | None = None) -> Tensor:
    """What a kernel sees if it has x's strides or offset wrong. x itself if that would leave the storage."""
    strides = x.stride() if strides is None else strides
    offset = x.storage_offset() if offset is None else offset
    last = offset + sum((size - 1) * stride for size, stride in zip(x.shape, strides, strict=True))
    inside = x.numel() > 0 and last * x.element_size() < x.untyped_storage().nbytes()
    return x.as_strided(x.shape, strides, offset) if inside else x


def row_major_strides(x: Tensor) -> list[int]:
    return [math.prod(x.shape[d + 1 :]) for d in range(x.ndim)]
