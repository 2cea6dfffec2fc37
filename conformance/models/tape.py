"""The torch calls of one eager run, at the level at which a compiler is handed them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle
from torch.utils.weak import WeakIdKeyDictionary

from dtconform.conformance.memory import replicate
from dtconform.conformance.models.callees import Callee
from dtconform.conformance.torch_private import tree_leaves, tree_map_only, write_count

_OPENED = {torch.nn.functional.multi_head_attention_forward}
"""Whole layers that arrive as one call. Their ops are recorded instead, where torch has the means."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor as one step leaves it."""

    number: int
    constant: Tensor | None = None
    """The tensor, if it is neither an input nor a step's result: a weight, for one."""

    def __repr__(self) -> str:
        return f"t{self.number}"


@dataclass(eq=False)
class Step:
    callee: Callee
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    """Both hold values in the places of tensors."""
    operands: list[Value]
    module: str
    autocast: torch.dtype | None
    results: list[Value | None] = field(default_factory=list)
    """None for a member of the result that is no tensor."""
    returns: str = "tensor"
    """Or `sequence`, or `nothing` for a call whose result is its first operand, changed."""


Observer = Callable[[Step, Sequence[Tensor], Sequence[Tensor]], None]
"""Is shown a step, its operands as they were before it, and its results."""
Locator = Callable[[Any], str]
"""The path of the module that is calling a function."""


@contextmanager
def module_paths(model: torch.nn.Module) -> Iterator[Locator]:
    # Each process numbers hooks from 0, so a new one could take the place of one that was pickled with the model.
    RemovableHandle.next_id += 2**32
    stack = [""]

    def enter(path: str, *_: Any) -> None:
        stack.append(path)

    def leave(*_: Any) -> None:
        stack.pop()

    with ExitStack() as hooks:
        for path, module in model.named_modules():
            if isinstance(module, torch.jit.ScriptModule):  # it takes no hooks
                continue
            # Before the module's own hooks, which may compute its weights.
            hooks.enter_context(module.register_forward_pre_hook(partial(enter, path), prepend=True))
            hooks.enter_context(module.register_forward_hook(leave, always_call=True))
        yield lambda func: stack[-1]


def is_plain(tensor: Tensor) -> bool:
    """Whether it is a block of memory, which a sparse tensor or one inside `vmap` or `grad` is not."""
    return tensor.layout is torch.strided and not tensor.is_nested and torch.func.debug_unwrap(tensor) is tensor


def holds_floats(tensor: Tensor) -> bool:
    """Whether it is plain and has any, of 16 bits or more. Few ops take narrower ones."""
    return is_plain(tensor) and tensor.is_floating_point() and tensor.itemsize > 1 and tensor.numel() > 0


def tensors_among(nest: Any) -> list[Tensor]:
    """Each once."""
    return list({id(leaf): leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor)}.values())


class Tape(TorchFunctionMode):
    def __init__(self, inputs: Sequence[Tensor], locate: Locator, observers: Sequence[Observer] = ()) -> None:
        super().__init__()
        self._locate, self._observers = locate, observers
        self._values, self._count = WeakIdKeyDictionary(), 0
        self._paused = False
        self.inputs = [self._new(tensor) for tensor in inputs]
        self.steps: list[Step] = []
        self.failed: tuple[Step, list[Tensor]] | None = None
        """The step that has just raised, and its operands."""

    def _new(self, tensor: Tensor, constant: bool = False) -> Value:
        self._values[tensor] = value = Value(self._count, tensor if constant else None)
        self._count += 1
        return value

    def value_of(self, tensor: Tensor) -> Value:
        return self._values[tensor] if tensor in self._values else self._new(tensor, constant=True)

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _OPENED and hasattr(torch.overrides, "redispatch_function"):
            with self:
                return torch.overrides.redispatch_function(func, types, args, kwargs)
        callee, tensors = Callee.of(func, sys._getframe(1)), tensors_among((args, kwargs))
        if self._paused or not all(map(is_plain, tensors)):
            return func(*args, **kwargs)
        operands = list(map(self.value_of, tensors))
        written_args, written_kwargs = tree_map_only(Tensor, self.value_of, (args, kwargs))
        written_args = written_args[::-1] if callee.reflected else written_args
        step = Step(
            callee, callee.op(tensors), written_args, written_kwargs, operands, self._locate(func), current_autocast()
        )
        before, counts = self._kept(step, tensors), list(map(write_count, tensors))
        self.failed = step, tensors
        result = func(*args, **kwargs)
        self.failed = None

        changed = [tensor for tensor, count in zip(tensors, counts, strict=True) if write_count(tensor) != count]
        changed = tensors if callee.name == "setitem" else changed  # inference mode counts no writes
        members = list(result) if isinstance(result, list | tuple) else changed[:1] if result is None else [result]
        if results := [member for member in members if isinstance(member, Tensor) and is_plain(member)]:
            step.returns = "sequence" if isinstance(result, list | tuple) else "nothing" if result is None else "tensor"
            step.results = [self._new(member) if isinstance(member, Tensor) else None for member in members]
            self.steps.append(step)
            with _without_autocast():
                for observer in self._observers:
                    observer(step, before, results)
        return result

    def _kept(self, step: Step, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Copies, since this step or a later one may write to them. Weights are too large for that."""
        if not self._observers or step.callee.is_attribute:
            return tensors
        copies = iter(replicate([t for t, value in zip(tensors, step.operands, strict=True) if value.constant is None]))
        return [next(copies) if value.constant is None else value.constant for value in step.operands]


def current_autocast() -> torch.dtype | None:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None


def _without_autocast() -> AbstractContextManager[Any]:
    return torch.autocast("cpu", enabled=False) if current_autocast() else nullcontext()
