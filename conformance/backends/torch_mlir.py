"""torch-mlir's lowering to linalg, run as plain loops on MLIR's execution engine."""

from __future__ import annotations

import ctypes
import re
from typing import Any

import torch
from torch import Tensor
from torch_mlir import ir
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.extras.fx_importer import TORCH_DTYPE_TO_MLIR_TYPE_ASM
from torch_mlir.passmanager import PassManager

from dtconform.conformance.backends.dense import tensor_at
from dtconform.conformance.backends.from_export import StagedCompiler
from dtconform.conformance.backends.torch_dialect import (
    MLIR_REFUSAL,
    decompositions,
    import_program,
    main_of,
    unsigned_results,
    with_sign,
)

TO_LINALG = """
    func.func(torch-match-quantized-custom-ops), torchdynamo-export-to-torch-backend-pipeline,
    torch-backend-to-linalg-on-tensors-backend-pipeline
"""
# The wheel has no code generator. Ours must add no error: it fuses nothing, and takes its maths from libm.
TO_LOOPS = """
    func.func(refback-generalize-tensor-pad, refback-generalize-tensor-concat, tm-tensor-bufferize),
    one-shot-bufferize{
        copy-before-write bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map
    },
    refback-mlprogram-bufferize, convert-bufferization-to-memref,
    func.func(tm-tensor-to-loops, refback-munge-memref-copy, convert-linalg-to-loops),
    convert-complex-to-standard, math-extend-to-supported-types
"""
TO_LLVM = """
    convert-math-to-funcs, convert-math-to-llvm{approximate-log1p=false}, convert-math-to-libm,
    arith-emulate-unsupported-floats{source-types=bf16 target-type=f32}, arith-expand{include-bf16},
    expand-strided-metadata, lower-affine, convert-scf-to-cf, convert-to-llvm, reconcile-unrealized-casts
"""
LIBM_EXPM1 = "func.func private @expm1f(f32) -> f32 func.func private @expm1(f64) -> f64"
SIGNLESS = {text.removeprefix("s"): dtype for dtype, text in TORCH_DTYPE_TO_MLIR_TYPE_ASM.items()}

Lowered = tuple[ir.Module, list[tuple[int, torch.dtype]]]


def run_passes(module: ir.Module, passes: str) -> None:
    PassManager.parse(f"builtin.module({' '.join(passes.split())})", module.context).run(module.operation)


def to_linalg(module: ir.Module) -> Lowered:
    """Also gives each result's rank and dtype, as they are after lowering."""
    unsigned = unsigned_results(module)
    run_passes(module, TO_LINALG)
    kinds = zip(main_of(module).type.results, unsigned, strict=True)
    return module, [(kind.rank, with_sign(SIGNLESS[str(kind.element_type)], sign)) for kind, sign in kinds]


def to_llvm(lowered: Lowered) -> Lowered:
    module, results = lowered
    run_passes(module, TO_LOOPS)
    # MLIR would compute exp(x) - 1, which loses a small x.
    text = re.sub(r"math\.expm1 (%\S+) : f32", r"func.call @expm1f(\1) : (f32) -> f32", str(module))
    text = re.sub(r"math\.expm1 (%\S+) : f64", r"func.call @expm1(\1) : (f64) -> f64", text)
    module = ir.Module.parse(text.replace("func.func", f"{LIBM_EXPM1} func.func", 1), module.context)
    main_of(module).attributes["llvm.emit_c_interface"] = ir.UnitAttr.get(module.context)
    run_passes(module, TO_LLVM)
    return module, results


def narrowing(source: type, dtype: torch.dtype) -> Any:
    """A C function whose 16-bit result lies in the low half of a float's register."""

    def narrow(value: float) -> float:
        return torch.tensor([value, 0.0], dtype=torch.float64).to(dtype).view(torch.float32).item()

    return ctypes.CFUNCTYPE(ctypes.c_float, source)(narrow)


# LLVM calls these, and takes them from a runtime library that the wheel lacks.
BUILTINS = {
    "__truncdfhf2": narrowing(ctypes.c_double, torch.float16),
    "__truncdfbf2": narrowing(ctypes.c_double, torch.bfloat16),
    "__truncsfbf2": narrowing(ctypes.c_float, torch.bfloat16),
}


class Jitted:
    """A memref is passed as words: two addresses, an offset, the sizes and the strides."""

    def __init__(self, lowered: Lowered) -> None:
        module, self.results = lowered
        self.engine = ExecutionEngine(module, opt_level=0)
        for name, function in BUILTINS.items():
            self.engine.raw_register_runtime(name, ctypes.cast(function, ctypes.c_void_p))
        self.engine.lookup("main")

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        given = [[t.data_ptr(), t.data_ptr(), 0, *t.shape, *t.stride()] for t in inputs]
        returned = [0] * sum(3 + 2 * rank for rank, _ in self.results)
        memrefs = [(ctypes.c_int64 * len(words))(*words) for words in (returned, *given)]
        self.engine.invoke("main", *(ctypes.pointer(ctypes.pointer(memref)) for memref in memrefs))
        words, outputs = list(memrefs[0]), []
        for rank, dtype in self.results:
            outputs.append(tensor_at(words[1] + words[2] * dtype.itemsize, words[3 : 3 + rank], dtype))
            del words[: 3 + 2 * rank]
        return outputs


class TorchMlir(StagedCompiler):
    name = distribution = "torch-mlir"
    decompositions = staticmethod(decompositions)
    refusal = f"{MLIR_REFUSAL}|Unknown function main"  # its code calls something that no library here has
    noise = r"Failure while executing pass pipeline:|error: (?:\S+:\d+:\d+|unknown): |(?s:\n note: .*)"

    def __init__(self) -> None:
        self.steps = {"import": import_program, "linalg": to_linalg, "LLVM": to_llvm, "load": Jitted}
