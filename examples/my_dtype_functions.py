"""Dtype functions in the plain convention: `dtconform dtype-functions examples/my_dtype_functions.py`."""

import torch

import dtconform

aten = torch.ops.aten


@dtconform.dtype_function_for(aten.add.Tensor, aten.mul.Tensor, convention="plain")
def promoted(a, b):
    return torch.result_type(a, b)


@dtconform.dtype_function_for(aten.clamp_min.default, convention="plain")
def unchanged(x, bound):
    return x.dtype  # wrong: the bound takes part in promotion
