"""The entry type: facts about one op, and nothing about any back end."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch

from dtconform.opdb.domains import Domain
from dtconform.opdb.inputs import Inputs
from dtconform.opdb.library import library_name, portable
from dtconform.opdb.recipes import RECIPES
from dtconform.opdb.source import caller_of
from dtconform.opdb.tensors import torch_dtype
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import DType
from dtconform.reference.layouts import LayoutRule
from dtconform.reference.typing_rules import Accepts, DtypeRule

_NAMESPACES: dict[str, Any] = {
    "torch": torch,
    "torch.nn.functional": torch.nn.functional,
    "torch.special": torch.special,
    "torch.linalg": torch.linalg,
    "torch.fft": torch.fft,
    "torch.Tensor": torch.Tensor,
}
_KINDS = {"inputs": Inputs, "accepts": Accepts, "dtypes": DtypeRule, "layout": LayoutRule, "accuracy": Accuracy}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Op:
    function: Callable[..., Any]
    inputs: Inputs
    accepts: Accepts
    dtypes: DtypeRule
    layout: LayoutRule
    accuracy: Accuracy
    name: str = ""
    """By default the function's own."""
    wide_scalars: bool = False
    """Whether Python scalars and 0-d operands may enter in the compute type, unrounded."""
    mixed_precision: bool = False
    """Whether every operand enters unrounded, as float32 weights do beside a 16-bit input."""
    rounds_each_step: bool = False
    """Whether partial results are stored in the result's dtype, as those of an atomic addition are."""
    widens: bool = True
    """False where a wider dtype gives another answer, as for `nextafter`. Eager is then the only reference."""
    exact_with: str | None = None
    """An argument that makes the op exact when it is given."""
    domain: Domain | None = None
    """Keeps generated values away from undefined behaviour, and indices in range."""
    recipes: Sequence[str] = tuple(RECIPES)
    """The classes of values that tell something about it. The first is the example for tracing."""
    overloads: tuple[str, ...] = ()
    """ATen overloads of the same name that its function never reaches, to be called directly."""
    is_view: bool = False
    """Whether its result may share its input's memory."""
    fuses: bool = False
    """Whether compilers fuse activations and additions into its kernel."""

    def __post_init__(self) -> None:
        for name, kind in _KINDS.items():
            if not isinstance(getattr(self, name), kind):
                raise TypeError(f"an op's {name} must be of type {kind.__name__}, not {getattr(self, name)!r}")
        if not self.name:
            qualified = library_name(self.function)
            own = qualified.split(".")[1] if qualified else self.function.__name__
            object.__setattr__(self, "name", re.sub(r"^(linalg|fft|special)_", r"\1.", own))

    def __repr__(self) -> str:
        return f"Op({self.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        from dtconform.opdb.registry import built_in, is_built_in

        if is_built_in(self):
            return built_in, (self.name,)
        facts = {field.name: getattr(self, field.name) for field in fields(self)}
        return _rebuilt, ({**facts, "function": portable(self.function)},)

    def call(self, operands: Sequence[Any], arguments: Mapping[str, Any]) -> Any:
        values = [_torch_argument(name, value) for name, value in arguments.items()]
        return caller_of(self, len(operands), tuple(arguments))(*operands, *values)

    def facts(self) -> dict[str, str]:
        """The name and the declared rules, in words."""
        return {
            "name": self.name,
            "accepts": self.accepts.name,
            "dtypes": self.dtypes.name,
            "layout": self.layout.name,
            "accuracy": self.accuracy.value,
        }

    @cached_property
    def path(self) -> str:
        """How a script names the function."""
        if qualified := library_name(self.function):
            return f"torch.ops.{qualified}"
        for name in (self.name.rpartition(".")[2], getattr(self.function, "__name__", "")):
            for prefix, namespace in _NAMESPACES.items():
                if getattr(namespace, name, None) is self.function:
                    return f"{prefix}.{name}"
        return f"{self.function.__module__}.{self.function.__qualname__}"


def _rebuilt(facts: dict[str, Any]) -> Op:
    return Op(**facts)


def _torch_argument(name: str, value: Any) -> Any:
    return (
        torch_dtype(value) if isinstance(value, DType) else getattr(torch, value) if name == "memory_format" else value
    )
