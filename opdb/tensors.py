"""Tensors as plain data, the layouts they are tried in, and the way to and from real tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import torch

from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Array
from dtconform.reference.calls import DEFAULT_FLOAT64
from dtconform.reference.dtypes import Category, DType
from dtconform.reference.layouts import Shape, Strides, channels_last_order, contiguous_strides, dense_strides

_GAP_VALUE = 77
"""Fills the storage between elements, so that reading it changes a result."""
_WIDE = (torch.int64, torch.int64, torch.float64, torch.complex128)


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


@cache
def our_dtype(dtype: torch.dtype) -> DType:
    return dt.lookup(dtype)


@contextmanager
def default_dtype(mode: str) -> Iterator[None]:
    """torch's default dtype as a case of this mode needs it."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64 if mode == DEFAULT_FLOAT64 else torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def to_array(tensor: torch.Tensor) -> Array:
    """The flat values as int64, float64 or complex128. uint64 wraps around."""
    wide = _WIDE[our_dtype(tensor.dtype).category]
    return tensor.to(wide).numpy(force=True).reshape(-1)


@dataclass(frozen=True)
class TensorSpec:
    dtype: DType
    shape: Shape
    strides: Strides
    offset: int = 0
    layout: str = "contiguous"
    requires_grad: bool = False

    @staticmethod
    @lru_cache(maxsize=16384)  # a run's cases share a few thousand
    def laid_out(dtype: DType, shape: Shape, layout: str = "contiguous") -> TensorSpec:
        return TensorSpec(dtype, shape, _LAYOUTS[layout][1](shape), int(layout == "offset"), layout)

    @classmethod
    def of(cls, tensor: torch.Tensor) -> TensorSpec:
        layout = "contiguous" if tensor.is_contiguous() else "strided"
        geometry = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        return cls(our_dtype(tensor.dtype), *geometry, layout)

    def __str__(self) -> str:
        text = f"{self.dtype}[{','.join(map(str, self.shape))}]"
        return text + f":{self.layout}" * (self.layout != "contiguous") + ":grad" * self.requires_grad

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    def build(self, values: Array) -> torch.Tensor:
        """A tensor of this kind from flat values. Where elements share an address, the last one counts."""
        if self.layout != "contiguous":
            addresses = _addresses(self.shape, self.strides, self.offset)
            storage = np.full(addresses.max() + 1, _GAP_VALUE, values.dtype)
            storage[addresses] = values
            values = storage
        # Copied, so that torch allocates and aligns the storage as it does for users' tensors.
        flat = torch.from_numpy(values).to(torch_dtype(self.dtype), copy=True)
        return flat.as_strided_(self.shape, self.strides, self.offset).requires_grad_(self.requires_grad)

    def array(self, values: object) -> Array:
        """Python values as the array that `build` takes."""
        kinds = {Category.FLOAT: np.float64, Category.COMPLEX: np.complex128}
        if self.dtype is dt.UINT64 and not isinstance(values, np.ndarray):
            return np.array(values, np.uint64).view(np.int64)
        return np.array(values, kinds.get(self.dtype.category, np.int64))


@lru_cache(maxsize=64)
def _addresses(shape: Shape, strides: Strides, offset: int) -> Array:
    steps = [np.arange(size) * stride for size, stride in zip(shape, strides, strict=True)]
    return np.ravel(sum(np.ix_(*steps), np.array(offset)))


def _last_first(shape: Shape) -> list[int]:
    return list(range(len(shape) - 1, -1, -1))


def _transposed(shape: Shape) -> Strides:
    last, before, *rest = _last_first(shape)
    return dense_strides(shape, [before, last, *rest])


def _permuted(shape: Shape) -> Strides:
    return dense_strides(shape, [0, *_last_first(shape)[:-1]])


def _sliced(shape: Shape) -> Strides:
    return tuple(2 * stride for stride in contiguous_strides(shape))


def _padded(shape: Shape) -> Strides:
    return contiguous_strides((*shape[:-1], shape[-1] + 3))


def _expanded(shape: Shape) -> Strides:
    return (0, *contiguous_strides(shape[1:]))


_LAYOUTS: dict[str, tuple[Callable[[Shape], bool], Callable[[Shape], Strides]]] = {
    "contiguous": (lambda shape: True, contiguous_strides),
    "offset": (lambda shape: True, contiguous_strides),
    "sliced": (lambda shape: math.prod(shape) > 1, _sliced),
    "expanded": (lambda shape: len(shape) > 0 and shape[0] > 1, _expanded),
    "transposed": (lambda shape: len(shape) >= 2 and min(shape[-2:]) > 1, _transposed),
    "padded": (lambda shape: math.prod(shape[:-1]) > 1, _padded),
    "permuted": (lambda shape: len(shape) >= 3 and min(shape) > 1, _permuted),
    "channels-last": (
        lambda shape: len(shape) in (4, 5) and min(shape[1:]) > 1,
        lambda shape: dense_strides(shape, channels_last_order(shape)),
    ),
}
LAYOUTS = tuple(_LAYOUTS)


@cache
def layouts_for(shape: Shape) -> tuple[str, ...]:
    """The layouts that make a difference to this shape, simplest first."""
    if 0 in shape:
        return ("contiguous",)
    return tuple(name for name, (applies, _) in _LAYOUTS.items() if applies(shape))
