"""The accuracy class of ATen ops, for functions that are not in the database."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from dtconform.reference.accuracy import Accuracy


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_EXACT = _names(
    """_to_copy copy clone cat stack where masked_fill masked_select masked_scatter index index_select gather
    scatter take flip roll repeat repeat_interleave tril triu constant_pad_nd reflection_pad1d reflection_pad2d
    replication_pad1d replication_pad2d embedding channel_shuffle pixel_shuffle pixel_unshuffle _unsafe_view
    upsample_nearest1d upsample_nearest2d select_backward slice_backward select_scatter slice_scatter
    threshold_backward fill zero zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full
    scalar_tensor lift_fresh lift_fresh_copy eye neg ceil floor round trunc frac copysign nan_to_num nextafter
    remainder fmod floor_divide eq ne lt le gt ge isnan isinf signbit logical_and logical_or logical_xor
    logical_not any all nonzero count_nonzero searchsorted bucketize complex _conj_physical
    _local_scalar_dense"""
)
_SELECTION = _names(
    """maximum minimum fmax fmin max min amax amin aminmax argmax argmin clamp clamp_min clamp_max relu hardtanh
    sign sort topk kthvalue median mode cummax cummin max_pool2d_with_indices max_pool3d_with_indices"""
)
_UNTAGGED_POINTWISE = _names(
    """hardswish log_sigmoid_forward rsub elu_backward hardshrink_backward hardsigmoid_backward
    hardswish_backward hardtanh_backward leaky_relu_backward log_sigmoid_backward mish_backward softplus_backward
    softshrink_backward"""
)
_MULTIPLYING = _names("prod cumprod")
_SQUARING = _names("var std var_mean std_mean linalg_vector_norm")
_ALONG_DIM = _names(
    "cumsum cumprod logcumsumexp _softmax _log_softmax _softmax_backward_data _log_softmax_backward_data"
)
_PRODUCTS = {
    "mm": "self",
    "bmm": "self",
    "mv": "self",
    "dot": "self",
    "addmm": "mat1",
    "baddbmm": "batch1",
    "addmv": "mat",
}
_UNINITIALISED = _names("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
_INDEXING = _names("max min sort topk kthvalue median mode cummax cummin")


def base_name(op: Any) -> str:
    """`add` for `aten.add_.Tensor`."""
    return op.overloadpacket.__name__.removesuffix("_")


def _is_pointwise(op: Any) -> bool:
    return torch.Tag.pointwise in op.tags or base_name(op) in _UNTAGGED_POINTWISE


def is_plain_product(op: Any) -> bool:
    """Whether it is a matrix product or a convolution with a result of its own."""
    return op.__name__.removesuffix(".default") in (*_PRODUCTS, "convolution")


def is_unpredictable(op: Any, arguments: Mapping[str, Any]) -> bool:
    """Whether its values are random or uninitialised."""
    switched_off = arguments.get("dropout_p") == 0 or arguments.get("train") is False
    return base_name(op) in _UNINITIALISED or (torch.Tag.nondeterministic_seeded in op.tags and not switched_off)


def returns_indices(op: Any, arguments: Mapping[str, Any], results: int) -> bool:
    """Whether its last result holds positions along `dim`, and may hold any of several on a tie."""
    name = base_name(op)
    return name in ("argmax", "argmin") or (name in _INDEXING and results == 2 and not arguments.get("stable"))


def promoted_dtype(op: Any, arguments: Mapping[str, Any], result: torch.Tensor) -> torch.dtype | None:
    """The inexact dtype that the op casts all its operands to, if it does."""
    pointwise, name = _is_pointwise(op), base_name(op)
    # A 16-bit dtype= gives an intermediate, which may be kept wide.
    asked = arguments.get("dtype") and result.element_size() > 2
    if pointwise and result.dtype == torch.bool and "other" in arguments:
        common = torch.result_type(arguments["self"], arguments["other"])
    elif pointwise and ("out" in arguments or name != op.overloadpacket.__name__):
        # It writes into a given tensor, whose dtype need not be the one that it computes in.
        operands = [arguments[key] for key in ("self", "other") if key in arguments]
        common = torch.result_type(*operands) if len(operands) == 2 else torch.bool
    elif (pointwise or name == "cat" or asked) and name != "_to_copy" and "mask" not in arguments:
        common = result.dtype
    else:
        return None
    from_complex = any(isinstance(value, torch.Tensor) and value.is_complex() for value in arguments.values())
    return common if common.is_complex or (common.is_floating_point and not from_complex) else None


def accuracy_of(op: Any, arguments: Mapping[str, Any]) -> Accuracy:
    name, first = base_name(op), arguments.get("self")
    real_abs = name == "abs" and isinstance(first, torch.Tensor) and not first.is_complex()
    if name in _EXACT or real_abs or arguments.get("rounding_mode"):
        return Accuracy.SMOOTH if arguments.get("decimals") else Accuracy.EXACT
    if name in _SELECTION:
        return Accuracy.SELECTION
    if name in _SQUARING:
        return Accuracy.SQUARING
    if name in _MULTIPLYING:
        return Accuracy.MULTIPLYING
    # `polar` does not promote its real operands to its result's dtype, as the pointwise ops do.
    return Accuracy.SMOOTH if _is_pointwise(op) or name == "polar" else Accuracy.ACCUMULATING


def terms_of(op: Any, arguments: Mapping[str, Any], result: torch.Tensor) -> int:
    """About how many terms go into one element of the result."""
    name = base_name(op)
    tensors = [value for value in arguments.values() if isinstance(value, torch.Tensor) and value.ndim]
    if not tensors or not accuracy_of(op, arguments).accumulates:
        return 0
    if name in _PRODUCTS:
        return arguments[_PRODUCTS[name]].shape[-1]
    if name in _ALONG_DIM:
        return tensors[0].shape[arguments["dim"]]
    if name == "convolution":
        return math.prod(arguments["weight"].shape[1:])
    shrinkage = max(tensor.numel() for tensor in tensors) // max(result.numel(), 1)
    # An op that keeps its size, such as a normalisation, may still sum along any dimension.
    return shrinkage if shrinkage > 1 else max(max(tensor.shape) for tensor in tensors)
