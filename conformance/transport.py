"""Sending users' functions and tensors to a worker."""

from __future__ import annotations

import pickle
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import cloudpickle

from dtconform.reference.errors import UsageError


def _importable(module: str) -> bool:
    top = module.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


@dataclass(frozen=True)
class Parcel:
    """An object as bytes, to be opened only where it may do harm safely."""

    data: bytes
    path: tuple[str, ...]

    @classmethod
    def of(cls, content: Any, what: str, code: Any) -> Parcel:
        """`code` is the user's function or object within `content`."""
        import torch

        module = sys.modules.get(getattr(code, "__module__", None) or "")
        buffer = BytesIO()
        with ExitStack() as undo:
            # A module that was loaded from a path, as test runners do, cannot be imported by its name.
            if module and module.__name__ != "__main__" and not _importable(module.__name__):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                # Unlike pickle, torch.save keeps the sharing of memory between tensors.
                torch.save(content, buffer, pickle_module=cloudpickle, pickle_protocol=pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                raise UsageError(f"{what} cannot be sent to a worker process: {error}") from error
        return cls(buffer.getvalue(), tuple(sys.path))

    def open(self) -> Any:
        import torch

        sys.path[:] = dict.fromkeys([*self.path, *sys.path])
        return torch.load(BytesIO(self.data), map_location="cpu", weights_only=False)
