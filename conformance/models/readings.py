"""Other ways to run a function: in float64, and with the rounding errors of some other correct compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from dtconform.conformance.memory import replicate, shares_memory
from dtconform.conformance.models.tape import holds_floats, is_plain, tensors_among
from dtconform.conformance.torch_private import tree_map_only
from dtconform.opdb.tensors import default_dtype, our_dtype
from dtconform.reference.accuracy import allowed_ulps
from dtconform.reference.calls import DEFAULT_FLOAT64

Function = Callable[..., Sequence[Tensor]]

_WIDER = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64),
    **dict.fromkeys((torch.complex32, torch.complex64), torch.complex128),
}
_NARROWING = (Tensor.half, Tensor.bfloat16, Tensor.float)


class _Widening(TorchFunctionMode):
    """Unlike `Module.double`, it also reaches constants, and the casts that a model makes for itself."""

    def __init__(self) -> None:
        super().__init__()
        self._copies = WeakIdKeyDictionary()

    def _wide(self, tensor: Tensor) -> Tensor:
        if tensor.dtype in _WIDER and tensor not in self._copies:
            self._copies[tensor] = tensor.to(_WIDER[tensor.dtype])
        return self._copies.get(tensor, tensor)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(Tensor, self._wide, (args, kwargs or {}))
        args, kwargs = tree_map_only(torch.dtype, lambda dtype: _WIDER.get(dtype, dtype), (args, kwargs))
        return (Tensor.double if func in _NARROWING else func)(*args, **kwargs)


def in_float64(fn: Function, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    with default_dtype(DEFAULT_FLOAT64), _Widening():
        return fn(*replicate(inputs))


class _Jitter(TorchFunctionMode):
    """Moves each op's result by up to half of what the value rule allows one op."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A compiler that folds a batch norm or a scale into a weight rounds that weight again.
        if tensors_among(args[1:]):
            args, kwargs = tree_map_only(torch.nn.Parameter, lambda weight: self._moved(weight, 1), (args, kwargs))
        result, operands = func(*args, **kwargs or {}), tensors_among((args, kwargs))
        for tensor in tensors_among(result):
            if holds_floats(tensor) and not any(shares_memory(tensor, o, False) for o in operands if is_plain(o)):
                tensor.copy_(self._moved(tensor, allowed_ulps(our_dtype(tensor.dtype))))
        return result

    def _moved(self, tensor: Tensor, roundoffs: int) -> Tensor:
        # Masks, counts and positions are exact on any compiler.
        if not holds_floats(tensor) or torch.equal(tensor, tensor.round()):
            return tensor
        step = roundoffs * our_dtype(tensor.dtype).unit_roundoff
        factors = torch.empty_like(tensor, dtype=torch.promote_types(tensor.dtype, torch.float32))
        moved = factors.uniform_(1 - step, 1 + step, generator=self._generator).mul_(tensor).to(tensor.dtype)
        return moved.where(moved.isfinite(), tensor)


def jittered(fn: Function, inputs: Sequence[Tensor], seed: int) -> Sequence[Tensor]:
    with _Jitter(seed):
        return fn(*replicate(inputs))
