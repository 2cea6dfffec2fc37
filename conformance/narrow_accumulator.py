"""Eager with its sums taken one term at a time in a narrow type, to compare a suspect result with."""

from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from dtconform.conformance.aten_classes import base_name
from dtconform.conformance.torch_private import TorchDispatchMode, named_arguments
from dtconform.reference.dtypes import DType


class NarrowAccumulator(TorchDispatchMode):
    def __init__(self, dtype: DType) -> None:
        super().__init__()
        self._dtype = getattr(ml_dtypes, dtype.name, dtype.name)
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
            left, right = args[0].double(), args[1].double()
            terms = left * right if right.ndim == 1 else left.unsqueeze(-2) * right.mT.unsqueeze(-3)
            total = self._running_sums(terms)[..., -1]
        else:
            return result
        self.used = True
        return total.reshape(result.shape).to(result.dtype)

    def _running_sums(self, terms: Tensor) -> Tensor:
        narrow = terms.double().numpy().astype(self._dtype)
        return torch.from_numpy(np.add.accumulate(narrow, axis=-1, dtype=narrow.dtype).astype(np.float64))
