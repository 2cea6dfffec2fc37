"""Ops of `torch.library` and `torch.ops`: their names, and their way to a worker. Built on torch's private names."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS, CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket

from dtconform.reference.errors import UsageError

_HOMES: dict[str, str] = {}
"""For each op, the module that registered it with dtconform. Importing that defines it."""
_RECREATED: list[CustomOpDef] = []
"""torch keeps a definition only while someone else does."""


def library_name(function: object) -> str:
    """`namespace.op` or `namespace.op.overload`; empty for a plain function."""
    if isinstance(function, CustomOpDef):
        return function._qualname.replace("::", ".")
    return str(function) if isinstance(function, OpOverload | OpOverloadPacket) else ""


def note_home(function: object, module: str) -> None:
    if name := library_name(function):
        _HOMES[name] = module


def home_of(function: Any) -> str:
    """The module that a script must import before it calls the function, if any."""
    name = library_name(function)
    if not name:
        return function.__module__
    definition = _definition(name)
    return definition._init_fn.__module__ if definition else _HOMES.get(name, "")


def _definition(name: str) -> CustomOpDef | None:
    return OPDEFS.get("::".join(name.split(".")[:2]))


@dataclass
class _Opened:
    """Unpickles as what the call returns."""

    call: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call, self.arguments


def portable(function: Any) -> Any:
    """What to pickle in a function's place. An op lives in its process's dispatcher, so a worker defines it anew."""
    name = library_name(function)
    if not name:
        return function
    home, definition = home_of(function), _definition(name)
    if name.startswith("aten.") or home != "__main__":
        return _Opened(_imported, (name, home, tuple(sys.path)))
    if definition is None:
        raise UsageError(f"workers cannot define {name}: move it and its register_op call to a module, and import that")
    parts = ("_schema", "_init_fn", "_abstract_fn", "_backward_fn", "_setup_context_fn")
    return _Opened(_recreated, (name, *(getattr(definition, part) for part in parts)))


def _found(name: str) -> Any:
    return reduce(getattr, name.split("."), torch.ops)


def _imported(name: str, home: str, path: tuple[str, ...]) -> Any:
    sys.path[:] = dict.fromkeys([*sys.path, *path])
    if home:
        importlib.import_module(home)
    return _found(name)


def _recreated(name: str, schema: str, kernel: Any, fake: Any, backward: Any, setup: Any) -> Any:
    if _definition(name) is None:
        made = torch.library.custom_op("::".join(name.split(".")[:2]), kernel, mutates_args=(), schema=schema)
        assert isinstance(made, CustomOpDef)
        if fake:
            made.register_fake(fake)
        if backward:
            made.register_autograd(backward, setup_context=setup)
        _RECREATED.append(made)
    return _found(name)
