"""What a compiled artefact declares of its inputs and outputs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dtconform.conformance.verdict import describe_error
from dtconform.reference.errors import UsageError

_SLOT = re.compile(r"\(\((?P<type>[^*]+)\*\)\((?:inputs|outputs)\[(?P<place>\d+)\]\)\)")
"""NNFusion gives a tensor's type and place only as the C expression for it."""


@dataclass(frozen=True)
class Declared:
    name: str
    type: str | int | None
    """A name, or ONNX's number. None for what is no tensor."""
    shape: tuple[int | str | None, ...] | None
    """A size may have a name, or be left open, and so may the rank."""
    optional: bool = False
    """Whether it is a weight, which the caller may leave out."""


Signature = tuple[list[Declared], list[Declared]]
"""Inputs and outputs, in order."""


def signature_of(artefact: Any) -> Signature:
    if isinstance(artefact, Mapping):
        return _of_nnfusion(artefact)
    if not isinstance(artefact, str | os.PathLike):
        if not hasattr(artefact, "opset_import"):
            raise UsageError(f"an artefact is an ONNX model, a para_info.json or a path, not {type(artefact).__name__}")
        return _of_onnx(artefact.graph)
    path = Path(artefact, "para_info.json") if Path(artefact).is_dir() else Path(artefact)
    try:
        content = json.loads(path.read_bytes()) if path.suffix == ".json" else _load_onnx(path)
    except ModuleNotFoundError:
        raise UsageError("reading an ONNX model needs the `onnx` extra") from None
    except Exception as error:
        raise UsageError(f"cannot read {path}: {describe_error(error)}") from None
    return _of_nnfusion(content) if path.suffix == ".json" else _of_onnx(content.graph)


def _load_onnx(path: Path) -> Any:
    import onnx

    return onnx.load(path, load_external_data=False)


def _of_onnx(graph: Any) -> Signature:
    weights = {initializer.name for initializer in graph.initializer}

    def declared(value: Any) -> Declared:
        if not value.type.HasField("tensor_type"):
            return Declared(value.name, None, None)
        tensor = value.type.tensor_type
        sizes = (dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim)
        shape = tuple(sizes) if tensor.HasField("shape") else None
        return Declared(value.name, tensor.elem_type, shape, value.name in weights)

    if not graph.output:
        raise UsageError("the ONNX model declares no output")
    return list(map(declared, graph.input)), list(map(declared, graph.output))


def _of_nnfusion(content: Any) -> Signature:
    if not isinstance(content, Mapping) or not content.get("output"):
        raise UsageError("a para_info.json has the sections input, weight and output, and this has no output")

    def declared(*sections: str) -> list[Declared]:
        slots = [_slot(content, section, name) for section in sections for name in content.get(section) or ()]
        return [entry for _, entry in sorted(slots, key=lambda slot: slot[0])]

    return declared("weight", "input"), declared("output")


def _slot(content: Mapping[str, Any], section: str, name: str) -> tuple[int, Declared]:
    with suppress(KeyError, TypeError, ValueError):
        entry = content[section][name]
        if slot := _SLOT.fullmatch(entry["id"]):
            shape = tuple(map(int, entry["shape"] or ()))
            return int(slot["place"]), Declared(name, slot["type"], shape, optional=section == "weight")
    example = '{"id": "((half*)(inputs[0]))", "shape": [1, 8]}'
    raise UsageError(f"the {section} {name} of para_info.json is not of the form {example}")
