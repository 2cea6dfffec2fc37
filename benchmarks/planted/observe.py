"""Running one call on copies of its inputs, and naming the ways in which two such runs differ."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from planted.harness import BrokenPlant, Plant, eager_function


@dataclass(frozen=True)
class Observed:
    inputs: list[Tensor]
    """As the call left them."""
    outputs: list[Tensor] | None
    """None if it raised."""

    def aliases(self) -> list[bool]:
        return [_share_memory(output, x) for output in self.outputs or () for x in self.inputs]

    def strides(self) -> list[list[int]]:
        """Those that mean something."""
        filled = [output for output in self.outputs or () if output.numel()]
        return [[x.stride(d) for d in range(x.ndim) if x.size(d) > 1] for x in filled]


def _share_memory(a: Tensor, b: Tensor) -> bool:
    return a.numel() > 0 and a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def _replica(x: Tensor) -> Tensor:
    x = x.resolve_conj().resolve_neg()
    return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def observe(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Observed:
    args, kwargs = tree_map_only(Tensor, _replica, (args, kwargs))
    try:
        outputs = _tensors(function(*args, **kwargs))
    except BrokenPlant:
        raise
    except Exception:
        outputs = None
    return Observed(_tensors((args, kwargs)), outputs)


def observe_witness(plant: Plant) -> tuple[Observed, Observed]:
    """Eager's run and the plant's."""
    op = eager_function(plant.ops[0])
    args, kwargs = plant.witness(lambda *args, **kwargs: (args, kwargs))
    return observe(op, args, kwargs), observe(partial(plant, op), args, kwargs)


def same_bits(a: Tensor, b: Tensor) -> bool:
    def bits(x: Tensor) -> Tensor:
        return x.new_empty(x.shape).copy_(x).view(-1).view(torch.uint8)

    return torch.equal(bits(a), bits(b))


def close(a: Tensor, b: Tensor) -> bool:
    """Default tolerances. NaN matches NaN, as in PyTorch's own tests, or eager would differ from itself."""
    if same_bits(a, b):
        return True
    try:
        torch.testing.assert_close(b, a, equal_nan=True)
    except AssertionError:
        return False
    return True


def differences(eager: Observed, actual: Observed, agree: Callable[[Tensor, Tensor], bool]) -> set[str]:
    """The kinds of mismatch, with values judged by `agree`."""
    if eager.outputs is None:
        return set() if actual.outputs is None else {"accepts-invalid"}
    if actual.outputs is None:
        return {"error"}
    pairs = list(zip(eager.outputs, actual.outputs, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return {"shape"}
    if any(a.dtype != b.dtype for a, b in pairs):
        return {"dtype"}
    holds = {
        "value": all(agree(a, b) for a, b in pairs),
        "layout": eager.strides() == actual.strides(),
        "alias": eager.aliases() == actual.aliases(),
        "mutation": all(map(same_bits, eager.inputs, actual.inputs)),
    }
    return {kind for kind, held in holds.items() if not held}
