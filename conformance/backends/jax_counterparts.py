"""The JAX counterpart of each op, as source text that a reproduction can copy.

A counterpart takes the operands in order, then torch's keywords. One that lacks a keyword refuses the call, and none
casts an operand: JAX promotes as it will.
"""

_SAME_NAME = """abs acos acosh asin asinh atan atanh atan2 ceil cos cosh exp exp2 expm1 floor log log10 log1p log2
reciprocal round signbit sin sinh sqrt tan tanh trunc isfinite isinf isnan copysign floor_divide fmax fmin fmod
hypot maximum minimum remainder bitwise_and bitwise_not bitwise_or bitwise_xor bitwise_left_shift
bitwise_right_shift logical_and logical_not logical_or logical_xor where matmul dot add
deg2rad rad2deg isposinf isneginf isreal positive sinc gcd lcm nextafter real imag hstack vstack dstack column_stack
outer inner vdot kron zeros_like ones_like linalg.det linalg.inv linalg.pinv linalg.svdvals linalg.vecdot"""
_OTHER_NAME = {
    "neg": "negative",
    "mul": "multiply",
    "sub": "subtract",
    "clone": "copy",
    "conj_physical": "conj",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "clamp": "clip",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "t": "transpose",
    "alias": "asarray",
    "mm": "matmul",
    "bmm": "matmul",
    "mv": "matmul",
    "max.default": "max",
    "min.default": "min",
}
_IN_NN = {name: name for name in ("sigmoid", "relu", "silu", "selu", "mish")} | {
    "logsigmoid": "log_sigmoid",
    "hardswish": "hard_swish",
    "hardsigmoid": "hard_sigmoid",
}
_IN_SPECIAL = {name: name for name in ("erf", "erfc", "erfinv")} | {
    **{f"special.{name}": name for name in ("i0e", "i1", "i1e", "entr", "ndtr", "ndtri")},
    "lgamma": "gammaln",
    "i0": "i0",
}

_BOOL_POWERS = 'refuse("JAX takes powers of bools in int32, outside its promotion rules")'
_BRANCHES = 'refuse("JAX and torch take different branches of the complex logarithm")'
_POINTWISE = {
    "rsqrt": "x: jax.lax.rsqrt(x)",
    # JAX defines the sign of NaN as NaN, and torch as 0.
    "sign": "x: jnp.where(jnp.isnan(x), jnp.zeros_like(x), jnp.sign(x))",
    "angle": 'x: jnp.angle(x) if jnp.iscomplexobj(x) else refuse("JAX defines the angle of -0.0 as pi")',
    "square": f"x: {_BOOL_POWERS} if x.dtype == bool else jnp.square(x)",
    "pow": f"x, y: {_BOOL_POWERS} if jnp.result_type(x) == bool and jnp.result_type(y).kind in 'biu'"
    " else jnp.power(x, y)",
    "logaddexp": f"x, y: {_BRANCHES} if jnp.result_type(x, y).kind == 'c' else jnp.logaddexp(x, y)",
    "logaddexp2": f"x, y: {_BRANCHES} if jnp.result_type(x, y).kind == 'c' else jnp.logaddexp2(x, y)",
    "rsub": "x, y: jnp.subtract(y, x)",
    "div": "x, y, rounding_mode=None: refuse('JAX has no truncating division that promotes')"
    " if rounding_mode == 'trunc' else jnp.floor_divide(x, y) if rounding_mode else jnp.true_divide(x, y)",
    # JAX defines xlogy(0, NaN) as 0, and torch as NaN.
    "xlogy": "x, y: jnp.where(jnp.isnan(y), jnp.nan, jax.scipy.special.xlogy(x, y))",
    "complex": "x, y: jax.lax.complex(x, y)",
    "nan_to_num": "x, **replacements: jnp.nan_to_num(x, **replacements)",
    "gelu": "x, approximate='none': jax.nn.gelu(x, approximate=approximate == 'tanh')",
    "relu6": "x: refuse('JAX takes its limit as a float') if x.dtype.kind in 'biu' else jax.nn.relu6(x)",
    "elu": "x, alpha=1.0: jax.nn.elu(x, alpha)",
    "celu": "x, alpha=1.0: jax.nn.celu(x, alpha)",
    "leaky_relu": "x, negative_slope=0.01: jax.nn.leaky_relu(x, negative_slope)",
    "softplus": "x: jax.nn.softplus(x)",
    "hardtanh": "x: jax.nn.hard_tanh(x)",
    "glu": "x, dim=-1: jax.nn.glu(x, dim)",
}

_REDUCTIONS = {
    **{
        name: f"x, dim=None, keepdim=False, dtype=None: jnp.{name}(x, dim, dtype, keepdims=keepdim)"
        for name in ("sum", "prod", "mean", "nansum", "nanmean")
    },
    **{
        name: f"x, dim=None, keepdim=False: jnp.{name}(x, dim, keepdims=keepdim)"
        for name in ("amax", "amin", "argmax", "argmin", "any", "all", "count_nonzero")
    },
    **{
        name: f"x, dim=None, keepdim=False, correction=1: jnp.{name}(x, dim, ddof=correction, keepdims=keepdim)"
        " if correction <= 1 else refuse('JAX and torch differ on a correction beyond the number of values')"
        for name in ("var", "std")
    },
    **{
        name: f"x, dim, keepdim=False: (jnp.{name}(x, dim, keepdims=keepdim), jnp.arg{name}(x, dim, keepdims=keepdim))"
        for name in ("max", "min")
    },
    **{name: f"x, dim, dtype=None: jnp.{name}(x, dim, dtype)" for name in ("cumsum", "cumprod")},
    **{name: f"x, dim: jax.lax.{name}(x, dim % max(x.ndim, 1))" for name in ("cummax", "cummin")},
    **{
        name: f"x, dim, dtype=None: jax.nn.{name}(x.astype(dtype) if dtype else x, dim)"
        for name in ("softmax", "log_softmax")
    },
    "logsumexp": "x, dim, keepdim=False: jax.nn.logsumexp(x, dim, keepdims=keepdim)",
    "aminmax": "x, dim=None, keepdim=False: (jnp.min(x, dim, keepdims=keepdim), jnp.max(x, dim, keepdims=keepdim))",
    "trace": "x: jnp.trace(x)",
    "sort": "x, dim, descending=False, stable=False: "
    "(jnp.sort(x, dim, descending=descending), jnp.argsort(x, dim, descending=descending))",
    "argsort": "x, dim, descending=False, stable=True: jnp.argsort(x, dim, descending=descending)",
    "msort": "x: jnp.sort(x, 0)",
    "isin": "x, y, invert=False: jnp.isin(x, y, invert=invert)",
}

_CONVOLUTION = (
    "x, w, bias, stride=1, padding=0, dilation=1, groups=1: refuse('it has no bias') if bias is not None else "
    "jax.lax.conv_general_dilated(x, w, np.resize(stride, x.ndim - 2).tolist(), "
    "'SAME' if padding == 'same' else [(p, p) for p in np.resize(padding, x.ndim - 2).tolist()], "
    "None, np.resize(dilation, x.ndim - 2).tolist(), feature_group_count=groups)"
)
_LINEAR_ALGEBRA = {
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _CONVOLUTION),
    "tensordot": "x, y, dims=2: jnp.tensordot(x, y, dims)",
    "einsum": "x, y, equation: jnp.einsum(equation, x, y)",
    "linalg.cross": "x, y, dim=-1: jnp.linalg.cross(x, y, axis=dim)",
    "linalg.slogdet": "x: tuple(jnp.linalg.slogdet(x))",
    "linalg.solve": "x, y: jnp.linalg.solve(x, y)",
    "linalg.cholesky": "x, upper=False: jnp.linalg.cholesky(x, upper=upper)",
    "linalg.eigvalsh": "x, UPLO='L': jnp.linalg.eigvalsh(x, UPLO)",
    "linalg.matrix_power": "x, n: jnp.linalg.matrix_power(x, n)",
    "linalg.matrix_norm": "x, ord='fro', keepdim=False: jnp.linalg.matrix_norm(x, ord=ord, keepdims=keepdim)",
    "linalg.vector_norm": "x, ord=2, dim=None, keepdim=False: "
    "jnp.linalg.vector_norm(x, ord=ord, axis=dim, keepdims=keepdim)",
    **{
        f"fft.{name}": f"x, n=None, dim=-1, norm=None: jnp.fft.{name}(x, n, dim, norm)"
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    },
    **{
        f"fft.{name}": f"x, s=None, dim=(-2, -1), norm=None: jnp.fft.{name}(x, s, dim, norm)"
        for name in ("fft2", "ifft2", "rfft2", "irfft2")
    },
    **{f"fft.{name}": f"x, dim=None, norm=None: jnp.fft.{name}(x, None, dim, norm)" for name in ("fftn", "rfftn")},
    **{f"fft.{name}": f"x, dim=None: jnp.fft.{name}(x, dim)" for name in ("fftshift", "ifftshift")},
}

_MOVEMENT = {
    "view": "x, size: jnp.reshape(x, size)",
    "reshape": "x, shape: jnp.reshape(x, shape)",
    "flatten": "x: jnp.ravel(x)",
    "permute": "x, dims: jnp.transpose(x, dims)",
    "transpose": "x, dim0, dim1: jnp.swapaxes(x, dim0, dim1)",
    "movedim": "x, source, destination: jnp.moveaxis(x, source, destination)",
    "squeeze": "x, dim=None: jnp.squeeze(x, dim)",
    "unsqueeze": "x, dim: jnp.expand_dims(x, dim)",
    **dict.fromkeys(("expand", "broadcast_to"), "x, size: jnp.broadcast_to(x, size)"),
    "broadcast_tensors": "*xs: tuple(jnp.broadcast_arrays(*xs))",
    "meshgrid": "xs, indexing: tuple(jnp.meshgrid(*xs, indexing=indexing))",
    "narrow": "x, dim, start, length: jax.lax.slice_in_dim(x, start, start + length, axis=dim)",
    "slice": "x, dim=0, start=None, end=None, step=1: x[(slice(None),) * (dim % x.ndim) + (slice(start, end, step),)]",
    "select": "x, dim, index: jax.lax.index_in_dim(x, index, dim, keepdims=False)",
    "diagonal": "x, offset=0, dim1=0, dim2=1: jnp.diagonal(x, offset, dim1, dim2)",
    "tensor_split": "x, sections=0, indices=(), dim=0: tuple(jnp.array_split(x, sections or indices, dim))",
    "split_with_sizes": "x, split_sizes, dim=0: tuple(jax.lax.split(x, split_sizes, dim % x.ndim))",
    "unbind": "x, dim=0: tuple(jnp.unstack(x, axis=dim))",
    "cat": "xs, dim=0: jnp.concatenate(xs, dim)",
    "stack": "xs, dim=0: jnp.stack(xs, dim)",
    "to": "x, dtype, copy=False: jnp.astype(x, dtype, copy=copy)",
    "type_as": "x, y: jnp.astype(x, y.dtype)",
    "flip": "x, dims: jnp.flip(x, dims)",
    "roll": "x, shifts, dims=None: jnp.roll(x, shifts, dims)",
    "rot90": "x, k=1, dims=(0, 1): jnp.rot90(x, k, dims)",
    "repeat": "x, repeats: jnp.tile(x, repeats)",
    "tile": "x, dims: jnp.tile(x, dims)",
    "repeat_interleave": "x, repeats, dim=None: jnp.repeat(x, repeats, dim)",
    **{name: f"x, diagonal=0: jnp.{name}(x, diagonal)" for name in ("tril", "triu", "diag")},
    "take": "x, index: jnp.take(x, index)",
    "index_select": "x, index, dim: jnp.take(x, jnp.atleast_1d(index), dim)",
    "take_along_dim": "x, index, dim: jnp.take_along_axis(x, index, dim)",
    "index": "x, first, second: x[tuple(slice(None) if i is None else i for i in (first, second))]",
    "index_put": "x, index, values, accumulate=False: "
    "x.at[index].add(values) if accumulate else x.at[index].set(values)",
    **{name: f"size, dtype: jnp.{name}(size, dtype)" for name in ("zeros", "ones")},
    "eye": "n, dtype, m=None: jnp.eye(n, m, dtype=dtype)",
}

COUNTERPARTS: dict[str, str] = {
    **{name: f"jnp.{name}" for name in _SAME_NAME.split()},
    **{name: f"jnp.{other}" for name, other in _OTHER_NAME.items()},
    **{name: f"jax.nn.{other}" for name, other in _IN_NN.items()},
    **{name: f"jax.scipy.special.{other}" for name, other in _IN_SPECIAL.items()},
    **{name: f"lambda {text}" for name, text in (_POINTWISE | _REDUCTIONS | _LINEAR_ALGEBRA | _MOVEMENT).items()},
}
