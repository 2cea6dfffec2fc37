"""An exported program in MLIR's torch dialect, where torch-mlir and IREE both start."""

from __future__ import annotations

import torch
from torch.export import ExportedProgram
from torch_mlir import fx, ir
from torch_mlir.dialects.torch import register_dialect
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.extras.fx_importer import FxImporter

from dtconform.conformance.backends.torch_export import Decompositions

MLIR_REFUSAL = (
    r"Unknown conversion from|Could not map Torch dtype"
    r"|failed to legalize operation 'torch\.|[Uu]nimplemented|[Uu]nsupported"
)


def new_context() -> ir.Context:
    mlir = ir.Context()
    mlir.enable_multithreading(False)
    register_dialect(mlir)
    return mlir


CONTEXT = new_context()


def decompositions() -> Decompositions:
    return dict(get_decomposition_table())


def import_program(program: ExportedProgram) -> ir.Module:
    return fx.export_and_import(program, fx_importer=FxImporter(context=CONTEXT), decomposition_table={})


def main_of(module: ir.Module) -> ir.OpView:
    return ir.SymbolTable(module.operation)["main"]


def unsigned_results(module: ir.Module) -> list[bool]:
    """Integers lose their sign in lowering, and only the torch dialect's signature has it."""
    return [",ui" in str(kind) for kind in main_of(module).type.results]


def with_sign(signless: torch.dtype, unsigned: bool) -> torch.dtype:
    """The width is always that of the compiled result."""
    return getattr(torch, str(signless).replace("torch.int", "uint"), signless) if unsigned else signless
