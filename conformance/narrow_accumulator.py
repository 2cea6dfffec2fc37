"""Eager with its sums taken one term at a time in a narrow type, to compare a suspect result with."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from dtconform.conformance.aten_classes import base_name
from dtconform.conformance.torch_private import TorchDispatchMode, named_arguments
from dtconform.opdb.tensors import torch_dtype
from dtconform.reference.dtypes import DType

_MOST_TERMS = 2**24


class NarrowAccumulator(TorchDispatchMode):
    def __init__(self, dtype: DType) -> None:
        super().__init__()
        self._dtype = torch_dtype(dtype)
        self.used = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = op(*args, **(kwargs or {})), base_name(op)
        if name in ("sum", "mean", "cumsum") and args[0].ndim and args[0].numel():
            dim = named_arguments(op, args, kwargs or {}).get("dim")
            dims = [dim] if isinstance(dim, int) else dim or list(range(args[0].ndim))
            terms = args[0].to(result.dtype).movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))
            sums = self._running_sums(terms)
            total = sums.movedim(-1, dims[0]) if name == "cumsum" else sums[..., -1]
            total = total / terms.shape[-1] if name == "mean" else total
        elif name in ("mm", "bmm", "mv", "dot") and args[1].numel():
            if result.numel() * args[0].shape[-1] > _MOST_TERMS:
                raise MemoryError("the product has too many terms to hold at once")
            left, right = args[0].double(), args[1].double()
            terms = left * right if right.ndim == 1 else left.unsqueeze(-2) * right.mT.unsqueeze(-3)
            total = self._running_sums(terms)[..., -1]
        else:
            return result
        self.used = True
        return total.reshape(result.shape).to(result.dtype)

    def _running_sums(self, terms: Tensor) -> Tensor:
        return torch.stack(list(accumulate(terms.to(self._dtype).unbind(-1))), -1).double()
