"""A copy of a model at another precision, as a function from flat tensors to flat tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from inspect import isfunction, unwrap
from types import CodeType
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from dtconform.conformance.judge import name_of
from dtconform.conformance.memory import changed, replicate
from dtconform.conformance.models import exported
from dtconform.conformance.models.nested import Arguments, Call, Path, follow, named_arguments, spell, tensors_in
from dtconform.conformance.models.overflow import Overflows
from dtconform.conformance.models.tape import Locator, is_plain, module_paths
from dtconform.conformance.torch_private import buffer_table
from dtconform.opdb.tensors import torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError

CONVERSION, AUTOCAST = LOWERINGS = "conversion", "autocast"


def float_dtype(what: str, spelling: object) -> torch.dtype | None:
    if spelling is None:
        return None
    if (dtype := dt.lookup(spelling)) not in dt.FLOATS:
        raise UsageError(f"{what} must be one of {', '.join(d.name for d in dt.FLOATS)}, not {dtype}")
    return torch_dtype(dtype)


@dataclass(frozen=True)
class Recipe:
    """None leaves the dtypes as they are."""

    precision: torch.dtype | None = None
    output_precision: torch.dtype | None = None
    lowering: str = CONVERSION

    @classmethod
    def of(cls, precision: object, output_precision: object, lowering: str) -> Recipe:
        recipe = cls(float_dtype("precision", precision), float_dtype("output_precision", output_precision), lowering)
        if lowering not in LOWERINGS:
            raise UsageError(f"lowering must be {' or '.join(LOWERINGS)}, not {lowering!r}")
        if lowering == AUTOCAST and recipe.precision not in (torch.float16, torch.bfloat16):
            raise UsageError("lowering by autocast needs a precision of float16 or bfloat16")
        return recipe

    def facts(self) -> dict[str, str | None]:
        dtypes = {"precision": self.precision, "output_precision": self.output_precision}
        return {**{key: name_of(dtype) if dtype else None for key, dtype in dtypes.items()}, "lowering": self.lowering}


class Lowered:
    """Takes the model for its own, and changes it."""

    def __init__(self, model: torch.nn.Module, call: Call, recipe: Recipe) -> None:
        self._model, self._recipe = model, recipe
        self._exported = model if isinstance(model, GraphModule) and exported.calls_aten(model) else None
        self._autocast = recipe.precision if recipe.lowering == AUTOCAST else None
        self._arguments = Arguments(call)
        self.overflows = Overflows()
        self.inputs = self._convert(torch.float32 if self._autocast else recipe.precision, call)
        self._given = len(self.inputs)
        self._state: list[tuple[dict[str, Any], str]] = []
        self._paths: list[Path] = []

    def _convert(self, dtype: torch.dtype | None, call: Call) -> list[Tensor]:
        model, tensors = self._model, self._arguments.tensors
        model.requires_grad_(False).cpu()
        if self._exported:
            exported.retype(self._exported, None if self._autocast else dtype)
        with suppress(NotImplementedError):  # an exported module refuses
            model.eval()
        for module in model.modules():
            module.training = False
        if dtype is None:
            return tensors
        names = {tensor.data_ptr(): name for name, tensor in named_arguments(call)}
        inputs = [self._cast(names.get(tensor.data_ptr(), "an input"), "", tensor, dtype) for tensor in tensors]
        # As `Module.to` does, which keeps tied weights tied. But that would also drop imaginary parts.
        for name, weight in model.named_parameters():
            weight.data = self._cast(name, name.rpartition(".")[0], weight.data, dtype)
        for name, buffer in list(model.named_buffers(remove_duplicate=False)):
            path, _, own = name.rpartition(".")
            setattr(model.get_submodule(path), own, self._cast(name, path, buffer, dtype))
        return inputs

    def _cast(self, name: str, module: str, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        if not tensor.is_floating_point() or tensor.dtype is dtype or tensor.itemsize == 1:
            return tensor
        cast = tensor.to(dtype)
        self.overflows.compare("to", module, f"to({name}, {name_of(dtype)})", cast, tensor)
        return cast

    def locating(self) -> AbstractContextManager[Locator]:
        return nullcontext(exported.node_paths(self._exported)) if self._exported else module_paths(self._model)

    @contextmanager
    def watching_buffers(self) -> Iterator[None]:
        """Around a first run. Buffers that it changes become further inputs, so that all runs start from one state."""
        tables = [buffer_table(module) for module in self._model.modules()]
        slots = [(table, name) for table in tables for name in table if table[name] is not None]
        slots = [(table, name) for table, name in slots if is_plain(table[name])]
        originals = [table[name] for table, name in slots]
        before = replicate(originals)
        yield
        for (table, name), original, copy in zip(slots, originals, before, strict=True):
            # One that has another shape is a cache that the model has filled.
            rewritten = table[name] is not original and getattr(table[name], "shape", None) == copy.shape
            if rewritten or changed(copy, original):
                self._state.append((table, name))
                self.inputs.append(copy)

    @property
    def names(self) -> list[str]:
        return [spell("output", path) for path in self._paths]

    @property
    def own_code(self) -> set[CodeType]:
        """Of its modules. Decorators are left out, since a back end may use the same ones."""
        forwards = [unwrap(type(module).forward) for module in self._model.modules()]
        return {forward.__code__ for forward in forwards if isfunction(forward)}

    def _run(self, *tensors: Tensor) -> Any:
        for (table, name), tensor in zip(self._state, tensors[self._given :], strict=True):
            table[name] = tensor
        args, kwargs = self._arguments.around(tensors[: self._given])
        if not self._autocast:
            return self._model(*args, **kwargs)
        with torch.autocast("cpu", self._autocast, cache_enabled=False):
            return self._model(*args, **kwargs)

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        returned, dtype = self._run(*tensors), self._recipe.output_precision
        if not self._paths:  # found on the first run, since no tracer could follow the search
            self._paths = [path for path, _ in tensors_in(returned)]
        outputs = [follow(returned, path) for path in self._paths]
        return tuple(output.to(dtype) if dtype and output.is_floating_point() else output for output in outputs)
