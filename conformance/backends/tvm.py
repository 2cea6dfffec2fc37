"""TVM's Relax front end and its default LLVM build."""

from __future__ import annotations

import torch
import tvm
from torch import Tensor
from torch.export import ExportedProgram
from tvm.relax.frontend.torch import from_exported_program

from dtconform.conformance.backends.from_export import StagedCompiler
from dtconform.conformance.backends.torch_export import Decompositions


def decompositions() -> Decompositions:
    return torch.export.default_decompositions()


def to_relax(program: ExportedProgram) -> tvm.IRModule:
    return from_exported_program(program, run_ep_decomposition=False)


def build(module: tvm.IRModule) -> tvm.runtime.Executable:
    return tvm.compile(module, "llvm")


def to_tvm(tensor: Tensor) -> tvm.runtime.Tensor:
    # TVM expects other strides of an empty tensor than torch gives it.
    shared = tvm.runtime.from_dlpack(tensor)
    return shared if tensor.numel() else tvm.runtime.empty(shared.shape, shared.dtype)


class Machine:
    def __init__(self, executable: tvm.runtime.Executable) -> None:
        self.machine = tvm.relax.VirtualMachine(executable, tvm.cpu())

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        results = self.machine["main"](*map(to_tvm, inputs))
        return [torch.from_dlpack(item) if isinstance(item, tvm.runtime.Tensor) else item for item in results]


class Tvm(StagedCompiler):
    name, distribution = "tvm", "apache-tvm"
    decompositions = staticmethod(decompositions)
    refusal = r"(?i:unsupported|not supported|only support)|unknown intrinsic"
    noise = r"ir\.Op\(.*?name=|, description=.*?support_level=\d+\)"

    def __init__(self) -> None:
        self.steps = {"import": to_relax, "build": build, "load": Machine}
