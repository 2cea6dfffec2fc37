"""A case: one call with its dtypes, shapes, strides and arguments. One thing to compile."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

from dtconform.opdb import encoding, source
from dtconform.opdb.chain import Chain
from dtconform.opdb.tensors import TensorSpec, default_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.calls import DEFAULT_FLOAT64
from dtconform.reference.dtypes import DType
from dtconform.reference.layouts import Shape, Strided, Strides
from dtconform.reference.promotion import TORCH, Form, Operand, Promotion, TorchPromotion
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
    via: str = ""
    """`method`, `operator` or an ATen overload's name, if the op's function is not what is called."""
    mode: str = ""
    """One of `reference.calls.MODES`, or none."""
    chain: Chain | None = None
    signature: Signature | None = field(default=None, compare=False)
    choices: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """With `signature`, how the case was built, so that it can be built again more simply."""

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:16]

    @cached_property
    def anchor(self) -> TensorSpec | None:
        """The input that tells a factory its device. So every program has an input."""
        if any(isinstance(operand, TensorSpec) for operand in self.operands):
            return None
        return TensorSpec.laid_out(self.computation, (1,))

    @cached_property
    def tensors(self) -> tuple[TensorSpec, ...]:
        specs = [self.anchor, *self.operands, self.chain and self.chain.addend, self.out]
        first, *rest = (spec for spec in specs if isinstance(spec, TensorSpec))
        return replace(first, dtype=self.chain.source) if self.chain and self.chain.source else first, *rest

    @property
    def form(self) -> str:
        """One of `reference.calls.FORMS`."""
        return "in-place" if self.in_place else "out" if self.out else self.via.partition(".")[0] or "function"

    @property
    def chain_kind(self) -> str:
        """One of `reference.calls.CHAINS`, or empty for a call of one op."""
        return self.chain.kind if self.chain else ""

    @property
    def target(self) -> int | None:
        """Which of the tensors receives the result, if one does."""
        return 0 if self.in_place else len(self.tensors) - 1 if self.out else None

    @cached_property
    def functional(self) -> Case:
        """The same call with a result of its own."""
        return self if self.target is None else replace(self, in_place=False, out=None)

    @property
    def follows_rules(self) -> bool:
        """Whether the op's declared rules describe the call. `2 / x`, for one, is a reciprocal and a product."""
        reflected = self.via == "operator" and not isinstance(self.operands[0], TensorSpec)
        traced = self.mode in source.AUTOCAST or any(spec.requires_grad for spec in self.tensors)
        return not (self.chain or traced or reflected)

    @property
    def rules(self) -> Promotion:
        return TorchPromotion(dt.FLOAT64) if self.mode == DEFAULT_FLOAT64 else TORCH

    @property
    def result_dtypes(self) -> tuple[DType, ...]:
        """For an op that returns a list, the one dtype of its members."""
        if self.target is not None:
            return (self.tensors[self.target].dtype,)
        return self.op.dtypes.results(self.typed, self.rules)

    @cached_property
    def typed(self) -> TypedCall:
        operands = [typed_operand(operand) for operand in self.operands]
        # An op that takes class indices or probabilities in one place tells them apart by their dtype.
        places = (p for p, o in enumerate(operands) if p in self.op.inputs.selectors and o and not o.dtype.inexact)
        return TypedCall(operands, self.arguments, frozenset(places))

    @cached_property
    def computation(self) -> DType:
        return self.op.dtypes.computation(self.typed, self.rules)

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
            Strided(spec.shape, spec.strides, place not in self.typed.selectors and spec.dtype is not self.computation)
            for place, spec in enumerate(self.operands)
            if isinstance(spec, TensorSpec)
        ]
        return self.op.layout.strides(operands, shape, self.arguments)

    def has_only(self, dtypes: Collection[DType]) -> bool:
        """Whether every tensor operand has one of these dtypes. None named means any."""
        return not dtypes or all(spec.dtype in dtypes for spec in self.tensors)

    def bind(self, tensors: Iterable[Any]) -> list[Any]:
        """The operands, with these in the places of the tensors."""
        given = iter(tensors)
        return [next(given) if isinstance(operand, TensorSpec) else operand for operand in self.operands]

    def with_tensors(self, change: Callable[[TensorSpec], TensorSpec]) -> Case:
        """The same call with each tensor operand changed."""
        return replace(self, operands=tuple(change(o) if isinstance(o, TensorSpec) else o for o in self.operands))

    def function(self) -> Callable[..., tuple[torch.Tensor, ...]]:
        """The call as a function from tensors to a tuple of tensors. It does not set the default dtype."""
        return source.function_of(self)

    def __call__(self, *tensors: torch.Tensor) -> Any:
        with default_dtype(self.mode):
            results = self.function()(*tensors)
        return results if self.op.dtypes.several else results[0]

    def draw(self, recipe: str = "normal") -> tuple[torch.Tensor, ...]:
        """One set of input tensors."""
        from dtconform.opdb.draws import draw

        return draw(self, recipe)

    def __repr__(self) -> str:
        return source.describe(self)

    def to_json(self) -> str:
        return encoding.encode(self)

    @classmethod
    def from_json(cls, text: str, find_op: Callable[[str], Op]) -> Case:
        content = encoding.decode(text)
        return cls(**{**content, "op": find_op(content["op"])})


def typed_operand(operand: TensorSpec | Scalar | None) -> Operand | None:
    if isinstance(operand, TensorSpec):
        return Operand(operand.dtype, Form.TENSOR if operand.shape else Form.ZERO_DIM)
    return None if operand is None else Operand(dt.of_scalar(operand), Form.SCALAR)
