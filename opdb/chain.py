"""What a chain puts around an op: a cast or a constant before it, and steps after it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dtconform.opdb.tensors import TensorSpec
from dtconform.reference.dtypes import DType
from dtconform.reference.errors import UsageError

_ACTIVATIONS = ("relu", "gelu", "silu", "hardswish", "hardtanh", "leaky_relu")
STEPS = {
    **{name: f"torch.nn.functional.{name}({{x}})" for name in _ACTIVATIONS},
    **{name: f"torch.{name}({{x}})" for name in ("sigmoid", "tanh", "neg", "abs", "sum")},
    **{name: f"torch.{name}({{x}}, {{value}})" for name in ("add", "mul", "div", "gt")},
    "to": "{x}.to({value})",
    "cat": "torch.cat([{x}] * 2)",
    "add input": "torch.add({x}, {addend})",
}
CONSTANTS = {
    "zeros": "torch.zeros_like({x})",
    "ones": "torch.ones_like({x})",
    "full": "torch.full_like({x}, {value})",
    "tensor": "{x}.new_tensor({value})",
    "arange": "torch.arange({x}.numel(), device={x}.device).to({x}.dtype).reshape({x}.shape)",
}
Step = tuple[str, Any]
"""A name from one of the tables above, and its value if it takes one."""


@dataclass(frozen=True)
class Chain:
    kind: str
    """One of `reference.calls.CHAINS`."""
    after: tuple[Step, ...] = ()
    source: DType | None = None
    """The dtype that the first operand has before it is cast to its own."""
    constant: Step | None = None
    """Made in the graph in place of the last operand, with that operand's dtype."""
    addend: TensorSpec | None = None
    """A further input, for the step `add input`."""

    def __post_init__(self) -> None:
        if not all(name in STEPS for name, _ in self.after) or (self.constant and self.constant[0] not in CONSTANTS):
            raise UsageError(f"unknown step in {self}")
