"""One C++ kernel for each case of an Inductor pack.

Left alone, Inductor puts a pack's loops into one function, and one bad loop then costs several compilations
to find. Here a kernel that fails to build, or raises, spoils only its own case. Built on Inductor's private names.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._inductor.codegen.cpp import CppScheduling
from torch._inductor.exc import CppCompileError
from torch.overrides import TorchFunctionMode

from dtconform.conformance.backend import Draw, Outcome, Program
from dtconform.conformance.backends.inductor_build import JointBuild, Kernel
from dtconform.conformance.torch_private import call_on_fakes, tree_leaves, tree_map_only


class Postponed(Exception):
    """Stops compiled code from running before every kernel is known."""


class KernelBatch(TorchFunctionMode):
    """As a torch function mode it also sees the eager kernels that Inductor falls back to."""

    def __init__(self, pack: Sequence[Program]) -> None:
        super().__init__()
        self._pack, self._build = pack, JointBuild()
        self._owners: dict[int, int] = {}
        """The program whose data each block of memory holds."""
        self._idle: set[int] = set()
        self._failures: dict[int, Outcome] = {}
        self._collecting = False

    def __enter__(self) -> KernelBatch:
        if self._collecting:
            raise Postponed
        return super().__enter__()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Around the first call of each graph, which compiles it. The kernels of all are built at the end."""
        self._collecting = True
        with self.running([None] * len(self._pack)):
            yield
        self._collecting = False
        self._build.build_waiting()

    @contextmanager
    def running(self, draw: Draw) -> Iterator[dict[int, Outcome]]:
        """Around a call of the pack. Gives the programs whose kernels failed."""
        inputs = [program.inputs if given is None else given for program, given in zip(self._pack, draw, strict=True)]
        self._owners = {_address(tensor): place for place, tensors in enumerate(inputs) for tensor in tensors}
        self._idle = {place for place, given in enumerate(draw) if given is None}
        self._failures = {}
        with patch.object(CppScheduling, "MAX_FUSED_KERNEL_ARGS_NUM", 0), self._build.deferring(self._call):
            yield self._failures

    def _owner(self, read: Iterable[Any], written: Iterable[Any] = ()) -> int | None:
        """The one program that all the tensors read belong to. Those written belong to it from now on."""
        owners = {self._owners.get(address) for address in map(_address, read) if address}
        owner = owners.pop() if len(owners) == 1 else None
        for address in map(_address, written):
            self._owners.pop(address, None)
            self._owners |= {} if owner is None else {address: owner}
        return owner

    def _call(self, kernel: Kernel, *arguments: Any) -> None:
        with torch._C.DisableTorchFunction():
            read = [argument for kind, argument in zip(kernel[0], arguments, strict=True) if kind.startswith("const")]
            owner = self._owner(read or arguments[: "in_out_ptr" in kernel[1]], arguments)
            try:
                built = self._build.function(kernel)
                if owner not in self._idle:
                    built(*arguments)
            except RuntimeError as error:
                if owner is None:
                    raise
                stage = "compile" if isinstance(error, CppCompileError) else "run"
                self._failures.setdefault(owner, Outcome(error=error, stage=stage))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            if (owner := self._owner(tree_leaves(args))) is None:
                raise
            self._failures.setdefault(owner, Outcome(error=error, stage="run"))
            result = kwargs["out"] if "out" in kwargs else _stand_in(func, args, kwargs)
        if written := [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]:
            self._owner(tree_leaves(args), written)
        return result


def _address(value: object) -> int:
    """Zero for whatever holds no memory."""
    return value.untyped_storage().data_ptr() if isinstance(value, Tensor) else 0


def _stand_in(func: Any, args: Any, kwargs: Any) -> Any:
    """Results of the form that the compiled code expects of a call that failed. Nothing judges them."""
    traced, _ = call_on_fakes(lambda: func(*args, **kwargs), ())
    return tree_map_only(Tensor, lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype), traced)
