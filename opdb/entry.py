"""The entry type: facts about one op, and nothing about any back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from dtconform.opdb.case import torch_arguments
from dtconform.opdb.domains import Domain
from dtconform.opdb.inputs import Inputs
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import LayoutRule
from dtconform.reference.typing_rules import Accepts, DtypeRule

_NAMESPACES: dict[str, Any] = {
    "torch": torch,
    "torch.nn.functional": torch.nn.functional,
    "torch.special": torch.special,
    "torch.Tensor": torch.Tensor,
}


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
    exact_with: str | None = None
    """An argument that makes the op exact when it is given."""
    domain: Domain | None = None
    """Keeps generated values away from undefined behaviour."""

    def __post_init__(self) -> None:
        kinds = {
            "inputs": Inputs,
            "accepts": Accepts,
            "dtypes": DtypeRule,
            "layout": LayoutRule,
            "accuracy": Accuracy,
        }
        for name, kind in kinds.items():
            if not isinstance(getattr(self, name), kind):
                raise TypeError(f"an op's {name} must be of type {kind.__name__}, not {getattr(self, name)!r}")
        if not self.name:
            object.__setattr__(self, "name", self.function.__name__)

    def __repr__(self) -> str:
        return f"Op({self.name})"

    def call(self, operands: Sequence[Any], arguments: Mapping[str, Any]) -> Any:
        positional = [list(operands)] if self.inputs.listed else operands
        return self.function(*positional, **torch_arguments(arguments))

    def facts(self) -> dict[str, str]:
        """The name and the declared rules, in words."""
        return {
            "name": self.name,
            "accepts": self.accepts.name,
            "dtypes": self.dtypes.name,
            "layout": self.layout.name,
            "accuracy": self.accuracy.value,
        }

    @property
    def path(self) -> str:
        """How a script names the function."""
        for prefix, namespace in _NAMESPACES.items():
            if getattr(namespace, self.name, None) is self.function:
                return f"{prefix}.{self.name}"
        return f"{self.function.__module__}.{self.function.__qualname__}"
