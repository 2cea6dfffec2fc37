"""One C++ kernel for each case of an Inductor pack, all built by one run of the C++ compiler.

Left alone, Inductor puts a pack's loops into one function, and one bad loop then costs several compilations
to find. Here a kernel that fails to build, or raises, spoils only its own case. Kernels and compiler flags are
Inductor's own; only the Python binding is shared. Built on Inductor's private names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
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

from dtconform.conformance.backend import Outcome

Kernel = tuple[tuple[str, ...], str]
"""Parameter types and source."""

_HEADER = "#include <torch/csrc/inductor/cpp_prefix.h>"
_load = CppPythonBindingsCodeCache.load_pybinding


class KernelBatch:
    def __init__(self) -> None:
        self._unbuilt: dict[Kernel, None] = {}
        self._built: dict[Kernel, Callable[..., None] | CppCompileError] = {}
        self._owners: dict[int, int] = {}
        self._failures: dict[int, Outcome] = {}

    @contextmanager
    def running(self, inputs: Sequence[Sequence[Tensor]]) -> Iterator[dict[int, Outcome]]:
        """Around a call of the pack on each program's inputs. Gives the programs whose kernels failed."""
        self._owners = {_address(tensor): place for place, tensors in enumerate(inputs) for tensor in tensors}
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

    def _call(self, kernel: Kernel, *arguments: Any) -> None:
        if self._unbuilt:
            self._build(list(self._unbuilt))
            self._unbuilt.clear()
        built = self._built[kernel]
        try:
            if isinstance(built, CppCompileError):
                raise built
            built(*arguments)
        except RuntimeError as error:
            owners = {self._owners.get(_address(a)) for a in arguments if isinstance(a, Tensor)} - {None}
            if len(owners) != 1:
                raise
            self._failures.setdefault(
                owners.pop() or 0, Outcome(error=error, stage="compile" if error is built else "run")
            )

    def _build(self, kernels: Sequence[Kernel]) -> None:
        plain = [k for k in kernels if k[1].lstrip().startswith(_HEADER) and all("*" in kind for kind in k[0])]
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


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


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


def _call_joined(dispatch: Callable[..., None], number: int, *tensors: Tensor) -> None:
    dispatch(number, torch.tensor([tensor.data_ptr() for tensor in tensors]))


def _blamed(output: str) -> dict[int, str]:
    """The kernels that the compiler's errors lie in or come from, each with its first error."""
    places = re.finditer(r"^kernel_(\d+):[\d:]+ +(?:error|required from here)", output, re.MULTILINE)
    return {int(place[1]): output[place.start() : place.start() + 4000] for place in reversed(list(places))}
