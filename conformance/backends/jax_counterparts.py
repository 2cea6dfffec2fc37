"""The JAX counterpart of each op, with torch's parameters. None casts an operand: JAX promotes as it will.

Reproductions copy a function's source, so each stands alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def rsqrt(x: Any) -> Any:
    return jax.lax.rsqrt(x)


def sigmoid(x: Any) -> Any:
    return jax.nn.sigmoid(x)


def erf(x: Any) -> Any:
    return jax.scipy.special.erf(x)


def erfc(x: Any) -> Any:
    return jax.scipy.special.erfc(x)


def erfinv(x: Any) -> Any:
    return jax.scipy.special.erfinv(x)


def lgamma(x: Any) -> Any:
    return jax.scipy.special.gammaln(x)


def sign(x: Any) -> Any:
    # JAX defines the sign of NaN as NaN, and torch as 0.
    return jnp.where(jnp.isnan(x), jnp.zeros_like(x), jnp.sign(x))


def angle(x: Any) -> Any:
    if not jnp.iscomplexobj(x):
        raise NotImplementedError("JAX defines the angle of real numbers otherwise: that of -0.0 is pi")
    return jnp.angle(x)


def square(x: Any) -> Any:
    if x.dtype == bool:
        raise NotImplementedError("JAX takes powers of bools in int32, outside its promotion rules")
    return jnp.square(x)


def pow(x: Any, y: Any) -> Any:
    if jnp.result_type(x) == jnp.bool and not jnp.issubdtype(jnp.result_type(y), jnp.inexact):
        raise NotImplementedError("JAX takes powers of bools in int32, outside its promotion rules")
    return jnp.power(x, y)


def logaddexp(x: Any, y: Any) -> Any:
    if jnp.iscomplexobj(x) or jnp.iscomplexobj(y):
        raise NotImplementedError("JAX and torch take different branches of the complex logarithm")
    return jnp.logaddexp(x, y)


def relu(x: Any) -> Any:
    return jax.nn.relu(x)


def gelu(x: Any, approximate: str = "none") -> Any:
    return jax.nn.gelu(x, approximate=approximate == "tanh")


def silu(x: Any) -> Any:
    return jax.nn.silu(x)


def elu(x: Any, alpha: float = 1.0) -> Any:
    return jax.nn.elu(x, alpha)


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    return jax.nn.leaky_relu(x, negative_slope)


def add(x: Any, y: Any, alpha: float | None = None) -> Any:
    if alpha is not None:
        raise NotImplementedError("jnp.add has no alpha")
    return jnp.add(x, y)


def sub(x: Any, y: Any, alpha: float | None = None) -> Any:
    if alpha is not None:
        raise NotImplementedError("jnp.subtract has no alpha")
    return jnp.subtract(x, y)


def rsub(x: Any, y: Any, alpha: float | None = None) -> Any:
    if alpha is not None:
        raise NotImplementedError("jnp.subtract has no alpha")
    return jnp.subtract(y, x)


def div(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        raise NotImplementedError("JAX has no truncating division that promotes")
    return jnp.floor_divide(x, y) if rounding_mode else jnp.true_divide(x, y)


def xlogy(x: Any, y: Any) -> Any:
    # JAX defines xlogy(0, NaN) as 0, and torch as NaN.
    result = jax.scipy.special.xlogy(x, y)
    return jnp.where(jnp.isnan(y), jnp.nan, result)


def sum(x: Any, dim: Any = None, keepdim: bool = False, dtype: str | None = None) -> Any:
    return jnp.sum(x, dim, dtype, keepdims=keepdim)


def prod(x: Any, dim: Any = None, keepdim: bool = False, dtype: str | None = None) -> Any:
    return jnp.prod(x, dim, dtype, keepdims=keepdim)


def mean(x: Any, dim: Any = None, keepdim: bool = False, dtype: str | None = None) -> Any:
    return jnp.mean(x, dim, dtype, keepdims=keepdim)


def logsumexp(x: Any, dim: Any, keepdim: bool = False) -> Any:
    return jax.nn.logsumexp(x, dim, keepdims=keepdim)


def var(x: Any, dim: Any = None, keepdim: bool = False, correction: int = 1) -> Any:
    if correction > 1:
        raise NotImplementedError("JAX and torch differ on a correction beyond the number of values")
    return jnp.var(x, dim, ddof=correction, keepdims=keepdim)


def std(x: Any, dim: Any = None, keepdim: bool = False, correction: int = 1) -> Any:
    if correction > 1:
        raise NotImplementedError("JAX and torch differ on a correction beyond the number of values")
    return jnp.std(x, dim, ddof=correction, keepdims=keepdim)


def amax(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return jnp.max(x, dim, keepdims=keepdim)


def amin(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return jnp.min(x, dim, keepdims=keepdim)


def argmax(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return jnp.argmax(x, dim, keepdims=keepdim)


def argmin(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return jnp.argmin(x, dim, keepdims=keepdim)


def max(x: Any, dim: int, keepdim: bool = False) -> Any:
    return jnp.max(x, dim, keepdims=keepdim), jnp.argmax(x, dim, keepdims=keepdim)


def min(x: Any, dim: int, keepdim: bool = False) -> Any:
    return jnp.min(x, dim, keepdims=keepdim), jnp.argmin(x, dim, keepdims=keepdim)


def any(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return jnp.any(x, dim, keepdims=keepdim)


def all(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return jnp.all(x, dim, keepdims=keepdim)


def cumsum(x: Any, dim: int, dtype: str | None = None) -> Any:
    return jnp.cumsum(x, dim, dtype)


def cumprod(x: Any, dim: int, dtype: str | None = None) -> Any:
    return jnp.cumprod(x, dim, dtype)


def softmax(x: Any, dim: int, dtype: str | None = None) -> Any:
    return jax.nn.softmax(x.astype(dtype) if dtype else x, dim)


def log_softmax(x: Any, dim: int, dtype: str | None = None) -> Any:
    return jax.nn.log_softmax(x.astype(dtype) if dtype else x, dim)


def conv(x: Any, w: Any, bias: Any, stride: Any = 1, padding: Any = 0, dilation: int = 1, groups: int = 1) -> Any:
    if bias is not None:
        raise NotImplementedError("JAX's convolution has no bias")
    stride, pads, dilations = ((v,) * (x.ndim - 2) if isinstance(v, int) else v for v in (stride, padding, dilation))
    pads = "SAME" if padding == "same" else [(pad, pad) for pad in pads]
    return jax.lax.conv_general_dilated(x, w, stride, pads, None, dilations, feature_group_count=groups)


def reshape(x: Any, shape: Any = None, size: Any = None) -> Any:
    return jnp.reshape(x, size if shape is None else shape)


def permute(x: Any, dims: Any) -> Any:
    return jnp.transpose(x, dims)


def transpose(x: Any, dim0: int, dim1: int) -> Any:
    return jnp.swapaxes(x, dim0, dim1)


def unsqueeze(x: Any, dim: int) -> Any:
    return jnp.expand_dims(x, dim)


def narrow(x: Any, dim: int, start: int, length: int) -> Any:
    return jax.lax.slice_in_dim(x, start, start + length, axis=dim)


def select(x: Any, dim: int, index: int) -> Any:
    return jax.lax.index_in_dim(x, index, dim, keepdims=False)


def cat(xs: Any, dim: int = 0) -> Any:
    return jnp.concatenate(xs, dim)


def stack(xs: Any, dim: int = 0) -> Any:
    return jnp.stack(xs, dim)


def to(x: Any, dtype: str, copy: bool = False) -> Any:
    return jnp.astype(x, dtype, copy=copy)


_SAME_NAME = """abs acos acosh asin asinh atan atanh atan2 ceil cos cosh exp exp2 expm1 floor log log10 log1p log2
reciprocal round signbit sin sinh sqrt tan tanh trunc isfinite isinf isnan copysign floor_divide fmax fmin fmod
hypot maximum minimum remainder bitwise_and bitwise_not bitwise_or bitwise_xor bitwise_left_shift
bitwise_right_shift logical_and logical_not logical_or logical_xor where matmul dot"""
_OTHER_NAME = {
    "neg": "negative",
    "mul": "multiply",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "clamp": "clip",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "mm": "matmul",
    "bmm": "matmul",
    "mv": "matmul",
    "clone": "copy",
}
_WRITTEN_HERE = (
    *(
        rsqrt,
        sigmoid,
        erf,
        erfc,
        erfinv,
        lgamma,
        sign,
        angle,
        square,
        pow,
        logaddexp,
        relu,
        gelu,
        silu,
        elu,
        leaky_relu,
        add,
        sub,
        rsub,
        div,
        xlogy,
    ),
    *(sum, prod, mean, logsumexp, var, std, amax, amin, argmax, argmin, max, min, any, all, cumsum, cumprod),
    *(softmax, log_softmax, reshape, permute, transpose, unsqueeze, narrow, select, cat, stack, to),
)

COUNTERPARTS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    **{name: getattr(jnp, other) for name, other in _OTHER_NAME.items()},
    **{function.__name__: function for function in _WRITTEN_HERE},
    "view": reshape,
    "conv1d": conv,
    "conv2d": conv,
}
