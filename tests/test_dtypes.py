import pickle

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import onnx
import pytest
import torch

from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError


@pytest.mark.parametrize(
    "spelling",
    ["half", "fp16", "f16", "torch.float16", "FLOAT16", " Half ", "tensor(float16)", "at::Half", "_Float16"],
)
def test_every_usual_spelling_is_one_type(spelling):
    assert dt.lookup(spelling) is dt.FLOAT16


@pytest.mark.parametrize("given", [torch.half, np.float16, np.dtype("float16"), jnp.float16])
def test_library_objects_are_understood(given):
    assert dt.lookup(given) is dt.FLOAT16


def test_an_unknown_spelling_offers_the_nearest():
    with pytest.raises(UsageError, match=r"unknown dtype 'flaot16'. Nearest: float16"):
        dt.lookup("flaot16")


@pytest.mark.parametrize("dtype", dt.ALL, ids=str)
def test_spellings_lead_back_and_agree_with_the_libraries(dtype):
    spellings = (dtype.name, dtype.numpy, dtype.jax, dtype.onnx, dtype.mlir, dtype.c, *dtype.aliases)
    assert {dt.lookup(spelling) for spelling in spellings if spelling} == {dtype}
    assert pickle.loads(pickle.dumps(dtype)) is dtype
    assert getattr(torch, dtype.name).itemsize * 8 == dtype.bits
    if dtype.numpy:
        from_onnx = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, dtype.onnx))
        assert from_onnx == np.dtype(dtype.numpy) == jnp.dtype(dtype.jax)


@pytest.mark.parametrize("dtype", [d for d in dt.ALL if d.category is dt.Category.FLOAT], ids=str)
def test_float_facts(dtype):
    info = ml_dtypes.finfo(dtype.numpy)
    facts = dtype.max, dtype.smallest_normal, dtype.smallest_subnormal, 2 * dtype.unit_roundoff
    assert facts == tuple(map(float, (info.max, info.smallest_normal, info.smallest_subnormal, info.eps)))


@pytest.mark.parametrize("dtype", (*dt.INTEGERS, *dt.WIDE_UNSIGNED), ids=str)
def test_integer_ranges(dtype):
    assert (dtype.min, dtype.max) == (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
