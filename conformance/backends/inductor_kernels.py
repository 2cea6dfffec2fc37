"""One C++ kernel for each case of an Inductor pack, all built by one run of the C++ compiler.

Left alone, Inductor puts a pack's loops into one function, and one bad loop then costs several compilations
to find. Here a kernel that fails to build, or raises, spoils only its own case. Kernels and compiler flags are
Inductor's own; only the Python binding is shared. Built on Inductor's private names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.codegen.cpp import CppScheduling
from torch._inductor.exc import CppCompileError
from torch.overrides import TorchFunctionMode

from dtconform.conformance.backend import Draw, Outcome, Program
from dtconform.conformance.torch_private import call_on_fakes, tree_leaves, tree_map_only

Kernel = tuple[tuple[str, ...], str]
"""Parameter types and source."""

_HEADER = "#include <torch/csrc/inductor/cpp_prefix.h>"
_DIAGNOSTIC = re.compile(
    r"^(?:kernel_(?P<kernel>\d+)|\S+?):[\d:]* +(?P<what>error|required from here|In |At global scope)", re.MULTILINE
)
_load = CppPythonBindingsCodeCache.load_pybinding


class Postponed(Exception):
    """Stops compiled code from running before every kernel is known."""


class KernelBatch(TorchFunctionMode):
    """As a torch function mode it also sees the eager kernels that Inductor falls back to."""

    def __init__(self, pack: Sequence[Program]) -> None:
        super().__init__()
        self._pack = pack
        self._unbuilt: dict[Kernel, None] = {}
        self._built: dict[Kernel, Callable[..., None] | CppCompileError] = {}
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
        self._build_waiting()

    def _build_waiting(self) -> None:
        if self._unbuilt:
            self._build(list(self._unbuilt))
            self._unbuilt.clear()

    @contextmanager
    def running(self, draw: Draw) -> Iterator[dict[int, Outcome]]:
        """Around a call of the pack. Gives the programs whose kernels failed."""
        inputs = [program.inputs if given is None else given for program, given in zip(self._pack, draw, strict=True)]
        self._owners = {_address(tensor): place for place, tensors in enumerate(inputs) for tensor in tensors}
        self._idle = {place for place, given in enumerate(draw) if given is None}
        self._failures = {}
        with (
            patch.object(CppScheduling, "MAX_FUSED_KERNEL_ARGS_NUM", 0),
            patch.object(AsyncCompile, "cpp_pybinding", self._defer),
        ):
            yield self._failures

    def _defer(self, types: Sequence[str], source: str) -> Callable[..., None]:
        kernel = tuple(types), source
        if kernel not in self._built:
            self._unbuilt[kernel] = None
        return partial(self._call, kernel)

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
            self._build_waiting()
            built, typed = self._built[kernel], list(zip(kernel[0], arguments, strict=True))
            read = [argument for kind, argument in typed if kind.startswith("const")]
            owner = self._owner(read or arguments[: "in_out_ptr" in kernel[1]], arguments)
            try:
                if isinstance(built, CppCompileError):
                    raise built
                if owner not in self._idle:
                    built(*arguments)
            except RuntimeError as error:
                if owner is None:
                    raise
                self._failures.setdefault(owner, Outcome(error=error, stage="compile" if error is built else "run"))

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

    def _build(self, kernels: Sequence[Kernel]) -> None:
        plain = [k for k in kernels if k[1].lstrip().startswith(_HEADER) and all(map(_fits_int64, k[0]))]
        while together := [kernel for kernel in plain if kernel not in self._built]:
            try:
                dispatch = _load(["int64_t", "const int64_t*"], _joined(together))
                self._built |= {kernel: partial(_call_joined, dispatch, n) for n, kernel in enumerate(together)}
            except CppCompileError as error:
                if not (blamed := _blamed(error.output)):
                    break
                self._built |= {together[n]: CppCompileError(error.cmd, output) for n, output in blamed.items()}
        for types, source in (kernel for kernel in kernels if kernel not in self._built):
            try:
                self._built[types, source] = _load(list(types), source)
            except CppCompileError as error:
                self._built[types, source] = error


def _fits_int64(kind: str) -> bool:
    return "*" in kind or kind.endswith("int64_t")


def _address(value: object) -> int:
    """Zero for whatever holds no memory."""
    return value.untyped_storage().data_ptr() if isinstance(value, Tensor) else 0


def _stand_in(func: Any, args: Any, kwargs: Any) -> Any:
    """Results of the form that the compiled code expects of a call that failed. Nothing judges them."""
    traced, _ = call_on_fakes(lambda: func(*args, **kwargs), ())
    return tree_map_only(Tensor, lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype), traced)


def _joined(kernels: Sequence[Kernel]) -> str:
    lines, calls = [_HEADER], []
    for number, (types, source) in enumerate(kernels):
        lines += [
            f"#define kernel kernel_{number}",
            f'#line 1 "kernel_{number}"',
            source.replace(_HEADER, ""),
            "#undef kernel",
        ]
        arguments = ", ".join(f"({kind})addresses[{place}]" for place, kind in enumerate(types))
        calls.append(f"case {number}: return kernel_{number}({arguments});")
    dispatch = 'extern "C" void kernel(int64_t number, const int64_t* addresses) { switch (number) {'
    return "\n".join([*lines, '#line 1 "dispatch"', dispatch, *calls, "} }"])


def _call_joined(dispatch: Callable[..., None], number: int, *arguments: Tensor | int) -> None:
    dispatch(number, torch.tensor([a.data_ptr() if isinstance(a, Tensor) else a for a in arguments]))


def _blamed(output: str) -> dict[int, str]:
    """The kernels that the compiler's errors lie in or come from, each with its first error."""
    blamed: dict[int, str] = {}
    origin = None  # of the template that the compiler is speaking of, be it in errors or in warnings
    for line in _DIAGNOSTIC.finditer(output):
        if line["what"] != "error":
            origin = line if line["what"] == "required from here" and line["kernel"] else None
        elif place := (line if line["kernel"] else origin):
            blamed.setdefault(int(place["kernel"]), output[place.start() : place.start() + 4000])
    return blamed
