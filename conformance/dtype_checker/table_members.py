"""What a member of a compiler's dtype table stands for."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch

from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES, type_name
from dtconform.conformance.dtype_checker.overloads import DTYPE_BY_NUMBER
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError

_DECORATION = re.compile(r"^(?:\w+(?:::|\.))*(?:ONNX_TENSOR_ELEMENT_DATA_TYPE_|TensorProto_DataType_|DT_|k(?=[A-Z]))?")
_BYTE = ("int8", "uint8", "bool")
_FURTHER_NAMES = {
    "char": _BYTE,
    "boolean": ("bool",),
    "unsigned": ("uint32",),
    "index32": ("int32",),
    "index64": ("int64",),
    "complexhalf": ("complex32",),
    "complexfloat": ("complex64",),
    "complexdouble": ("complex128",),
    "complex<float>": ("complex64",),
    "complex<double>": ("complex128",),
    "nvbfloat16": ("bfloat16",),
    "float16t": ("float16",),
    "bfloat16t": ("bfloat16",),
    "float8e8m0": ("float8_e8m0fnu",),
    "str": ("string",),
    "object": ("string",),
    **{name: (name,) for name in ("string", "float4e2m1")},
}
"""Beyond the registry's, without case and underscores."""
_NOT_IN_NUMPY = (dt.BFLOAT16, dt.COMPLEX32, *dt.FLOAT8)
_NOT_IN_C = (*_NOT_IN_NUMPY, dt.BOOL, dt.FLOAT16, *dt.COMPLEXES)
_C_TYPES: tuple[Any, ...] = (ctypes.c_int.__base__, ctypes.Array, ctypes.Structure)


def _bare(name: str) -> str:
    return name.lower().replace("_", "")


_TORCH_NAMES = {_bare(name): (name,) for name in map(type_name, DTYPE_BY_NUMBER.values())}


class Member(NamedTuple):
    text: str
    readings: tuple[str, ...]
    """The names of the types that it may stand for."""
    usual: str | None = None
    """For a name that NumPy reads in another way, what torch, C and MLIR mean by it."""
    stores: tuple[str, ...] = ()
    """The types of its width that its library lacks, for which it serves as storage."""

    @property
    def bits(self) -> int | None:
        with suppress(UsageError):
            return dt.lookup(self.readings[0]).bits
        return None

    def holds(self, reading: str) -> bool:
        return reading in self.readings + self.stores

    def __str__(self) -> str:
        return f"{self.text} is {' or '.join(self.readings)}"


def show(item: Any) -> str:
    return f"{item.__module__}.{item.__name__}".removeprefix("builtins.") if isinstance(item, type) else repr(item)


def identify(item: Any, aliases: Mapping[str, Any]) -> Member:
    text = show(item)
    if isinstance(item, Enum):
        item = item.name
    if isinstance(item, str):
        return identify(aliases[item], {})._replace(text=text) if item in aliases else _name(text, item)
    if type(item) is int:
        return _name(f"ONNX's {item}", _onnx_name(item))
    if isinstance(item, type) and item in SCALAR_DTYPES:
        item = SCALAR_DTYPES[item]
    if isinstance(item, torch.dtype):
        return Member(text, (type_name(item),))
    if isinstance(item, type) and issubclass(item, _C_TYPES):
        return _c_type(text, item)
    with suppress(TypeError, ValueError):
        dtype = np.dtype(item)
        if dtype.kind != "O" or item is object or isinstance(item, np.dtype):  # NumPy takes any class as `object`
            stores = _as_wide(_NOT_IN_NUMPY, dtype.itemsize) if dtype.kind in "iu" else ()
            return Member(text, _registered(dtype.name) or (dtype.name,), stores=stores)
    return Member(text, ())


def _as_wide(dtypes: tuple[dt.DType, ...], size: int) -> tuple[str, ...]:
    return tuple(dtype.name for dtype in dtypes if dtype.bits == 8 * size)


def _c_type(text: str, item: Any) -> Member:
    stores = _as_wide(_NOT_IN_C, ctypes.sizeof(item))
    if item is ctypes.c_char:
        return Member(text, _BYTE, stores=stores)
    dtype = np.dtype(item)
    if dtype.kind == "V":
        return Member(text, (f"{ctypes.sizeof(item)} bytes",), stores=stores)
    return Member(text, (dtype.name,), stores=stores if dtype.kind in "iu" else ())


def _registered(name: str) -> tuple[str, ...]:
    with suppress(UsageError):
        return (dt.lookup(name).name,)
    return _FURTHER_NAMES.get(_bare(name)) or _TORCH_NAMES.get(_bare(name), ())


def _name(text: str, name: str) -> Member:
    name = name.strip()
    plain = _DECORATION.sub("", name)
    if plain.startswith("c_") and hasattr(ctypes, plain):
        return _c_type(text, getattr(ctypes, plain))
    usual, in_numpy = _registered(name) or _registered(plain), tuple[str, ...]()
    if re.fullmatch(r"(np\.|numpy\.)?[<>=|]?[a-z_]*[?\d]*", name):
        with suppress(TypeError, DeprecationWarning):
            in_numpy = _registered(np.dtype(plain).name)
    readings = tuple(dict.fromkeys(usual + in_numpy))
    return Member(text, readings, usual[0] if usual and readings != usual else None)


def _onnx_name(number: int) -> str:
    try:
        from onnx import TensorProto
    except ModuleNotFoundError:
        raise UsageError(f"reading {number} as an ONNX type needs the `onnx` extra") from None
    return TensorProto.DataType.Name(number) if number in TensorProto.DataType.values() else ""
