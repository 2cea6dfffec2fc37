"""Draws: the sets of input tensors that one case is run on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch

from dtconform.opdb.case import Case
from dtconform.opdb.domains import Drawn
from dtconform.opdb.recipes import ORDINARY, RECIPES, ZERO_RECIPE, Request
from dtconform.opdb.sizes import sizes_of
from dtconform.opdb.source import AUTOCAST
from dtconform.opdb.tensors import TensorSpec, to_array, torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Array, round_to
from dtconform.reference.calls import BACKWARD, DYNAMIC
from dtconform.reference.casts import fits
from dtconform.reference.dtypes import Category, DType
from dtconform.reference.errors import unknown_name

_AUTOCAST_RECIPES = (*ORDINARY, "ties", "large", "one NaN")


class Draw(NamedTuple):
    recipe: str
    tensors: tuple[torch.Tensor, ...]


def draws(case: Case) -> Iterator[Draw]:
    """Every draw of a case, the same on every run. The first is the example that compilers trace with."""
    rng = np.random.default_rng(int(case.id, 16))
    if case.values is not None:
        yield Draw("given", tuple(s.build(s.array(v)) for s, v in zip(case.tensors, case.values, strict=True)))
        return
    for recipe, sized in zip(_recipes(case), cycle(sizes_of(case))):
        yield from_values(sized, recipe, _generate(sized, recipe, rng))
        if case.exhaustive or not any(spec.size for spec in case.tensors):
            break
    if case.exhaustive:
        yield from_values(case, "exhaustive", _every_value(case))


def _recipes(case: Case) -> Sequence[str]:
    if case.mode == DYNAMIC and len(case.op.recipes) < len(sizes_of(case)):
        return ORDINARY[: len(sizes_of(case))]
    # Gradients at special values are conventions, and a whole function's reference is costly.
    wanted = ORDINARY if case.mode == BACKWARD else _AUTOCAST_RECIPES if case.mode in AUTOCAST else RECIPES
    return [recipe for recipe in case.op.recipes if recipe in wanted]


def draw(case: Case, recipe: str) -> tuple[torch.Tensor, ...]:
    """The draw of that name; for a case that has only some of them, its last."""
    names = [*RECIPES, "given", "exhaustive"]
    if recipe not in names:
        raise unknown_name("recipe", recipe, names, f"The recipes are {', '.join(RECIPES)}.")
    for name, tensors in draws(case):  # noqa: B007
        if name == recipe:
            break
    return tensors


def from_values(case: Case, recipe: str, values: Sequence[Array]) -> Draw:
    """A draw of these flat values, after moving any that would make the call undefined."""
    arrays = [_held(array, spec) for array, spec in zip(values, case.tensors, strict=True)]
    if case.computation.category is Category.INTEGER:
        for array, spec in zip(arrays, case.tensors, strict=True):
            if spec.dtype.inexact:
                array[~fits(round_to(array, spec.dtype), case.computation)] = 1.5
    for array, spec in zip(arrays, case.tensors, strict=True):
        _keep_in_float8_range(array, (spec.dtype, case.computation))
    if case.op.domain:
        shaped = case.bind(array.reshape(spec.shape) for array, spec in zip(arrays, case.tensors, strict=True))
        operands = [array if isinstance(array, np.ndarray) else None for array in shaped]
        with np.errstate(all="ignore"):
            case.op.domain(Drawn(operands, case.arguments, case.computation, recipe == ZERO_RECIPE))
    return Draw(recipe, tuple(spec.build(array) for spec, array in zip(case.tensors, arrays, strict=True)))


def _keep_in_float8_range(values: Array, dtypes: Sequence[DType]) -> None:
    """Beyond it some saturate and some give NaN, and neither is wrong."""
    for largest in (int(dtype.max) for dtype in dtypes if dtype in dt.FLOAT8):
        values.real[np.abs(values.real) > largest] = largest


def _held(values: Array, spec: TensorSpec) -> Array:
    """A copy within an integer dtype's range; floats round when the tensor is built."""
    if spec.dtype.inexact or spec.dtype is dt.UINT64:
        return spec.array(values)
    return np.minimum(np.maximum(values, int(spec.dtype.min)), int(spec.dtype.max))


@np.errstate(all="ignore")
def _generate(case: Case, recipe: str, rng: np.random.Generator) -> list[Array]:
    fill, shared = RECIPES[recipe], dict[str, Array]()
    scalar = next((float(o) for o in case.operands if isinstance(o, int | float)), None)
    arrays = []
    for place, spec in enumerate(case.tensors):
        # NumPy arrays hold uint64 as int64, whose negative half stands for the largest values.
        dtype = dt.INT64 if spec.dtype is dt.UINT64 else spec.dtype.real
        request = Request(rng, dtype, spec.size, place, case.computation, scalar, shared)
        if not spec.size:
            arrays.append(spec.array([]))
        elif spec.dtype.category is Category.COMPLEX:
            parts = np.empty(spec.size, np.complex128)
            parts.real, parts.imag = fill(request), fill(request)
            arrays.append(parts)
        else:
            arrays.append(fill(request))
    return arrays


def _every_value(case: Case) -> list[Array]:
    patterns = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch_dtype(case.tensors[0].dtype))
    return [to_array(operand) for operand in patterns.reshape(2**16, -1).unbind(1)]
