"""Building many of Inductor's C++ kernels in one run of the C++ compiler.

Kernels and compiler flags are Inductor's own; only the Python binding is shared. Built on Inductor's private names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch import Tensor
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.exc import CppCompileError

Kernel = tuple[tuple[str, ...], str]
"""Parameter types and source."""

_HEADER = "#include <torch/csrc/inductor/cpp_prefix.h>"
_DIAGNOSTIC = re.compile(
    r"^(?:kernel_(?P<kernel>\d+)|\S+?):[\d:]* +(?P<what>error|required from here|In |At global scope)", re.MULTILINE
)
_load = CppPythonBindingsCodeCache.load_pybinding
_simplify = lru_cache(maxsize=None, typed=True)(sympy.simplify)
"""A pack's kernels ask for the same index expressions again and again, more than Inductor's own small caches hold."""


class JointBuild:
    def __init__(self) -> None:
        self._waiting: dict[Kernel, None] = {}
        self._built: dict[Kernel, Callable[..., None] | CppCompileError] = {}

    @contextmanager
    def deferring(self, call: Callable[..., None]) -> Iterator[None]:
        """Code that is compiled in here leaves its kernels waiting, and runs each as `call(kernel, *arguments)`."""

        def defer(_: AsyncCompile, types: Sequence[str], source: str) -> Callable[..., None]:
            kernel = tuple(types), source
            if kernel not in self._built:
                self._waiting[kernel] = None
            return partial(call, kernel)

        with patch.object(AsyncCompile, "cpp_pybinding", defer), patch.object(sympy, "simplify", _simplify):
            yield

    def function(self, kernel: Kernel) -> Callable[..., None]:
        """Raises if this kernel does not build."""
        self.build_waiting()
        if isinstance(built := self._built[kernel], CppCompileError):
            raise built
        return built

    def build_waiting(self) -> None:
        kernels = list(self._waiting)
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
        self._waiting.clear()


def compile_jointly(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Any:
    """Inductor as a `torch.compile` back end, with one build for the forward graph and one for the backward."""
    build = JointBuild()
    deferring = build.deferring(lambda kernel, *arguments: build.function(kernel)(*arguments))
    return compile_fx(graph, examples, inner_compile=deferring(compile_fx_inner))


def _fits_int64(kind: str) -> bool:
    return "*" in kind or kind.endswith("int64_t")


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
