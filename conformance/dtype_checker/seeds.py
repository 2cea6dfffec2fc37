"""Calls that may be valid, from an example of the user's or from opdb, for a search to start with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch

from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES, Form, Tensor
from dtconform.conformance.dtype_checker.overloads import DTYPE_BY_NUMBER, Overload, Parameter
from dtconform.opdb import signatures
from dtconform.opdb.entry import Op
from dtconform.opdb.registry import select_ops
from dtconform.opdb.seeded import plain_case
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError

Example = Sequence[Any] | Mapping[str, Any]
"""The arguments of one valid call: in the schema's order, or by name."""

_WITHOUT_EFFECT = ("Generator", "Layout", "MemoryFormat")


def _plain(parameter: Parameter, value: Any, keep_values: bool) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(parameter, item, keep_values) for item in value]
    if isinstance(value, torch.Tensor) and parameter.kind == "Tensor":
        return Tensor.like(value, keep_values)
    value = DTYPE_BY_NUMBER.get(value, value) if parameter.kind == "ScalarType" else value
    if parameter.typed and value is not None:
        fitting = {"number": tuple(SCALAR_DTYPES), "ScalarType": (torch.dtype,)}.get(parameter.kind, ())
        if type(value) not in fitting:
            raise UsageError(f"its {parameter.name} must be a {parameter.kind}, not {value!r}")
    return parameter.default if parameter.kind in _WITHOUT_EFFECT and parameter.optional else value


def _forms(overload: Overload, arguments: Sequence[Any]) -> list[Form]:
    """With all ones, which suit every dtype, and failing that with the given values."""
    for parameter, value in zip(overload.parameters, arguments, strict=True):
        if parameter.typed and value is not None and parameter.listed != isinstance(value, list | tuple):
            raise UsageError(f"its {parameter.name} must {'' if parameter.listed else 'not '}be a list")
    return [
        Form(overload, [_plain(p, value, keep_values) for p, value in zip(overload.parameters, arguments, strict=True)])
        for keep_values in (False, True)
    ]


def from_example(overload: Overload, example: Example) -> list[Form]:
    names = [parameter.name for parameter in overload.parameters]
    try:
        if not isinstance(example, Mapping | list | tuple) or len(example) > len(names):
            raise UsageError("it must be a tuple or a dict of arguments")
        given = dict(example) if isinstance(example, Mapping) else dict(zip(names, example, strict=False))
        given = {p.name: p.default for p in overload.parameters if p.has_default} | given
        if odd := sorted(set(given) ^ set(names)):
            raise UsageError(f"it {'lacks' if odd[0] in names else 'has the unknown argument'} {odd[0]}")
        return _forms(overload, [given[name] for name in names])
    except UsageError as error:
        raise UsageError(f"the example does not fit {overload.name}({', '.join(names)}): {error}") from None


def _entries(overload: Overload) -> list[Op]:
    """The likeliest to reach the overload: layer_norm for aten.native_layer_norm.default."""
    name = overload.name.partition(".")[2].replace(".", "_")
    namesakes = [op for op in select_ops([]) if op.name.replace(".", "_") in name]
    return sorted(namesakes, key=lambda op: -len(op.name))[:2]


def from_opdb(overload: Overload) -> Iterator[Form]:
    """What the plainest cases of opdb's entries pass to the overload."""
    for op in _entries(overload):
        for form in op.inputs.forms:
            for dtype in (dt.FLOAT32, dt.INT64):
                case = plain_case(op, signatures.signature(form, [dtype]))
                tensors = case.draw("plain")
                for arguments in overload.arguments_in(lambda: case(*tensors)):  # noqa: B023
                    with suppress(UsageError):  # torch.add(x, 2) passes a number for a tensor
                        yield from _forms(overload, arguments)
