"""IREE's LLVM CPU target, on torch-mlir's import of the program."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from signal import Signals

import iree.compiler
import numpy as np
import torch
from iree import runtime
from torch import Tensor
from torch.export import ExportedProgram
from torch_mlir import ir

from dtconform.conformance.backend import Crashed, Outcome, Unsupported
from dtconform.conformance.backends.dense import tensor_at
from dtconform.conformance.backends.from_export import StagedCompiler
from dtconform.conformance.backends.torch_dialect import (
    CONTEXT,
    MLIR_REFUSAL,
    decompositions,
    import_program,
    main_of,
    unsigned_results,
    with_sign,
)

FLAGS = [
    "--iree-input-type=torch",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--mlir-disable-threading",
]
ELEMENT_TYPES = {
    "BOOL_8": torch.bool,
    "FLOAT_8_E4M3_FN": torch.float8_e4m3fn,
    "FLOAT_8_E4M3_FNUZ": torch.float8_e4m3fnuz,
    "FLOAT_8_E5M2": torch.float8_e5m2,
    "FLOAT_8_E5M2_FNUZ": torch.float8_e5m2fnuz,
    "BFLOAT_16": torch.bfloat16,
    **{f"FLOAT_{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{f"COMPLEX_{bits}": getattr(torch, f"complex{bits}") for bits in (64, 128)},
    **{f"INT_{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
}
COMPLEX_32 = 0x23000020
"""The runtime returns this type, though its Python binding has no name for it."""
_LOCATED_ERRORS = (
    r"<stdin>:(?P<line>\d+):\d+: error: (?P<message>.*)",
    r"error: (?P<message>undefined symbol.*)\n>>> referenced by <stdin>:(?P<line>\d+)",
)

Built = tuple[bytes, str, list[bool]]
"""A binary, the name of a function in it, and which of its results are unsigned."""


def compile_text(text: str) -> bytes:
    return iree.compiler.compile_str(text, extra_args=FLAGS)


def build(module: ir.Module) -> Built:
    return compile_text(str(module)), "main", unsigned_results(module)


class Function:
    def __init__(self, built: Built) -> None:
        binary, name, self.unsigned = built
        self.device, instance = runtime.get_device("local-sync"), runtime.VmInstance()
        module = runtime.VmModule.copy_buffer(instance, binary)
        self.context = runtime.VmContext(instance, [runtime.create_hal_module(instance, self.device), module])
        self.function = module.lookup_function(name)

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        arguments, results = runtime.VmVariantList(len(inputs)), runtime.VmVariantList(len(self.unsigned))
        for tensor in inputs:
            arguments.push_ref(self.to_view(tensor))
        self.context.invoke(self.function, arguments, results)
        views = [results.get_as_object(place, runtime.HalBufferView) for place in range(len(results))]
        return [self.to_torch(view, unsigned) for view, unsigned in zip(views, self.unsigned, strict=True)]

    def to_view(self, tensor: Tensor) -> runtime.HalBufferView:
        names = [name for name, dtype in ELEMENT_TYPES.items() if tensor.dtype in (dtype, with_sign(dtype, True))]
        if not names:
            raise NotImplementedError(f"the runtime has no type for {tensor.dtype}")
        content = tensor.reshape(-1).view(torch.uint8).numpy()
        memory, usage = runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT
        buffer = self.device.allocator.allocate_buffer_copy(memory, usage, self.device, content)
        return runtime.HalBufferView(buffer, list(tensor.shape), getattr(runtime.HalElementType, names[0]))

    def to_torch(self, view: runtime.HalBufferView, unsigned: bool) -> Tensor:
        dtypes = {getattr(runtime.HalElementType, name).value: dtype for name, dtype in ELEMENT_TYPES.items()}
        dtype = (dtypes | {COMPLEX_32: torch.complex32})[view.element_type]
        memory = view.map().asarray([view.byte_length], np.dtype(np.uint8))
        return tensor_at(memory.ctypes.data, view.shape, with_sign(dtype, unsigned))


class Iree(StagedCompiler):
    name, distribution = "iree", "iree-base-compiler"
    decompositions = staticmethod(decompositions)
    refusal = rf"{MLIR_REFUSAL}|custom op 'torch\S+ is unknown|undefined symbol"
    promises = replace(StagedCompiler.promises, subnormals=False)  # its runtime flushes them on purpose
    pack_size = 32
    noise = r"(?s)Error invoking IREE.*?(?=Error code)|Error code: 1\s+Diagnostics:|<stdin>:\d+:\d+: |Invoked with:.*"

    def __init__(self) -> None:
        self.steps = {"import": import_program, "build": build, "load": Function}

    def failure(self, error: BaseException, stage: str) -> Outcome:
        if killed := re.search(r"Error code: -(\d+)", str(error)):
            return Outcome(error=Crashed(f"killed by {Signals(int(killed[1])).name}: iree-compile"), stage=stage)
        return super().failure(error, stage)

    def loaders(self, programs: Sequence[ExportedProgram]) -> list[Callable[[], Outcome]]:
        imported = [self.advance(Outcome(program), "import") for program in programs]
        modules = {f"case{place}": each.outputs for place, each in enumerate(imported) if not each.error}
        built = self._build_together(modules)
        return [partial(self.advance, built.get(f"case{place}", each), "load") for place, each in enumerate(imported)]

    def _build_together(self, modules: dict[str, ir.Module]) -> dict[str, Outcome]:
        """As the functions of one module, since most of a build's time does not depend on its size."""
        if len(modules) <= 1:
            return {name: self.advance(Outcome(module), "build") for name, module in modules.items()}
        text = _joined(modules)
        try:
            binary = compile_text(text)
        except iree.compiler.CompilerToolError as error:
            failures = _failures(text, str(error))
        else:
            return {name: Outcome((binary, name, unsigned_results(module))) for name, module in modules.items()}
        # A refusal is taken from the pack's diagnostics; an error must show again alone.
        outcomes = {name: self.failure(RuntimeError(message), "build") for name, message in failures.items()}
        built = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome.error, Unsupported)}
        rest = [name for name in modules if name not in failures]
        parts = [[name] for name in failures if name not in built] + ([rest] if failures else [rest[::2], rest[1::2]])
        for part in parts:
            built |= self._build_together({name: modules[name] for name in part})
        return built


def _joined(modules: dict[str, ir.Module]) -> str:
    joined = ir.Module.create(ir.Location.unknown(CONTEXT))
    for name, module in modules.items():
        ir.SymbolTable.set_symbol_name(main_of(module).clone(ir.InsertionPoint(joined.body)), name)
    return str(joined)


def _failures(text: str, diagnostics: str) -> dict[str, str]:
    """The first error that lies in each function."""
    lines, failures = text.splitlines(), dict[str, str]()
    for error in (found for pattern in _LOCATED_ERRORS for found in re.finditer(pattern, diagnostics)):
        for name in re.findall(r"func\.func @(\w+)", "".join(lines[: int(error["line"])]))[-1:]:
            failures.setdefault(name, error["message"])
    return failures
