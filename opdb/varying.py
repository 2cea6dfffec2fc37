"""Deriving one case from another. Python reaches only some of ATen's overloads, so only a call can tell which."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import torch

from dtconform.opdb.case import Case
from dtconform.opdb.sizes import sizes_of
from dtconform.opdb.tensors import TensorSpec, default_dtype, our_dtype
from dtconform.reference.dtypes import DType


def run_with_gradients(case: Case, tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """Raises unless each tensor that requires a gradient gets one."""
    results = case.function()(*tensors)
    if wanted := [tensor for tensor in tensors if tensor.requires_grad]:
        # Sums, since torch imports sympy to check the shapes of given cotangents.
        outputs = [result * 1 for result in results if result.requires_grad]
        torch.autograd.grad([(torch.view_as_real(o) if o.is_complex() else o).sum() for o in outputs], wanted)
    return results


@lru_cache(maxsize=256)
def attempt(case: Case, recipe: str = "") -> Sequence[TensorSpec] | Exception:
    """What eager returns on harmless values or this recipe, at each size and with any gradients, or what it raises."""
    with (
        warnings.catch_warnings(action="ignore"),
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        default_dtype(case.mode),
    ):
        try:
            for sized in reversed(sizes_of(case)):
                results = run_with_gradients(case, sized.draw(recipe or case.op.recipes[0]))
            return [TensorSpec.laid_out(our_dtype(result.dtype), tuple(result.shape)) for result in results]
        except Exception as error:
            return error.with_traceback(None)


def results_of(case: Case, recipe: str = "") -> Sequence[TensorSpec]:
    """Empty if eager does not run the case."""
    results = attempt(case, recipe)
    return () if isinstance(results, Exception) else results


def with_out(case: Case, dtype: DType) -> Case:
    return replace(case, out=replace(results_of(case)[0], dtype=dtype))


def varied_like(model: Case, case: Case) -> Case:
    """A plain case in the form, mode and chain that `model` has; `model` itself if that cannot be."""
    flags = iter(spec.requires_grad for spec in model.tensors)
    chain, sized = model.chain, model.out or (model.chain and model.chain.addend)
    if sized and not results_of(case):
        return model
    if chain and chain.addend:
        chain = replace(chain, addend=replace(results_of(case)[0], dtype=chain.addend.dtype))
    case = with_out(case, model.out.dtype) if model.out else case
    case = case.with_tensors(lambda spec: replace(spec, requires_grad=next(flags)))
    return replace(case, in_place=model.in_place, via=model.via, mode=model.mode, chain=chain)
