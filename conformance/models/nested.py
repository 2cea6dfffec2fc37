"""A model's nested inputs and outputs as flat tensors with names."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dtconform.conformance.subjects import plain
from dtconform.conformance.torch_private import tree_flatten, tree_leaves, tree_unflatten
from dtconform.reference.errors import UsageError

Call = tuple[tuple[Any, ...], dict[str, Any]]
"""Positional and keyword arguments."""

_DEEPEST = 8
"""Objects may refer to one another without end."""


class Key(NamedTuple):
    name: Any
    is_attribute: bool = False


Path = tuple[Key, ...]


def call_of(inputs: Any, kwargs: Mapping[str, Any] | None = None) -> Call:
    """A mapping holds keyword arguments, and a tuple or list positional ones."""
    if isinstance(inputs, Mapping):
        return (), {**inputs, **(kwargs or {})}
    return tuple(inputs) if type(inputs) in (tuple, list) else () if inputs is None else (inputs,), dict(kwargs or {})


def tensors_in(nest: Any, path: Path = ()) -> Iterator[tuple[Path, Tensor]]:
    """Objects are searched too, since a model may return its cache in one."""
    if isinstance(nest, Tensor):
        yield path, nest
        return
    members: list[tuple[Key, Any]] = []
    if isinstance(nest, Mapping):
        members = [(Key(name), member) for name, member in nest.items()]
    elif isinstance(nest, list | tuple):
        members = [(Key(place), member) for place, member in enumerate(nest)]
    elif dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        members = [(Key(field.name, True), getattr(nest, field.name)) for field in dataclasses.fields(nest)]
    elif hasattr(nest, "__dict__") and not callable(nest):
        members = [(Key(name, True), member) for name, member in vars(nest).items()]
    for key, member in members if len(path) < _DEEPEST else ():
        yield from tensors_in(member, (*path, key))


def follow(nest: Any, path: Path) -> Any:
    for name, is_attribute in path:
        nest = getattr(nest, name) if is_attribute else nest[name]
    return nest


def spell(root: str, path: Path) -> str:
    return root + "".join(f".{name}" if is_attribute else f"[{name!r}]" for name, is_attribute in path)


def named_tensors(root: str, nest: Any) -> list[tuple[str, Tensor]]:
    return [(spell(root, path), tensor) for path, tensor in tensors_in(nest)]


def named_arguments(call: Call) -> list[tuple[str, Tensor]]:
    return named_tensors("input", call[0]) + named_tensors("input", call[1])


class Arguments:
    """A call taken apart into its tensors and the rest."""

    def __init__(self, call: Call) -> None:
        while kinds := {type(leaf) for leaf in tree_leaves(call) if _holds_tensors(leaf)}:
            for kind in kinds:
                torch.export.register_dataclass(kind)
        leaves, self._structure = tree_flatten(call)
        self._places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
        self._others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.tensors = [plain(leaves[place]).detach() for place in self._places]
        if not self.tensors:
            raise UsageError("the inputs hold no tensor: give a tensor, or a tuple, list or dict with some")

    def around(self, tensors: Sequence[Tensor]) -> Call:
        leaves = list(self._others)
        for place, tensor in zip(self._places, tensors, strict=True):
            leaves[place] = tensor
        return tree_unflatten(leaves, self._structure)


def _holds_tensors(leaf: Any) -> bool:
    return dataclasses.is_dataclass(leaf) and any(True for _ in tensors_in(leaf))
