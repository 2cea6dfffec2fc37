"""A case: one call with its dtypes, shapes, strides and arguments. One thing to compile."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import torch

from dtconform.opdb.tensors import TensorSpec, torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import DType
from dtconform.reference.errors import UsageError
from dtconform.reference.layouts import Shape, Strided, Strides
from dtconform.reference.promotion import Form, Operand
from dtconform.reference.typing_rules import TypedCall

if TYPE_CHECKING:
    from dtconform.opdb.entry import Op
    from dtconform.opdb.signatures import Signature

Scalar = bool | int | float | complex


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """Call it with one tensor for each of `tensors` to run the op."""

    op: Op
    operands: tuple[TensorSpec | Scalar | None, ...]
    arguments: Mapping[str, Any]
    """Keyword arguments. `dtype` holds a DType, and `memory_format` the format's name."""
    seed: int = 0
    exhaustive: bool = False
    """Whether its one draw holds every value, or every pair of values, of the operands' dtypes."""
    values: tuple[tuple[Scalar, ...], ...] | None = None
    """The flat values of each tensor, if the case has these and no generated draws."""
    in_place: bool = False
    out: TensorSpec | None = None
    """An `out=` argument. It is the last of `tensors`."""
    mode: str = ""
    """One of `reference.calls.MODES`, or none."""
    signature: Signature | None = field(default=None, compare=False)
    choices: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """With `signature`, how the case was built, so that it can be built again more simply."""

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:16]

    @cached_property
    def tensors(self) -> tuple[TensorSpec, ...]:
        return tuple(operand for operand in (*self.operands, self.out) if isinstance(operand, TensorSpec))

    @property
    def form(self) -> str:
        """One of `reference.calls.FORMS`."""
        return "in-place" if self.in_place else "out" if self.out else "function"

    @property
    def chain_kind(self) -> str:
        """One of `reference.calls.CHAINS`, or empty for a call of one op."""
        return ""

    @property
    def target(self) -> int | None:
        """Which of the tensors receives the result, if one does."""
        return 0 if self.in_place else len(self.tensors) - 1 if self.out else None

    @cached_property
    def functional(self) -> Case:
        """The same call with a result of its own."""
        return self if self.target is None else replace(self, in_place=False, out=None)

    @property
    def result_dtypes(self) -> tuple[DType, ...]:
        return self.op.dtypes.results(self.typed) if self.target is None else (self.tensors[self.target].dtype,)

    @property
    def callee(self) -> tuple[str, Callable[..., Any]]:
        """The function that is called, and how a script names it."""
        if self.in_place:
            return f"torch.Tensor.{self.op.name}_", getattr(torch.Tensor, f"{self.op.name}_")
        return self.op.path, self.op.function

    @cached_property
    def typed(self) -> TypedCall:
        return TypedCall([typed_operand(operand) for operand in self.operands], self.arguments)

    @cached_property
    def computation(self) -> DType:
        return self.op.dtypes.computation(self.typed)

    @property
    def accuracy(self) -> Accuracy:
        return Accuracy.EXACT if self.op.exact_with in self.arguments else self.op.accuracy

    @cached_property
    def declared_valid(self) -> bool:
        castable = self.result_dtypes[0].category >= self.functional.result_dtypes[0].category
        return castable and self.op.accepts.holds(self.typed, self.computation)

    def declared_strides(self, shape: Shape) -> Strides | None:
        """What the op's layout rule gives for a result of this shape."""
        if self.target is not None:
            return self.tensors[self.target].strides
        operands = [
            Strided(spec.shape, spec.strides, place >= self.op.dtypes.masks and spec.dtype is not self.computation)
            for place, spec in enumerate(self.tensors)
        ]
        return self.op.layout.strides(operands, shape, self.arguments)

    def has_only(self, dtypes: Collection[DType]) -> bool:
        """Whether every tensor operand has one of these dtypes. None named means any."""
        return not dtypes or all(spec.dtype in dtypes for spec in self.tensors)

    def bind(self, tensors: Iterable[Any]) -> list[Any]:
        """The operands, with these in the places of the tensors."""
        given = iter(tensors)
        return [next(given) if isinstance(operand, TensorSpec) else operand for operand in self.operands]

    def source(self, callee: str) -> tuple[list[str], str]:
        """The names of the tensors, and the call as a Python expression of them."""
        names = [f"x{place}" for place in range(len(self.tensors))]
        return names, self.spell(callee, names, _argument_source)

    def function(self) -> Callable[..., tuple[torch.Tensor, ...]]:
        """The call as a function from tensors to a tuple of tensors."""
        return _compile(self)

    def __call__(self, *tensors: torch.Tensor) -> Any:
        results = self.function()(*tensors)
        return results if len(results) > 1 else results[0]

    def draw(self, recipe: str = "normal") -> tuple[torch.Tensor, ...]:
        """One set of input tensors."""
        from dtconform.opdb.draws import draw

        return draw(self, recipe)

    def spell(self, callee: str, tensors: Sequence[str], literal: Callable[[str, Any], str]) -> str:
        """The call as text, with these words for the tensors and `literal(name, value)` for the rest."""
        words = iter(tensors)
        parts = [next(words) if isinstance(o, TensorSpec) else literal("", o) for o in self.operands]
        if self.op.inputs.listed:
            parts = [f"[{', '.join(parts)}]"]
        parts += [f"{name}={literal(name, value)}" for name, value in self.arguments.items()]
        parts += [f"out={next(words)}"] if self.out else []
        return f"{callee}({', '.join(parts)})"

    def __repr__(self) -> str:
        words = [str(spec) for spec in self.tensors]
        if self.values:
            words = [f"{word} = {abbreviate(values)}" for word, values in zip(words, self.values, strict=True)]
        return self.spell(self.op.name + "_" * self.in_place, words, lambda name, value: repr(value))

    def to_json(self) -> str:
        content: dict[str, Any] = {"op": self.op.name, "operands": self.operands, "arguments": self.arguments}
        extras: dict[str, Any] = {"seed": self.seed, "exhaustive": self.exhaustive, "values": self.values}
        extras |= {"in_place": self.in_place, "out": self.out}
        content |= {name: value for name, value in extras.items() if value}
        return json.dumps(content, default=_encode, sort_keys=True, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str, find_op: Callable[[str], Op]) -> Case:
        content = _decode(json.loads(text))
        arguments = content["arguments"]
        # These go into source text as they are.
        words = [
            *arguments,
            *(str(arguments[name]) for name in ("dtype", "memory_format") if name in arguments),
        ]
        if not all(word.isidentifier() for word in words):
            raise UsageError(f"not a case: {text}")
        return cls(**{**content, "op": find_op(content["op"])})


@lru_cache(maxsize=2048)
def _compile(case: Case) -> Callable[..., tuple[torch.Tensor, ...]]:
    # Made from source, so that tracers meet literals, as they do in users' code and in reproductions.
    names, call = case.source("op")
    several = len(case.result_dtypes) > 1
    scope = {"op": case.callee[1], "torch": torch, "inf": math.inf, "nan": math.nan}
    return eval(f"lambda {', '.join(names)}: " + (f"tuple({call})" if several else f"({call},)"), scope)


def _argument_source(name: str, value: Any) -> str:
    return f"torch.{value}" if name in ("dtype", "memory_format") else python_literal(value)


def torch_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    converted = dict(arguments)
    if "dtype" in converted:
        converted["dtype"] = torch_dtype(converted["dtype"])
    if "memory_format" in converted:
        converted["memory_format"] = getattr(torch, converted["memory_format"])
    return converted


def python_literal(value: Any) -> str:
    """Source text for a value, where `inf` and `nan` are imported from math."""
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    return repr(value)


def abbreviate(values: Sequence[Any], most: int = 8) -> str:
    """As a list, in which `1.0 ×30` stands for a run."""
    shown: list[str] = []
    for word, run in groupby(map(repr, values)):
        length = len(list(run))
        shown += [f"{word} ×{length}"] if length > 3 else [word] * length
    return f"[{', '.join(shown[:most] + ['...'] * (len(shown) > most))}]"


def typed_operand(operand: TensorSpec | Scalar | None) -> Operand | None:
    if isinstance(operand, TensorSpec):
        return Operand(operand.dtype, Form.TENSOR if operand.shape else Form.ZERO_DIM)
    return None if operand is None else Operand(dt.of_scalar(operand), Form.SCALAR)


def _encode(value: object) -> object:
    if isinstance(value, DType):
        return {"$dtype": value.name}
    if isinstance(value, complex):
        return {"$complex": [value.real, value.imag]}
    if isinstance(value, TensorSpec):
        return {"$tensor": [value.dtype, value.shape, value.strides, value.offset, value.layout]}
    raise TypeError(f"a case cannot hold {value!r}")


def _decode(value: Any) -> Any:
    match value:
        case {"$dtype": name}:
            return dt.lookup(name)
        case {"$complex": parts}:
            return complex(*parts)
        case {"$tensor": fields}:
            return TensorSpec(*_decode(fields))
        case dict():
            return {name: _decode(item) for name, item in value.items()}
        case list():
            return tuple(map(_decode, value))
    return value
