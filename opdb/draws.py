"""Draws: the sets of input tensors that one case is run on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from dtconform.opdb.case import Case
from dtconform.opdb.recipes import RECIPES, ZERO_RECIPE, Request
from dtconform.opdb.tensors import TensorSpec, to_array, torch_dtype
from dtconform.reference.accuracy import Array, round_to
from dtconform.reference.casts import fits
from dtconform.reference.dtypes import Category
from dtconform.reference.errors import unknown_name


class Draw(NamedTuple):
    recipe: str
    tensors: tuple[torch.Tensor, ...]


def draws(case: Case) -> Iterator[Draw]:
    """Every draw of a case, the same on every run. The first is the example that compilers trace with."""
    rng = np.random.default_rng(int(case.id, 16))
    if case.values is not None:
        yield Draw("given", tuple(s.build(s.array(v)) for s, v in zip(case.tensors, case.values, strict=True)))
        return
    for recipe in RECIPES:
        yield from_values(case, recipe, _generate(case, recipe, rng))
        if case.exhaustive or not any(spec.size for spec in case.tensors):
            break
    if case.exhaustive:
        yield from_values(case, "exhaustive", _every_value(case))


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
    if case.op.domain:
        operands = [array if isinstance(array, np.ndarray) else None for array in case.bind(arrays)]
        case.op.domain(operands, case.computation, recipe == ZERO_RECIPE)
    return Draw(recipe, tuple(spec.build(array) for spec, array in zip(case.tensors, arrays, strict=True)))


def _held(values: Array, spec: TensorSpec) -> Array:
    """A copy within an integer dtype's range; floats round when the tensor is built."""
    if spec.dtype.inexact:
        return spec.array(values)
    return np.minimum(np.maximum(values, int(spec.dtype.min)), int(spec.dtype.max))


@np.errstate(all="ignore")
def _generate(case: Case, recipe: str, rng: np.random.Generator) -> list[Array]:
    fill, shared = RECIPES[recipe], dict[str, Array]()
    scalar = next((float(o) for o in case.operands if isinstance(o, int | float)), None)
    arrays = []
    for place, spec in enumerate(case.tensors):
        request = Request(rng, spec.dtype.real, spec.size, place, case.computation, scalar, shared)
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
