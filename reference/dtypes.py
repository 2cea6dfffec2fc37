"""The registry of dtypes, with their spellings in each ecosystem."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from dtconform.reference.errors import unknown_name


class Category(IntEnum):
    """Kinds of number, in promotion order."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """One element type. There is a single instance of each, so compare with `is` or `==`."""

    name: str
    """torch's spelling, which is also ours."""
    category: Category
    bits: int
    min: float
    max: float
    numpy: str | None
    jax: str | None
    onnx: str | None
    mlir: str
    c: str | None
    aliases: tuple[str, ...] = ()
    precision: int = 0
    """Significand bits, the hidden one included. Of each part, for a complex type."""
    min_exponent: int = 0
    """The smallest normal number is 2 ** min_exponent."""

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return lookup, (self.name,)

    @property
    def inexact(self) -> bool:
        return self.category >= Category.FLOAT

    @property
    def signed(self) -> bool:
        return self.min < 0

    @property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @property
    def smallest_subnormal(self) -> float:
        return 2.0 ** (self.min_exponent - self.precision + 1)

    @property
    def unit_roundoff(self) -> float:
        return 2.0**-self.precision

    @property
    def real(self) -> DType:
        """The type of a complex type's parts; any other type itself."""
        return _PARTS.get(self, self)

    @property
    def complex(self) -> DType:
        """The narrowest complex type whose parts hold this float type."""
        return {FLOAT16: COMPLEX32, FLOAT64: COMPLEX128}.get(self.real, COMPLEX64)


def _integer(bits: int, signed: bool, *aliases: str) -> DType:
    name = f"int{bits}" if signed else f"uint{bits}"
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    mlir, *others = (f"si{bits}", f"i{bits}", f"s{bits}") if signed else (f"ui{bits}", f"u{bits}")
    spellings = name, name, name.upper(), mlir, f"{name}_t", (*others, *aliases)
    return DType(name, Category.INTEGER, bits, low, high, *spellings)


def _float(
    name: str,
    bits: int,
    precision: int,
    min_exponent: int,
    largest: float,
    onnx: str,
    mlir: str,
    c: str | None,
    *aliases: str,
) -> DType:
    # NumPy knows bfloat16 and the float8 types under these names through ml_dtypes.
    spellings = name, name, onnx, mlir, c, aliases
    return DType(name, Category.FLOAT, bits, -largest, largest, *spellings, precision, min_exponent)


def _complex(part: DType, *aliases: str) -> DType:
    name = f"complex{2 * part.bits}"
    shared = name if part.bits > 16 else None
    c = shared and f"{part.c} _Complex"
    spellings = shared, shared, shared and name.upper(), f"complex<{part.mlir}>", c, aliases
    return DType(
        name, Category.COMPLEX, 2 * part.bits, part.min, part.max, *spellings, part.precision, part.min_exponent
    )


BOOL = DType("bool", Category.BOOL, 8, 0, 1, "bool", "bool", "BOOL", "i1", "bool", ("bool_", "_Bool", "pred"))
UINT8 = _integer(8, False, "byte", "unsigned char")
UINT16 = _integer(16, False, "unsigned short")
UINT32 = _integer(32, False, "unsigned int")
UINT64 = _integer(64, False, "unsigned long long")
INT8 = _integer(8, True, "signed char")
INT16 = _integer(16, True, "short")
INT32 = _integer(32, True, "int")
INT64 = _integer(64, True, "long", "long long")
FLOAT8_E4M3FN = _float("float8_e4m3fn", 8, 4, -6, 448.0, "FLOAT8E4M3FN", "f8E4M3FN", None, "e4m3")
FLOAT8_E5M2 = _float("float8_e5m2", 8, 3, -14, 57344.0, "FLOAT8E5M2", "f8E5M2", None, "e5m2")
FLOAT8_E4M3FNUZ = _float("float8_e4m3fnuz", 8, 4, -7, 240.0, "FLOAT8E4M3FNUZ", "f8E4M3FNUZ", None)
FLOAT8_E5M2FNUZ = _float("float8_e5m2fnuz", 8, 3, -15, 57344.0, "FLOAT8E5M2FNUZ", "f8E5M2FNUZ", None)
FLOAT16 = _float("float16", 16, 11, -14, 65504.0, "FLOAT16", "f16", "_Float16", "half", "fp16", "__half")
BFLOAT16 = _float("bfloat16", 16, 8, -126, (2 - 2**-7) * 2.0**127, "BFLOAT16", "bf16", "__bf16")
FLOAT32 = _float("float32", 32, 24, -126, (2 - 2**-23) * 2.0**127, "FLOAT", "f32", "float", "fp32", "single")
FLOAT64 = _float("float64", 64, 53, -1022, (2 - 2**-52) * 2.0**1023, "DOUBLE", "f64", "double", "fp64")
COMPLEX32 = _complex(FLOAT16, "chalf", "c32")
COMPLEX64 = _complex(FLOAT32, "cfloat", "c64")
COMPLEX128 = _complex(FLOAT64, "cdouble", "c128")
BCOMPLEX32 = replace(_complex(BFLOAT16), name="bcomplex32")
"""From torch 2.14 on. It occurs as a result of promotion, and no case has such an operand."""

_PARTS = {COMPLEX32: FLOAT16, BCOMPLEX32: BFLOAT16, COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}

INTEGERS = (UINT8, INT8, INT16, INT32, INT64)
FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
COMPLEXES = (COMPLEX64, COMPLEX128)
STANDARD = (BOOL, *INTEGERS, *FLOATS, *COMPLEXES)
"""The twelve dtypes that signatures are enumerated over."""
WIDE_UNSIGNED = (UINT16, UINT32, UINT64)
FLOAT8 = (FLOAT8_E4M3FN, FLOAT8_E5M2, FLOAT8_E4M3FNUZ, FLOAT8_E5M2FNUZ)
RARE = (*WIDE_UNSIGNED, *FLOAT8, COMPLEX32)
"""Those that torch defines few ops for."""
ALL = (*STANDARD, *RARE)
WIDEST = (BOOL, INT64, FLOAT64, COMPLEX128)
"""Of each category. They hold Python's scalars."""

_BY_SPELLING = {
    spelling.lower(): dtype
    for dtype in (*ALL, BCOMPLEX32)
    for spelling in (dtype.name, dtype.numpy, dtype.jax, dtype.onnx, dtype.mlir, dtype.c, *dtype.aliases)
    if spelling
}
_PREFIXES = ("torch.", "numpy.", "np.", "jax.numpy.", "jnp.", "onnx.", "tensorproto.", "at::", "c10::")


def lookup(spelling: object) -> DType:
    """The dtype that a name, or a torch, NumPy or JAX dtype object, stands for.

    Where ecosystems clash, `float` is float32, `int` is int32 and `i8` is int8, as in torch, C and MLIR.
    """
    text = str(getattr(spelling, "__name__", spelling))
    key = text.strip().lower()
    for prefix in _PREFIXES:
        key = key.removeprefix(prefix)
    if key.startswith("tensor("):
        key = key.removeprefix("tensor(").removesuffix(")")
    if key not in _BY_SPELLING:
        listing = f"The standard dtypes are {', '.join(d.name for d in STANDARD)}."
        raise unknown_name("dtype", text, _BY_SPELLING, listing)
    return _BY_SPELLING[key]


def of_scalar(value: complex) -> DType:
    """The dtype that holds a Python scalar."""
    return WIDEST[(bool, int, float, complex).index(type(value))]
