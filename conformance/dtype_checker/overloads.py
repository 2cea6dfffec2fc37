"""torch's overloads and their schemas. The checker's uses of torch's private APIs are all here."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload, OpOverloadPacket

from dtconform.conformance.torch_private import TorchDispatchMode, named_arguments
from dtconform.reference.errors import UsageError, unknown_name

DTYPE_BY_NUMBER: dict[int, torch.dtype] = {
    # An op takes a dtype as its number, so adding 0 reveals it.
    torch.ops.aten.add.int(dtype, 0): dtype
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}


class Parameter(NamedTuple):
    name: str
    kind: str
    """The schema's type, or that of a list's items: Tensor, number, ScalarType, int, float, bool, str and so on."""
    optional: bool
    listed: bool
    optional_items: bool
    length: int | None
    keyword_only: bool
    has_default: bool
    default: Any

    @property
    def typed(self) -> bool:
        """Whether it carries a dtype into the call."""
        return self.kind == "Tensor" or (self.kind in ("number", "ScalarType") and not self.listed)


def _parameter(argument: Any) -> Parameter:
    *wrappers, kind = str(argument.real_type).replace("Sym", "").rstrip("]").split("[")
    kind = "ScalarType" if (argument.name, kind) == ("dtype", "int") else kind
    default = argument.default_value
    return Parameter(
        name=argument.name,
        kind=kind,
        optional=wrappers[:1] == ["Optional"],
        listed="List" in wrappers,
        optional_items=wrappers[-2:] == ["List", "Optional"],
        length=argument.N,
        keyword_only=argument.kwarg_only,
        has_default=argument.has_default_value(),
        default=DTYPE_BY_NUMBER.get(default) if kind == "ScalarType" else default,
    )


@dataclass(frozen=True)
class Overload:
    name: str
    """Such as aten.add.Tensor or aten.sin.default."""

    def __reduce__(self) -> tuple[Any, ...]:
        return find_overload, (self.name,)

    @cached_property
    def op(self) -> Any:
        namespace, name, overload = self.name.split(".")
        return getattr(getattr(getattr(torch.ops, namespace), name), overload)

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [_parameter(argument) for argument in self.op._schema.arguments]

    @cached_property
    def results(self) -> list[str]:
        """The schema's type of each result."""
        return [str(result.type) for result in self.op._schema.returns]

    @cached_property
    def _keywords(self) -> list[str]:
        return [parameter.name for parameter in self.parameters if parameter.keyword_only]

    def __call__(self, arguments: list[Any]) -> Any:
        """Call it with one value for each parameter."""
        positional = len(arguments) - len(self._keywords)
        return self.op(*arguments[:positional], **dict(zip(self._keywords, arguments[positional:], strict=True)))

    def arguments_in(self, program: Callable[[], Any]) -> list[list[Any]]:
        """The arguments of each call that the program makes to this overload."""
        recorder = _Recorder(self.op)
        # Composite ops reach a dispatch mode whole under inference mode, and in pieces without it.
        for whole in (True, False):
            with torch.inference_mode(whole), suppress(Exception), recorder:
                program()
        return [[call[parameter.name] for parameter in self.parameters] for call in recorder.calls]


class _Recorder(TorchDispatchMode):
    def __init__(self, op: Any) -> None:
        super().__init__()
        self.op = op
        self.calls: list[dict[str, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is self.op:
            self.calls.append(named_arguments(func, args, kwargs or {}))
        return func(*args, **(kwargs or {}))


@cache
def find_overload(name: str) -> Overload:
    """By its full name."""
    try:
        Overload(name).op  # noqa: B018
    except (AttributeError, ValueError):
        raise UsageError(f"torch {torch.__version__} has no op {name}") from None
    return Overload(name)


def overload_of(op: object) -> Overload:
    """From an overload, a packet that leaves no doubt, or the name of either."""
    if isinstance(op, OpOverload):
        return find_overload(str(op))
    if not isinstance(op, str | OpOverloadPacket):
        raise UsageError(f"an op is given as torch.ops.aten.add.Tensor or 'aten.add.Tensor', not as {op!r}")
    words = str(op).strip().removeprefix("torch.ops.").replace("::", ".").split(".")
    namespace, name, *overload = words if len(words) > 1 else ("aten", *words)
    if overload:
        return find_overload(".".join(words))
    packet = getattr(getattr(torch.ops, namespace), name, None)
    if not isinstance(packet, OpOverloadPacket):
        raise unknown_name("op", str(op), dir(getattr(torch.ops, namespace)), "Ops are named as under torch.ops.")
    overloads = [find_overload(f"{namespace}.{name}.{overload}") for overload in packet.overloads()]
    for candidate in overloads:
        # The default of a packet such as aten.add is TorchScript's, on Python numbers.
        if len(overloads) == 1 or (candidate.name.endswith(".default") and "Tensor" in candidate.results):
            return candidate
    raise UsageError(f"{op} has several overloads; name one of {', '.join(o.name for o in overloads)}")


def load_meta_kernels() -> None:
    """They import sympy on first use, which every forked child would otherwise do again."""
    import torch.fx.experimental.symbolic_shapes  # noqa: F401


def keep_dynamo_out() -> None:
    """In a child that compiles nothing. Meta kernels and custom ops take a second to import Dynamo and switch it off.

    Their wrapper first looks for an earlier result of that on the function, and now finds the function itself.
    """

    def look_up(owner: Any, name: str, *default: Any) -> Any:
        return owner if name == "__dynamo_disable" else getattr(owner, name, *default)

    vars(torch._compile)["getattr"] = look_up
