"""OpenVINO's CPU plugin, through `convert_model`."""

from __future__ import annotations

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # importing it sends an event

import ctypes
import re
from functools import partial

import openvino as ov
import torch
from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder
from openvino.frontend.pytorch.utils import pt_to_ov_type_map
from torch import Tensor
from torch.export import ExportedProgram

from dtconform.conformance.backends.dense import tensor_at
from dtconform.conformance.backends.from_export import StagedCompiler

CORE = ov.Core()
TYPES = {
    getattr(torch, name.removeprefix("torch.")): kind
    for name, kind in pt_to_ov_type_map.items()
    if re.fullmatch(r"torch\.(b?float|u?int|bool)\w*", name)
}


def convert(program: ExportedProgram) -> ov.Model:
    names = program.graph_signature.user_inputs
    if lacking := {node.meta["val"].dtype for node in program.graph.nodes if node.name in names} - TYPES.keys():
        raise NotImplementedError(f"an exported program's input cannot be {lacking.pop()}")
    # It would otherwise make every dimension dynamic, which many of its kernels refuse.
    return ov.convert_model(TorchFXPythonDecoder.from_exported_program(program, dynamic_shapes=False))


def to_openvino(tensor: Tensor) -> ov.Tensor:
    made = ov.Tensor(TYPES[tensor.dtype], ov.Shape(list(tensor.shape)))
    ctypes.memmove(made.data.ctypes.data, tensor.data_ptr(), tensor.nbytes)
    return made


def to_torch(tensor: ov.Tensor) -> Tensor:
    dtype = next(dtype for dtype, kind in TYPES.items() if kind == tensor.element_type)
    return tensor_at(tensor.data.ctypes.data, tensor.shape, dtype)


class Request:
    def __init__(self, model: ov.Model, config: dict[str, str]) -> None:
        self.request = CORE.compile_model(model, "CPU", config).create_infer_request()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        # The front end takes an unused first input for a module's `self`, and drops it.
        kept = inputs[len(inputs) - len(self.request.model_inputs) :]
        self.request.infer(list(map(to_openvino, kept)), share_outputs=True)
        return list(map(to_torch, self.request.output_tensors))


class OpenVino(StagedCompiler):
    name = distribution = "openvino"
    refusal = (
        r"No conversion rule found|Unsupported operation of type|ComplexTypeMark with a message|plug-in doesn't support"
        r"|not implemented for this FrontEnd|\[PyTorch Frontend\](?:(?! -- ).)*support"  # a translation's stated limit
    )
    noise = (
        r"(?:Exception from|Check '.*?' failed at) src/\S+|FrontEnd API failed with \w+:"
        r"|Model wasn't fully converted\.|Failed operations detailed log:|Exception happened during conversion of .*"
    )
    preamble = 'import os\n\nos.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"\n\n'

    def __init__(self, *, precision_hint: str | None = None) -> None:
        """`precision_hint` is a type such as `bf16` to compute in. Without one, it is asked to keep the model's."""
        hint = {"INFERENCE_PRECISION_HINT": precision_hint} if precision_hint else {"EXECUTION_MODE_HINT": "ACCURACY"}
        config = {**hint, "INFERENCE_NUM_THREADS": "1", "ENABLE_CPU_PINNING": "NO"}
        self.steps = {"convert": convert, "compile": partial(Request, config=config)}
