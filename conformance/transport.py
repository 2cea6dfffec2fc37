"""Sending users' functions and tensors to a worker."""

from __future__ import annotations

import pickle
import pkgutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from io import BytesIO
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from dtconform.reference.errors import UsageError


def _importable(module: str) -> bool:
    top = module.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


def _reduce_torchs(obj: Any) -> Any:
    """For those of torch's objects that pickle refuses, or would copy so that they equal no target in a graph."""
    home = type(obj).__module__
    if home == "torch.nn.utils.parametrize":  # a module with weight_norm, say
        return object.__new__, (type(obj),), vars(obj)
    if type(obj) is FunctionType and obj is vars(sys.modules["torch.nn.functional"]).get(name := obj.__name__):
        return pkgutil.resolve_name, (f"torch.nn.functional:{name}",)
    if not home.startswith("torch._"):
        return None
    if isinstance(obj, ModuleType) and obj.__name__.startswith("torch.ops"):
        return pkgutil.resolve_name, (obj.__name__.replace(".", ":", 1),)
    from dtconform.opdb.library import library_name, portable

    return library_name(obj) and portable(obj).__reduce__()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        if reduced := _reduce_torchs(obj):
            return reduced
        reduced = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and reduced is not NotImplemented:
            # Dynamo would look for the function's globals in the module of this name, which the worker lacks.
            for scope in (argument for argument in reduced[1] if isinstance(argument, dict)):
                scope.pop("__name__", None)
        return reduced


_PICKLING = SimpleNamespace(__name__=__name__, Pickler=_Pickler)


@dataclass(frozen=True)
class Parcel:
    """An object as bytes, to be opened only where it may do harm safely."""

    data: bytes
    path: tuple[str, ...]

    @classmethod
    def of(cls, content: Any, what: str, *code: Any) -> Parcel:
        """`code` are the user's functions, classes or objects within `content`."""
        import torch

        names = {getattr(item, "__module__", None) or "" for item in code} - {"__main__"}
        buffer = BytesIO()
        with ExitStack() as undo:
            # A module that was loaded from a path, as test runners do, cannot be imported by its name.
            for module in (sys.modules[name] for name in names if name in sys.modules and not _importable(name)):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                # Unlike pickle, torch.save keeps the sharing of memory between tensors.
                torch.save(content, buffer, pickle_module=_PICKLING, pickle_protocol=pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                raise UsageError(f"{what} cannot be sent to a worker process: {error}") from error
        return cls(buffer.getvalue(), tuple(sys.path))

    def open(self) -> Any:
        import torch

        sys.path[:] = dict.fromkeys([*self.path, *sys.path])
        return torch.load(BytesIO(self.data), map_location="cpu", weights_only=False)
