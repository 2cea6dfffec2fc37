"""ExecuTorch's own kernels, or its XNNPACK delegate. Built on two of its private names."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.tracer import _default_decomposition_table
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime
from torch import Tensor
from torch.export import ExportedProgram

from dtconform.conformance.backends.from_export import StagedCompiler
from dtconform.conformance.backends.torch_export import Decompositions
from dtconform.reference.errors import unknown_name


def decompositions() -> Decompositions:
    return _default_decomposition_table()


def to_edge(program: ExportedProgram) -> exir.EdgeProgramManager:
    # It would decompose the program again by the same table, which is four fifths of its time.
    with patch.object(program, "run_decompositions", return_value=program):
        return exir.to_edge(program)


def to_xnnpack(program: ExportedProgram) -> exir.EdgeProgramManager:
    return exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])


def emit(edge: exir.EdgeProgramManager) -> exir.ExecutorchProgramManager:
    return edge.to_executorch()


def with_log(call: Callable[..., Any], *arguments: Any) -> Any:
    """The runtime raises a bare code, and tells the reason in its log."""
    try:
        with contextlib.redirect_stderr(io.StringIO()) as log:
            return call(*arguments)
    except RuntimeError as error:
        raise RuntimeError(f"{log.getvalue()}{error}") from None


class Method:
    def __init__(self, emitted: exir.ExecutorchProgramManager) -> None:
        _unsafe_reset_threadpool(1)
        self.delegated = bool(emitted.executorch_program.execution_plan[0].delegates)
        self.program = Runtime.get().load_program(emitted.buffer)
        self.method = with_log(self.program.load_method, "forward")

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        return with_log(self.method.execute, inputs)


class ExecuTorch(StagedCompiler):
    name = distribution = "executorch"
    channels_last = True
    dynamic_shapes = False  # it plans memory for upper bounds, which cases do not have
    refusal = (
        r"is not in Core ATen opset|Tensor inputs with mismatched dtypes|Missing operator|Missing out variants"
        r"|(?i:unsupported|not.supported)|Unhandled dtype|Expected to find an? \w+ type|to be 3-D or 4-D"
        r"|different dim orders|default or channels last dim order|is_default_dim_order"
        r"|Check failed \(false\): KernelCall"  # the default branch of a switch over dtypes
    )
    noise = r"\[\w+\.(?:cpp|h):\d+\] "

    def __init__(self, *, delegate: str | None = None) -> None:
        if delegate not in (None, "xnnpack"):
            raise unknown_name("delegate", str(delegate), ["xnnpack"], "The wheel runs xnnpack.")
        self.delegate = delegate
        self.steps = {"edge": to_xnnpack if delegate else to_edge, "emit": emit, "load": Method}
        if not delegate:  # a partitioner chooses which ops stay whole
            self.decompositions = decompositions

    def took(self, loaded: Method) -> bool:
        return loaded.delegated or not self.delegate
