"""Rounding, casts and strides, against the libraries."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dtconform.opdb.tensors import TensorSpec, layouts_for, to_array, torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import equal, round_to, settle_ties, ulp, untie
from dtconform.reference.casts import convert, fits
from dtconform.reference.layouts import ELEMENTWISE, Strided, preserved_strides, same_strides


@pytest.mark.parametrize("dtype", dt.FLOATS[:3], ids=str)
def test_rounding_matches_torch(dtype):
    bits = np.random.default_rng(0).integers(0, 2**32, 200_000, dtype=np.uint32)
    ties = bits >> 12 << 12
    singles = torch.from_numpy(np.concatenate([bits, ties]).view(np.float32))
    assert equal(round_to(to_array(singles), dtype), to_array(singles.to(torch_dtype(dtype)))).all()


def test_rounding_happens_once():
    just_above_a_tie = np.array([1 + 2.0**-11 + 2.0**-40])
    assert round_to(just_above_a_tie, dt.FLOAT16) == 1 + 2.0**-10


@given(st.floats(width=32, min_value=0, max_value=2.0**126))
def test_ulp_is_the_gap_to_the_next_number(value):
    assert ulp(np.array(value), dt.FLOAT32) == np.spacing(np.float32(value))


@given(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1),
    st.sampled_from((dt.BOOL, *dt.INTEGERS, dt.FLOAT32)),
)
def test_integer_casts_match_torch(values, dtype):
    assert (convert(np.array(values), dtype) == to_array(torch.tensor(values).to(torch_dtype(dtype)))).all()


def test_which_floats_fit_an_integer_type():
    assert fits(np.array([-0.9, 255.9, -1.0, 256.0, np.nan]), dt.UINT8).tolist() == [
        True,
        True,
        False,
        False,
        False,
    ]
    assert fits(np.array([-(2.0**63), 2.0**63]), dt.INT64).tolist() == [True, False]


def test_tied_indices_are_settled_by_the_values_they_select():
    source, first = np.array([[5, 1, 5], [2, 9, 3]]), np.array([0, 1])
    assert settle_ties(np.array([2, 2]), first, source, 1).tolist() == [0, 2]
    assert settle_ties(np.array([-1, 7]), first, source, 1).tolist() == [-1, 7]
    assert untie(first, source, 1).tolist() == [1, 1]


@st.composite
def tensors_of(draw, shape):
    shape = tuple(draw(st.sampled_from([size, size, 1])) for size in shape)
    spec = TensorSpec.laid_out(dt.FLOAT32, shape, draw(st.sampled_from(layouts_for(shape))))
    return spec.build(np.ones(math.prod(shape)))


@given(st.lists(st.integers(2, 4), max_size=4).flatmap(lambda shape: st.tuples(*[tensors_of(shape)] * 2)))
def test_layout_rules_match_torch(pair):
    operands, result = [Strided(tuple(t.shape), t.stride()) for t in pair], torch.add(*pair)
    assert same_strides(result.shape, ELEMENTWISE.strides(operands, tuple(result.shape), {}), result.stride())
    assert same_strides(pair[0].shape, preserved_strides(operands[0]), pair[0].clone().stride())
