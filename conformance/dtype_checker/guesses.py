"""Arguments guessed from a schema. A guess counts only once torch has accepted it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import combinations, islice, product
from typing import Any

import torch

from dtconform.conformance.dtype_checker.calls import Form, Tensor
from dtconform.conformance.dtype_checker.overloads import Overload, Parameter

RANKS = (1, 2, 3, 4, 5, 0)
_SIZE = 2
"""Of every dimension, so that most shapes fit each other and 1 is an index."""
_STAGES = (
    # How many parameters leave their plainest value, the tensors' dtypes, and their size.
    (0, (torch.float32, torch.int64, torch.complex64, torch.bool, torch.int8, torch.float16), _SIZE),
    (1, (torch.float32, torch.int64), _SIZE),
    (0, (torch.float32,), 3),
    (2, (torch.float32,), _SIZE),
    (0, (torch.quint8,), _SIZE),
    (1, (torch.uint8, torch.complex64), _SIZE),
    (3, (torch.float32,), _SIZE),
)
_MOST_OF_A_KIND = 800

_INDEX = re.compile(r"ind(ex|ices)|offsets?$|zero_point|lengths|repeats|^start$|pivots|sorter|enabled")
_MASK = re.compile(r"^mask$|^condition$")
_PER_CHANNEL = re.compile(r"bias|mean|var$|invstd|scale|zero_point|offsets|boundaries|window")

# The first pattern that a parameter's name matches gives its values.
_INTEGERS = {
    r"^(N|C|n_fft|window_length|steps)$": (2, 1),
    r"dim1|dim2|destination": (1, 0),
    r"dim|axis|^start$|^low$|source|quant_min|zero_point|padding": (0, 1, -1),
    r"ignore_index": (-100,),
    r"reduction|mode": (0, 1, 2),
    r"": (1, 2, 0),
}
_STRINGS = {
    r"rounding_mode": ("floor", "trunc"),
    r"approximate": ("none", "tanh"),
    r"equation": ("i,i->i", "ij,jk->ik", "i->"),
    r"reduce": ("sum", "mean", "amax", "add"),
    r"norm": ("ortho",),
    r"mode": ("constant", "nearest", "reflect", "reduced"),
    r"padding": ("valid", "same"),
    r"indexing": ("ij",),
    r"ord|^p$": ("fro",),
    r"side": ("left", "right"),
    r"": (),
}


def _by_name(table: dict[str, Any], name: str) -> list[Any]:
    return next(list(values) for pattern, values in table.items() if re.search(pattern, name))


def _tensors(name: str, rank: int, dtype: torch.dtype, size: int) -> list[Tensor]:
    special = [torch.int64, torch.int32] if _INDEX.search(name) else [torch.bool] if _MASK.search(name) else []
    first, *others = dict.fromkeys([*special, dtype, torch.int64, torch.float32])
    ranks = [1] * bool(_PER_CHANNEL.search(name)) + [rank, 1, 0, 2, max(rank - 1, 0), rank + 1]
    shapes = list(dict.fromkeys((size,) * r for r in ranks))
    tensors = [Tensor(first, shape) for shape in shapes]
    tensors += [Tensor(other, shape) for other in others for shape in shapes[:3]]
    # Offsets start at 0, and linear algebra wants a matrix that is not singular.
    return [*tensors, Tensor(first, (2,), (0, 1)), Tensor(first, (2, 2), (1, 0, 0, 1))]


def _integer_lists(parameter: Parameter, rank: int) -> list[list[int]]:
    name, spatial = parameter.name, parameter.length or max(rank - 2, 1)
    if re.search(r"dim|axes|perm|expand", name):
        return [[0], list(range(rank)), []]
    if re.search(r"padding", name):
        return [[0] * spatial, [1] * spatial]
    if re.search(r"kernel|stride|dilation|shifts", name):
        return [[1] * spatial, [1] * rank, [2] * spatial]
    return [[_SIZE] * (parameter.length or rank), [_SIZE] * spatial, [_SIZE], [1] * spatial, [1, 1], [1, _SIZE]]


def _given(parameter: Parameter, place: int, rank: int, dtype: torch.dtype, size: int) -> list[Any]:
    match parameter.kind, parameter.listed:
        case "Tensor", listed:
            tensors = _tensors(parameter.name, rank, dtype, size)
            return [[tensor] * length for length in (2, 1, 3) for tensor in tensors] if listed else tensors
        case "int", True:
            return _integer_lists(parameter, rank)
        case "int", False:
            return _by_name(_INTEGERS, parameter.name)
        case "float" | "number", True:
            return [[1.0] * max(rank - 2, 1), [1.0] * 2]
        case "bool", True:
            return [[True] * (parameter.length or 1)]
        case "number", False:
            return [2 + place, 1, 0]  # rising, as bounds must be
        case "float", False:
            return [0.5, 1.0]
        case "bool", False:
            return [True, False] if re.search(r"train|use_input_stats", parameter.name) else [False, True]
        case "str", False:
            return _by_name(_STRINGS, parameter.name)
        case "ScalarType", False:
            return [dtype, torch.int64, torch.quint8]
    return []


def options(overload: Overload, rank: int, dtype: torch.dtype, size: int = _SIZE) -> list[list[Any]]:
    """For each parameter, the values worth trying beside tensors of this rank and dtype, the plainest first."""
    rows = []
    for place, parameter in enumerate(overload.parameters):
        plainest = [parameter.default] if parameter.has_default else [None] if parameter.optional else []
        if parameter.kind == "Device" and not parameter.has_default:
            plainest = ["cpu"]
        given = _given(parameter, place, rank, dtype, size) if parameter.name != "pin_memory" else []
        rows.append(plainest + [value for value in given if value not in plainest])
    return rows


def near(overload: Overload, rank: int, dtype: torch.dtype, changes: int, size: int = _SIZE) -> Iterator[Form]:
    """The arguments that differ from the plainest in so many parameters."""
    rows = options(overload, rank, dtype, size)
    if all(rows):
        plainest = Form(overload, [row[0] for row in rows])
        for places in combinations(range(len(rows)), changes):
            for values in product(*(rows[place][1:] for place in places)):
                yield plainest.changed(dict(zip(places, values, strict=True)))


def guesses(overload: Overload) -> Iterator[Form]:
    """The likeliest first."""
    for changes, dtypes, size in _STAGES:
        for dtype, rank in product(dtypes, RANKS):
            yield from islice(near(overload, rank, dtype, changes, size), _MOST_OF_A_KIND)
