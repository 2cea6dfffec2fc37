"""Each set of rules against its library, on every pair of dtypes in every form."""

from itertools import product

import array_api_strict
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from dtconform.reference import dtypes as dt
from dtconform.reference.promotion import (
    ARRAY_API,
    JAX,
    NUMPY,
    TORCH,
    Form,
    Operand,
    PromotionError,
    TorchPromotion,
)

SCALARS = {dt.BOOL: True, dt.INT64: 2, dt.FLOAT64: 2.5, dt.COMPLEX128: 2j}
NUMPY_DTYPES = [d for d in (*dt.STANDARD, *dt.WIDE_UNSIGNED) if d is not dt.BFLOAT16]


def operands(dtypes):
    arrays = [Operand(dtype, form) for dtype in dtypes for form in (Form.TENSOR, Form.ZERO_DIM)]
    return arrays + [Operand(dtype, Form.SCALAR) for dtype in SCALARS]


def disagreements(rules, calls, make, result_type):
    """None stands for a refusal, on either side."""
    wrong = []
    for call in calls:
        values = [
            SCALARS[o.dtype] if o.form is Form.SCALAR else make((2,) if o.form is Form.TENSOR else (), o.dtype)
            for o in call
        ]
        try:
            theirs = dt.lookup(str(result_type(*values)).removeprefix("array_api_strict."))
        except (RuntimeError, TypeError, ValueError):
            theirs = None
        try:
            ours = rules.result_type(call)
        except PromotionError:
            ours = None
        if ours is not theirs:
            wrong.append((*map(str, call), ours, theirs))
    return wrong


def make_torch(shape, dtype):
    return torch.empty(shape, dtype=getattr(torch, dtype.name))


@pytest.fixture
def default_dtype(request):
    torch.set_default_dtype(getattr(torch, request.param.name))
    yield request.param
    torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("default_dtype", dt.FLOATS, ids=str, indirect=True)
def test_torch_pairs(default_dtype):
    calls = product(operands(dt.ALL), repeat=2)
    assert disagreements(TorchPromotion(default_dtype), calls, make_torch, torch.result_type) == []


def test_torch_triples():
    real = [d for d in dt.STANDARD if d.category < dt.Category.COMPLEX]
    tensors = [o for o in operands(real) if o.form is not Form.SCALAR]
    calls = [call for call in product(tensors, repeat=3) if any(o.dtype is not dt.BOOL for o in call)]
    assert disagreements(TORCH, calls, make_torch, lambda *values: torch.clamp(*values).dtype) == []


def test_jax():
    everything = operands([d for d in dt.ALL if d.jax])
    calls = [*product(everything, repeat=2), *product(everything[::2], repeat=3)]
    with jax.enable_x64():
        assert disagreements(JAX, calls, lambda shape, d: np.zeros(shape, d.jax), jnp.result_type) == []


def test_numpy():
    everything = operands(NUMPY_DTYPES)
    calls = [*product(everything, repeat=2), *product(everything[::2], repeat=3)]
    assert disagreements(NUMPY, calls, lambda shape, d: np.zeros(shape, d.numpy), np.result_type) == []


def test_array_api():
    def make(shape, dtype):
        return array_api_strict.zeros(shape, dtype=getattr(array_api_strict, dtype.name))

    calls = product(operands([d for d in NUMPY_DTYPES if d is not dt.FLOAT16]), repeat=2)
    assert disagreements(ARRAY_API, calls, make, array_api_strict.result_type) == []


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_lifts(dtype):
    with jax.enable_x64():
        for rules, library in ((NUMPY, np), (JAX, jnp)):
            values = np.ones(2, dtype.numpy)
            assert rules.inexact(dtype) is dt.lookup(library.sin(values).dtype)
            assert rules.accumulator(dtype) is dt.lookup(library.sum(values).dtype)
            assert rules.scan_accumulator(dtype) is dt.lookup(library.cumsum(values).dtype)
