"""One eager run of a pipeline, with a look at every tensor that enters a part."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dtconform.conformance.judge import name_of
from dtconform.conformance.memory import replicate
from dtconform.conformance.models.callees import CASTS
from dtconform.conformance.models.casts import Casts
from dtconform.conformance.models.harvest import spec_of
from dtconform.conformance.models.lowering import AUTOCAST, Recipe
from dtconform.conformance.models.nested import Arguments, Call, named_arguments, named_tensors
from dtconform.conformance.models.parts import CHANNELS_LAST, Terms
from dtconform.conformance.models.rows import BOUNDARY, EAGER, Row, row_of
from dtconform.conformance.models.tape import Locator, Tape, Value, current_autocast, tensors_among
from dtconform.conformance.torch_private import tree_map_only
from dtconform.conformance.verdict import Verdict
from dtconform.reports.model_results import module_name


def _dtype_fault(symptom: str, wanted: str, tensor: Tensor) -> Verdict:
    return Verdict("mismatch", "dtype", symptom, wanted, name_of(tensor.dtype), stage=BOUNDARY)


def _has_layout(tensor: Tensor, layout: str) -> bool:
    if layout != CHANNELS_LAST:
        return tensor.is_contiguous()
    return tensor.ndim not in (4, 5) or tensor.movedim(1, -1).is_contiguous()


def _weights_dtype(module: torch.nn.Module) -> torch.dtype | None:
    """That of its largest weight, since norms often stay in float32."""
    floats = [weight for weight in module.parameters() if weight.is_floating_point() and weight.itemsize > 1]
    return max(floats, key=Tensor.numel).dtype if floats else None


def _replica(call: Call) -> Call:
    tensors = tensors_among(call)
    copies = dict(zip(map(id, tensors), replicate(tensors, gradients=False), strict=True))
    return tree_map_only(Tensor, lambda tensor: copies[id(tensor)], call)


def _copes(forward: Callable[..., Any], call: Call, place: int, strictly: bool) -> bool:
    """Whether a part runs on an argument as it is. `strictly`, only by casting it first."""
    args, kwargs = call = _replica(call)
    with Tape([named_arguments(call)[place][1]], lambda func: "") as tape:
        try:
            forward(*args, **kwargs)
        except Exception:
            return False
    uses = [step for step in tape.steps if tape.inputs[0] in step.operands]
    return not strictly or (bool(uses) and all(step.op in CASTS for step in uses))


class Boundaries:
    """Takes the pipeline for its own. After a wrong dtype it goes on with the right one, to find the next fault."""

    def __init__(self, pipeline: torch.nn.Module, parts: Mapping[str, Terms], locate: Locator) -> None:
        self._pipeline, self._parts, self._locate, self._casts = pipeline, parts, locate, Casts()
        self._rows: list[Row] = []
        self._input_names: list[str] = []
        self._returned: dict[Value, str] = {}
        """By which part. The tape does not see inside a part that runs outside torch."""
        self.tape = Tape([], locate)
        self.calls: dict[str, tuple[Call, Recipe]] = {}
        """How each part was first called."""
        for name in parts:
            module = pipeline.get_submodule(name)
            vars(module)["forward"] = partial(self._through, name, _weights_dtype(module), module.forward)
        for path, inner in pipeline.named_modules():
            if path not in parts and not isinstance(inner, torch.jit.ScriptModule):
                inner.register_forward_hook(partial(self._after, path))

    def _after(self, path: str, module: torch.nn.Module, args: Any, result: Any) -> None:
        with self.tape.paused():
            self._casts.around(path, args, result)

    @property
    def rows(self) -> list[Row]:
        return self._rows + self._casts.rows()

    def _add(self, op: str, what: str, tensor: Tensor, verdict: Verdict | None, module: str = "") -> None:
        spec = spec_of(tensor)
        verdict = verdict or Verdict("pass", stage=BOUNDARY)
        self._rows.append(row_of(EAGER, op, f"{what}: {spec}", verdict, [spec], [module]))

    def run(self, call: Call, recipe: Recipe) -> None:
        arguments = Arguments(call)
        args, kwargs = call = arguments.around(replicate(arguments.tensors))
        self._input_names = [name for name, _ in named_arguments(call)]
        if wanted := recipe.precision:
            for name, tensor in named_arguments(call):
                self._hold_to("input", name, tensor, wanted, "a sample input is {}, and the pipeline is lowered to {}")
            args, kwargs = call = tree_map_only(Tensor, lambda t: t.to(wanted) if t.is_floating_point() else t, call)
        inputs = [tensor for _, tensor in named_arguments(call)]
        self.tape = Tape(inputs, self._locate, [self._casts])
        self._cross(inputs)
        with self.tape:
            outputs = named_tensors("output", self._pipeline(*args, **kwargs))
        self._cross([tensor for _, tensor in outputs])
        for name, tensor in outputs:
            self._hold_to("output", name, tensor, recipe.output_precision, "an output is {}, and should be {}")

    def _hold_to(self, op: str, name: str, tensor: Tensor, wanted: torch.dtype | None, symptom: str) -> None:
        if wanted and tensor.is_floating_point():
            fault = _dtype_fault(symptom.format(name_of(tensor.dtype), name_of(wanted)), name_of(wanted), tensor)
            self._add(op, name, tensor, None if tensor.dtype is wanted else fault, self._maker(tensor)[1])

    def _maker(self, tensor: Tensor) -> tuple[str, str]:
        """Where a tensor comes from: in words, and as a module's path."""
        value = self.tape.value_of(tensor)
        if value in self.tape.inputs:
            return self._input_names[self.tape.inputs.index(value)], ""
        if not (step := next((step for step in reversed(self.tape.steps) if value in step.results), None)):
            return self._returned.get(value, "a constant"), self._returned.get(value, "")
        part = next((name for name in self._parts if f"{step.module}.".startswith(f"{name}.")), "")
        return part or f"{step.op} in {module_name(step.module)}", step.module

    def _cross(self, tensors: list[Tensor], part: str = "") -> None:
        """`part` has returned them, if one has."""
        for tensor in tensors:
            if part:
                self._returned.setdefault(self.tape.value_of(tensor), part)
            self._casts.cross(tensor, self._maker(tensor)[1])

    def _through(
        self, part: str, held: torch.dtype | None, forward: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        with self.tape.paused():
            self._cross(tensors_among((args, kwargs)))
            args, kwargs = call = self._admit(part, held, forward, (args, kwargs))
            lowering = Recipe(dtype, lowering=AUTOCAST) if (dtype := current_autocast()) else Recipe()
            self.calls.setdefault(part, (_replica(call), lowering))
        result = forward(*args, **kwargs)
        with self.tape.paused():
            self._cross([tensor for _, tensor in named_tensors("", result)], part)
        return result

    def _admit(self, part: str, held: torch.dtype | None, forward: Callable[..., Any], call: Call) -> Call:
        """Judge the edges into a part. Returns the call as it should have been."""
        terms, mended = self._parts[part], dict[int, Tensor]()
        runnable = [dtype for dtype in terms.dtypes or () if dtype.is_floating_point]
        wanted = terms.precision or held or next(iter(runnable), None)
        for place, (name, tensor) in enumerate(named_arguments(call)):
            maker, given, fault = self._maker(tensor)[0], name_of(tensor.dtype), None
            if not tensor.is_floating_point():
                pass
            elif terms.dtypes is not None and tensor.dtype not in runnable:
                listed = " or ".join(map(name_of, runnable)) or "no float"
                fault = _dtype_fault(f"{maker} gives {given}, which {part} cannot run", listed, tensor)
            elif wanted and tensor.dtype is not wanted and not _copes(forward, call, place, bool(terms.precision)):
                symptom = f"{maker} gives {given}, and {part} takes {name_of(wanted)}"
                fault = _dtype_fault(symptom, name_of(wanted), tensor)
            if fault and wanted:
                mended[id(tensor)] = tensor.to(wanted)
            self._add("edge", f"{maker} -> {part}, {name}", tensor, fault, part)
            if terms.layout and _has_layout(tensor, terms.layout):
                self._casts.excuse(tensor)
            elif terms.layout:
                has = spec_of(tensor).layout
                symptom = f"{maker} gives a {has} tensor, and {part} takes a {terms.layout} one"
                fault = Verdict("mismatch", "layout", symptom, terms.layout, has, stage=BOUNDARY)
                self._add("edge", f"{maker} -> {part}, the layout of {name}", tensor, fault, part)
        return tree_map_only(Tensor, lambda tensor: mended.get(id(tensor), tensor), call) if mended else call
