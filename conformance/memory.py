"""Tensors as blocks of memory: exact replicas, aliasing, and changes."""

from collections.abc import Sequence

import torch
from torch import Tensor


def _bytes(tensor: Tensor) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def replicate(tensors: Sequence[Tensor], device: str = "cpu", gradients: bool = True) -> tuple[Tensor, ...]:
    """Fresh copies with the same strides, offsets, gaps and sharing of memory."""
    storages: dict[torch.UntypedStorage, torch.UntypedStorage] = {}
    replicas: dict[int, Tensor] = {}
    for tensor in tensors:
        storage = tensor.untyped_storage()
        if storage not in storages:
            storages[storage] = _bytes(tensor).to(device, copy=True).untyped_storage()
        replica = torch.empty(0, dtype=tensor.dtype, device=device)
        replica.set_(storages[storage], tensor.storage_offset(), tensor.shape, tensor.stride())
        replicas[id(tensor)] = replica.requires_grad_() if gradients and tensor.requires_grad else replica
    return tuple(replicas[id(tensor)] for tensor in tensors)


def changed(original: Tensor, replica: Tensor) -> bool:
    """Whether a replica's geometry or memory, gaps included, is no longer the original's."""
    if (original.shape, original.stride(), original.dtype) != (replica.shape, replica.stride(), replica.dtype):
        return True
    return not torch.equal(_bytes(original), _bytes(replica).cpu())


def shares_memory(a: Tensor, b: Tensor, real: bool) -> bool:
    """`real` tensors have addresses, and may share memory through different storage objects."""
    first, second = a.untyped_storage(), b.untyped_storage()
    if first is second or not real:
        return first is second
    start, other = first.data_ptr(), second.data_ptr()
    return start < other + second.nbytes() and other < start + first.nbytes()


def aliases(outputs: Sequence[Tensor], inputs: Sequence[Tensor], real: bool = True) -> list[int | None]:
    """For each output, the first input whose memory it shares."""
    return [
        next((i for i, given in enumerate(inputs) if shares_memory(output, given, real)), None)
        if output.numel()
        else None
        for output in outputs
    ]
