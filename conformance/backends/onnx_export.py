"""Exporting a pack to ONNX once, and cutting out one model for each program. Built on the exporter's private names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any
from unittest.mock import patch

import onnx
import onnx_ir
import torch
import torch.fx.config
from torch import Tensor
from torch.onnx._internal.exporter import _core, _errors, _registration
from torch.onnx._internal.fx.passes.type_promotion import _TypePromotionInterpreter

from dtconform.conformance.backend import Outcome, Program, Runner, StageError, Unsupported
from dtconform.conformance.backends.dynamo import spans
from dtconform.conformance.backends.from_export import ANY_REFUSAL, ExportingBackend
from dtconform.conformance.backends.torch_export import NO_RESULTS, export_together
from dtconform.opdb.tensors import our_dtype

_STAND_IN_DOMAIN = "dtconform"
_REFUSAL = re.compile(f"{ANY_REFUSAL}|^AssertionError: .*(not implemented|(not|is|are) supported)")
"""Some translations state their limits in an assertion."""
_built_registry = cache(_registration.ONNXRegistry.from_torchlib)


@dataclass
class Exported:
    model: onnx.ModelProto
    inputs: dict[str, int]
    """The place among the program's inputs of each one that the model uses."""
    outputs: list[str]
    complex: list[bool]
    """Whether each output stands for a complex tensor."""

    def paired(self, results: Iterable[Tensor]) -> list[Tensor]:
        return [_paired(r) if is_complex else r for r, is_complex in zip(results, self.complex, strict=True)]


def _paired(tensor: Tensor) -> Tensor:
    """As complex numbers, if it has the form of some; else as it is, to be judged wrong."""
    is_pairs = tensor.shape[-1:] == (2,) and tensor.dtype in (torch.float16, torch.float32, torch.float64)
    return torch.view_as_complex(tensor) if is_pairs else tensor


class OnnxBackend(ExportingBackend):
    def prepare(self) -> None:
        super().prepare()
        with _without_repeated_work():
            export_pack([Program(lambda x: (x + 1,), (torch.ones(2),))])

    def compile(self, pack: Sequence[Program]) -> Runner:
        with _without_repeated_work() if len(pack) > 1 else nullcontext():
            return super().compile(pack)

    def screen(self, program: Program) -> Outcome | None:
        dtypes = [our_dtype(tensor.dtype) for tensor in program.inputs]
        for dtype in (*dtypes, program.case.computation) if program.case else dtypes:
            if not dtype.onnx:
                return Outcome(error=Unsupported(f"ONNX has no {dtype}"), stage="export")
        return super().screen(program)


def export_pack(pack: Sequence[Program]) -> list[Exported | Outcome]:
    """For each program its model, or the reason that it has none."""
    with _untranslated_nodes() as failures:
        traced, counts = export_together(pack)
        try:
            program = torch.onnx.export(traced, dynamo=True, verbose=False)
        except Exception as error:
            raise StageError(_failure(error)) from None
    assert program is not None and program.exported_program is not None

    # The function's own results come last, after any changed inputs.
    cutter, traced_outputs = _Cutter(program.model_proto), program.exported_program.graph.output_node().args[0]
    results = zip(traced_outputs[-sum(counts) :], cutter.outputs[-sum(counts) :], strict=False)
    models: list[Exported | Outcome] = []
    for count, (start, _) in zip(counts, spans(pack), strict=True):
        if not count:
            models.append(NO_RESULTS)
            continue
        nodes, names = zip(*(next(results) for _ in range(count)), strict=True)
        if failed := next((failures[node.name] for node in nodes if node.name in failures), None):
            models.append(_failure(failed))
            continue
        model = cutter.cut(names)
        places = {value.name: cutter.inputs[value.name] - start for value in model.graph.input}
        models.append(Exported(model, places, list(names), [node.meta["val"].is_complex() for node in nodes]))
    return models


def _failure(error: BaseException) -> Outcome:
    """The exporter wraps the cause in errors of its own."""
    while error.__cause__ and not isinstance(error, _errors.DispatchError):
        error = error.__cause__
    text = f"{type(error).__name__}: {error}"
    missing = isinstance(error, _errors.DispatchError | NotImplementedError) or _REFUSAL.search(text)
    return Outcome(error=Unsupported(text) if missing else error, stage="export")


@contextmanager
def _without_repeated_work() -> Iterator[None]:
    """Each export would parse every translation's source again, and note a stack trace for each node."""
    with (
        patch.object(_registration.ONNXRegistry, "from_torchlib", staticmethod(_built_registry)),
        patch.object(torch.fx.config, "do_not_emit_stack_traces", True),
    ):
        yield


@contextmanager
def _untranslated_nodes() -> Iterator[dict[str, Exception]]:
    """Let the export go on past nodes that it cannot translate, and collect why, for them and all that follow.

    Otherwise each such node would cost a whole export of the pack.
    """
    failures: dict[str, Exception] = {}
    promote = _TypePromotionInterpreter._maybe_promote_node
    translate = _core._handle_call_function_node_with_lowering

    def tolerant_promote(interpreter: Any, node: torch.fx.Node, rule: Any) -> None:
        before = node.target, node.args, node.kwargs
        try:
            promote(interpreter, node, rule)
        except Exception as error:
            failures[node.name] = error
            node.target, node.args, node.kwargs = before

    def tolerant_translate(model: Any, node: torch.fx.Node, values: dict[str, Any], **context: Any) -> None:
        error = next((failures[n.name] for n in (*node.all_input_nodes, node) if n.name in failures), None)
        if error is None:
            try:
                return translate(model, node, values, **context)
            except Exception as raised:
                error = raised
        failures[node.name] = error
        stand_in = onnx_ir.Node(_STAND_IN_DOMAIN, "Untranslated", [], name=node.name)
        stand_in.outputs[0].name = node.name
        context["graph_like"].append(stand_in)
        context["graph_like"].opset_imports[_STAND_IN_DOMAIN] = 1
        values[node.name] = stand_in.outputs[0]

    with (
        patch.object(_TypePromotionInterpreter, "_maybe_promote_node", tolerant_promote),
        patch.object(_core, "_handle_call_function_node_with_lowering", tolerant_translate),
    ):
        yield failures


def _used_names(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _used_names(inner)


class _Cutter:
    """Cuts out what some outputs need, in time that does not grow with the model, as onnx.utils' does."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, graph = model, model.graph
        self._nodes = list(graph.node)
        self._producers = {name: index for index, node in enumerate(self._nodes) for name in node.output if name}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._types = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
        self.inputs = {value.name: place for place, value in enumerate(graph.input)}
        self.outputs = [value.name for value in graph.output]

    def cut(self, outputs: Sequence[str]) -> onnx.ModelProto:
        names, pending = dict.fromkeys(outputs), list(outputs)
        while pending:
            if (index := self._producers.get(pending.pop())) is not None:
                fresh = [name for name in _used_names(self._nodes[index]) if name not in names]
                names |= dict.fromkeys(fresh)
                pending += fresh
        graph = onnx.helper.make_graph(
            [self._nodes[i] for i in sorted({self._producers[name] for name in names if name in self._producers})],
            "case",
            [self._types[name] for name in names if name in self.inputs],
            [self._types[name] for name in outputs],
            [self._constants[name] for name in names if name in self._constants],
            value_info=[
                self._types[n] for n in names if n in self._types and n not in self.inputs and n not in outputs
            ],
        )
        imports = [opset for opset in self._model.opset_import if opset.domain != _STAND_IN_DOMAIN]
        return onnx.helper.make_model(
            graph, ir_version=self._model.ir_version, opset_imports=imports, functions=self._model.functions
        )
