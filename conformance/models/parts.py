"""What a user says of each part of a pipeline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import torch

from dtconform.conformance.catalogue import BackendLike, BackendRef, installed_names
from dtconform.conformance.models.lowering import float_dtype
from dtconform.conformance.settings import names_of
from dtconform.opdb.tensors import torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError, unknown_name

CONTIGUOUS, CHANNELS_LAST = "contiguous", "channels-last"
_LAYOUTS = {
    **dict.fromkeys(("contiguous", "contiguous_format", "nchw", "ncdhw"), CONTIGUOUS),
    **dict.fromkeys(("channels_last", "channels_last_3d", "nhwc", "ndhwc"), CHANNELS_LAST),
}


@dataclass(frozen=True)
class Part:
    """A submodule that runs at a precision, or on a back end, of its own. What is left out is not checked."""

    precision: Any = None
    """The dtype of the floats that it takes. By default that of its weights."""
    backend: BackendLike | None = None
    """It is then checked there as a model, on the tensors that reach it."""
    layout: Any = None
    """Of the tensors that it takes: `contiguous` or `NCHW`, `channels_last` or `NHWC`."""
    dtypes: Any = None
    """The float dtypes that it can run, where no back end is at hand to say so."""


@dataclass(frozen=True)
class Terms:
    """A part's, checked and in one spelling."""

    precision: torch.dtype | None
    backend: BackendRef | None
    layout: str | None
    dtypes: list[torch.dtype] | None

    @classmethod
    def of(cls, name: str, given: Any) -> Terms:
        is_backend = isinstance(given, str) and given.partition("[")[0] in installed_names()
        part = given if isinstance(given, Part) else Part(backend=given) if is_backend else Part(given)
        layout = part.layout and str(part.layout).lower().removeprefix("torch.").replace("-", "_")
        if layout and layout not in _LAYOUTS:
            raise unknown_name("layout", layout, _LAYOUTS, "A part takes contiguous or channels_last tensors.")
        listed = names_of([part.dtypes] if isinstance(part.dtypes, torch.dtype) else part.dtypes)
        return cls(
            float_dtype(f"the precision of {name}", part.precision),
            None if part.backend is None else BackendRef.of(part.backend),
            _LAYOUTS.get(layout),
            None if listed is None else [torch_dtype(dt.lookup(spelling)) for spelling in listed],
        )


def terms_of(pipeline: torch.nn.Module, parts: Mapping[str, Any] | None) -> dict[str, Terms]:
    if parts is None:
        parts = dict.fromkeys(_children(pipeline, ""))
    if not isinstance(parts, Mapping):
        raise UsageError("parts must map the paths of submodules to a precision, a back end's name or a dtconform.Part")
    paths = [path for path, _ in pipeline.named_modules(remove_duplicate=False) if path]
    for name in parts.keys() - paths:
        raise unknown_name("submodule", str(name), paths, "Parts are named as in named_modules().")
    for outer, inner in permutations(parts, 2):
        if inner.startswith(f"{outer}."):
            raise UsageError(f"the part {inner} lies inside the part {outer}")
    return {name: Terms.of(name, given) for name, given in parts.items()}


def _children(module: torch.nn.Module, prefix: str) -> list[str]:
    """Lists and dicts of modules are never called, so their members stand for them."""
    containers = torch.nn.ModuleList, torch.nn.ModuleDict
    return [
        path
        for name, child in module.named_children()
        for path in (_children(child, f"{prefix}{name}.") if isinstance(child, containers) else [prefix + name])
    ]
