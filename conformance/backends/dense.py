"""Tensors on their way to and from runtimes that know only dense memory. Every bit is kept."""

import ctypes
from collections.abc import Sequence

import torch
from torch import Tensor


def dense(tensor: Tensor, channels_last: bool = False) -> Tensor:
    """The tensor itself if it fills its storage in order, so that a write to it is seen; else such a copy."""
    kept = channels_last and tensor.is_contiguous(memory_format=torch.channels_last) and not tensor.is_contiguous()
    like = torch.empty_like(tensor, memory_format=torch.channels_last if kept else torch.contiguous_format)
    return tensor if tensor.stride() == like.stride() and not tensor.storage_offset() else like.copy_(tensor)


def tensor_at(address: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A dense result, taken out of memory that the runtime will reuse."""
    tensor = torch.empty(tuple(shape), dtype=dtype)
    ctypes.memmove(tensor.data_ptr(), address, tensor.nbytes)
    return tensor
