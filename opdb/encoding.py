"""A case as JSON. Its id is a hash of this text, so what a case does not use is left out."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from dtconform.opdb.chain import Chain
from dtconform.opdb.tensors import TensorSpec
from dtconform.reference import dtypes as dt
from dtconform.reference.dtypes import DType
from dtconform.reference.errors import UsageError

if TYPE_CHECKING:
    from dtconform.opdb.case import Case

_OPTIONAL = ("seed", "exhaustive", "values", "in_place", "out", "via", "mode", "chain")


def encode(case: Case) -> str:
    content: dict[str, Any] = {"op": case.op.name, "operands": case.operands, "arguments": case.arguments}
    content |= {name: value for name in _OPTIONAL if (value := getattr(case, name))}
    return json.dumps(content, default=_encoded, sort_keys=True, separators=(",", ":"))


def decode(text: str) -> dict[str, Any]:
    """The fields of a case, with its op by name."""
    content = _decoded(json.loads(text))
    arguments = content["arguments"]
    # These go into source text as they are.
    words = [*arguments, str(arguments.get("memory_format", "none"))]
    if not all(word.isidentifier() for word in words) or not re.fullmatch(r"[\w.]*", content.get("via", "")):
        raise UsageError(f"not a case: {text}")
    return content


def _encoded(value: object) -> object:
    match value:
        case DType():
            return {"$dtype": value.name}
        case complex():
            return {"$complex": [value.real, value.imag]}
        case TensorSpec():
            fields = [value.dtype, value.shape, value.strides, value.offset, value.layout]
            return {"$tensor": fields + [True] * value.requires_grad}
        case Chain():
            return {"$chain": [value.kind, value.after, value.source, value.constant, value.addend]}
    raise TypeError(f"a case cannot hold {value!r}")


def _decoded(value: Any) -> Any:
    match value:
        case {"$dtype": name}:
            return dt.lookup(name)
        case {"$complex": parts}:
            return complex(*parts)
        case {"$tensor": fields}:
            return TensorSpec(*_decoded(fields))
        case {"$chain": fields}:
            return Chain(*_decoded(fields))
        case dict():
            return {name: _decoded(item) for name, item in value.items()}
        case list():
            return tuple(map(_decoded, value))
    return value
