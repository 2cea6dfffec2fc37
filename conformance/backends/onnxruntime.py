"""ONNX Runtime, through `torch.onnx.export`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

import onnx
import onnxruntime
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from torch import Tensor

from dtconform.conformance.backend import Outcome, Program, Unsupported
from dtconform.conformance.backends.dense import dense, tensor_at
from dtconform.conformance.backends.from_export import always
from dtconform.conformance.backends.onnx_export import Exported, OnnxBackend, export_pack
from dtconform.conformance.backends.standalone import source_of
from dtconform.conformance.backends.torch_export import export
from dtconform.conformance.toml_input import one_of
from dtconform.opdb.case import Case
from dtconform.opdb.sizes import dynamic_dims
from dtconform.opdb.tensors import our_dtype, torch_dtype
from dtconform.reference import dtypes as dt

_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}
_REFUSAL = re.compile(
    "fallback to CPU EP|data type is not supported|is not currently registered or supported|Unsupported value attribute"
)
"""A kernel that turns a dtype down while it loads or runs has no error type of its own."""


def open_session(model: onnx.ModelProto, provider: str, level: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    if provider != "CPUExecutionProvider":
        # Or a node that the provider lacks would run on the CPU, and pass for it.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, [provider], enable_fallback=0)


class OnnxRuntime(OnnxBackend):
    name = "onnxruntime"
    pack_size = 192  # the exporter's optimiser is quadratic in the size of the graph

    def __init__(self, *, provider: str = "CPUExecutionProvider", optimization: str = "all") -> None:
        self._provider = one_of("provider", str(provider), onnxruntime.get_available_providers())
        self._level = _LEVELS[one_of("optimization", str(optimization), _LEVELS)]

    def version(self) -> str:
        return str(onnxruntime.__version__)

    def prepare(self) -> None:
        super().prepare()
        onnxruntime.set_default_logger_severity(4)

    def compile_each(self, programs: Sequence[Program]) -> list[Callable[..., Outcome]]:
        return [self._opened(exported) for exported in export_pack(programs)]

    def _opened(self, exported: Exported | Outcome) -> Callable[..., Outcome]:
        if isinstance(exported, Outcome):
            return always(exported)
        try:
            session = open_session(exported.model, self._provider, self._level)
        except Exception as error:
            return always(_failed(error, "session"))
        return partial(_run, session, exported)

    def script(self, case: Case) -> str:
        return f"""\
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

{source_of(dense, export, open_session)}
exported = {{}}

def run(fn, *inputs):
    inputs = list(map(dense, inputs))
    if fn not in exported:
        exported[fn] = torch.onnx.export(export(fn, inputs, {dynamic_dims(case)}), dynamo=True, verbose=False)
    program = exported[fn]
    session = open_session(program.model_proto, {self._provider!r}, {self._level!r})
    program.initialize_inference_session(lambda model: session)
    results = program(*inputs)  # runs on ONNX Runtime
    traced = program.exported_program.graph.output_node().args[0][-len(results):]
    results = [torch.view_as_complex(r) if t.meta["val"].is_complex() else r for r, t in zip(results, traced)]
    return results{"" if case.op.dtypes.several else "[0]"}
"""


def _failed(error: Exception, stage: str) -> Outcome:
    message = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))  # it repeats the type
    kind = Unsupported if isinstance(error, NoKernel) or _REFUSAL.search(message) else type(error)
    return Outcome(error=kind(message), stage=stage)


def _run(session: onnxruntime.InferenceSession, exported: Exported, *inputs: Tensor) -> Outcome:
    # IOBinding is the one route that carries bfloat16 and float8 both ways.
    binding = session.io_binding()
    # The exporter represents a complex tensor as pairs of floats.
    given = [torch.view_as_real(t) if t.is_complex() else t for t in map(dense, inputs)]
    try:
        for name, place in exported.inputs.items():
            tensor = given[place] if given[place].numel() else _EMPTY_BACKING
            element = onnx.TensorProto.DataType.Value(our_dtype(given[place].dtype).onnx or "UNDEFINED")
            binding.bind_input(name, "cpu", 0, element, given[place].shape, tensor.data_ptr())
        for name in exported.outputs:
            binding.bind_output(name, "cpu")
        session.run_with_iobinding(binding)
    except Exception as error:
        return _failed(error, "run")
    return Outcome(exported.paired(map(_to_torch, binding.get_outputs())))


_EMPTY_BACKING = torch.zeros(1)
"""An empty tensor has no address, and ONNX Runtime wants one."""


def _to_torch(value: onnxruntime.OrtValue) -> Tensor:
    return tensor_at(value.data_ptr(), value.shape(), torch_dtype(dt.lookup(value.data_type())))
