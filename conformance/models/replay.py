"""Some steps of a tape as a Python function, which every tracer takes as it takes the model."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from dtconform.conformance.models.tape import Step, Value


class _Writer:
    """Source text, and the names that it uses for what has no literal."""

    def __init__(self, name_of: Callable[[Value], str]) -> None:
        self._name_of = name_of
        self.scope: dict[str, Any] = {"torch": torch, "inf": math.inf, "nan": math.nan}

    def text(self, item: Any) -> str:
        if isinstance(item, Value):
            return self._name_of(item)
        if isinstance(item, list | tuple):
            members = ", ".join(map(self.text, item))
            return f"[{members}]" if isinstance(item, list) else f"({members}{',' * (len(item) == 1)})"
        if type(item) in (type(None), type(...), bool, int, float, str, torch.dtype, torch.memory_format, torch.layout):
            return repr(item)
        if isinstance(item, torch.device):
            return f"torch.device({str(item)!r})"
        if isinstance(item, slice):
            return f"slice{self.text((item.start, item.stop, item.step))}"
        self.scope[name := f"c{len(self.scope)}"] = item
        return name

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        return ", ".join([*map(self.text, args), *(f"{name}={self.text(item)}" for name, item in kwargs.items())])

    def statement(self, step: Step) -> str:
        target = step.callee.target
        if isinstance(target, str):
            called = "" if step.callee.is_attribute else f"({self.arguments(step.args[1:], step.kwargs)})"
            call = f"{self.text(step.args[0])}.{target}{called}"
        elif target is operator.setitem:  # Dynamo follows only the statement
            call = "{}[{}] = {}".format(*map(self.text, step.args))
        else:
            call = f"{self.text(target)}({self.arguments(step.args, step.kwargs)})"
        names = ", ".join("_" if value is None else repr(value) for value in step.results)
        if step.returns == "nothing":
            line = f"{call}; {names} = {self.text(step.operands[0])}"
        else:
            line = f"{names}{',' * (step.returns == 'sequence')} = {call}"
        # The cache of cast weights would hide a cast from a tracer.
        return f"with torch.autocast('cpu', {step.autocast}, cache_enabled=False): " * bool(step.autocast) + line


def function_of(
    steps: Sequence[Step], inputs: Sequence[Value], outputs: Sequence[Value]
) -> Callable[..., tuple[Tensor, ...]]:
    """Constants that are not among the inputs stay constants. Further arguments are ignored."""
    writer = _Writer(repr)
    lines = [*map(writer.statement, steps), f"return {writer.text(tuple(outputs))}"]
    writer.scope |= {repr(v): v.constant for step in steps for v in step.operands if v not in inputs}
    parameters = ", ".join([*map(repr, inputs), "*_unused"])
    exec("\n    ".join([f"def replay({parameters}):", *lines]), writer.scope)
    return writer.scope["replay"]


def results_of(steps: Sequence[Step]) -> list[Value]:
    return [value for step in steps for value in step.results if value]


def describe(step: Step, operands: Sequence[Any]) -> str:
    """The call as a person reads it, with these in the places of its tensors."""
    words = dict(zip(step.operands, map(str, operands), strict=True))
    arguments = _Writer(words.__getitem__).arguments(step.args, step.kwargs).replace("torch.", "")
    name = step.callee.name.strip("_") if step.op == "to" else step.op  # `half` names its dtype
    return f"{name}({arguments})" + f" under autocast to {step.autocast}".replace("torch.", "") * bool(step.autocast)
