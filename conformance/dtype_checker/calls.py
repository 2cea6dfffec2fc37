"""A call to an overload as plain data: a form, which fixes all but the dtypes, and a type for each of its slots."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch

from dtconform.conformance.dtype_checker.overloads import Overload
from dtconform.reports.schema import spell_shape

SlotType = Any
"""A torch.dtype, or for a Python scalar one of `SCALAR_DTYPES`."""

SCALAR_DTYPES: dict[type, torch.dtype] = {
    bool: torch.bool,
    int: torch.int64,
    float: torch.float64,
    complex: torch.complex128,
}
_QUANTIZED = (torch.quint8, torch.qint8, torch.qint32)


@cache
def type_name(slot_type: SlotType) -> str:
    return f"Python {slot_type.__name__}" if isinstance(slot_type, type) else str(slot_type).removeprefix("torch.")


@dataclass(frozen=True)
class Tensor:
    dtype: torch.dtype
    shape: tuple[int, ...]
    values: tuple[complex, ...] | None = None
    """All ones if None: they divide, index and convert in every dtype."""
    strides: tuple[int, ...] | None = None

    @classmethod
    def like(cls, tensor: torch.Tensor, keep_values: bool) -> Tensor:
        if not keep_values or tensor.is_quantized or tensor.is_meta:
            return cls(tensor.dtype, tuple(tensor.shape))
        return cls(tensor.dtype, tuple(tensor.shape), tuple(tensor.flatten().tolist()), tensor.clone().stride())

    def make(self, dtype: torch.dtype, device: str) -> torch.Tensor:
        if dtype in _QUANTIZED:
            return torch.quantize_per_tensor(torch.ones(self.shape, device=device), 1.0, 0, dtype)
        if self.values is None:
            return torch.ones(self.shape, dtype=dtype, device=device)
        values = torch.tensor(self.values, dtype=self.dtype).reshape(self.shape)
        return torch.empty_strided(self.shape, self.strides or values.stride(), dtype=dtype, device=device).copy_(
            values
        )

    def word(self, dtype: torch.dtype) -> str:
        return f"{type_name(dtype)}{self._sizes}"

    @cached_property
    def _sizes(self) -> str:
        return spell_shape(self.shape)


class Slot(NamedTuple):
    """A tensor, Python scalar or dtype among a form's arguments."""

    place: int
    item: int | None
    """Its position, if it is in a list."""
    value: Any

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.value, Tensor)

    @property
    def is_scalar(self) -> bool:
        return type(self.value) in SCALAR_DTYPES

    @property
    def type(self) -> SlotType:
        return self.value.dtype if self.is_tensor else type(self.value) if self.is_scalar else self.value


def _scalar(value: complex, kind: type) -> complex:
    """A scalar of this type near the value, which no narrower type could hold."""
    if type(value) is kind:
        return value
    whole = math.ceil(value.real) if math.isfinite(value.real) else 2
    return {bool: True, int: whole, float: whole + 0.5, complex: complex(whole, 1)}[kind]


@dataclass(frozen=True, eq=False)
class Form:
    overload: Overload
    arguments: Sequence[Any]
    """One for each of the overload's parameters."""
    thorough: bool = True
    """Whether it gets every pair of dtypes, or one pair for each class of promotion."""

    @cached_property
    def slots(self) -> list[Slot]:
        slots = []
        for place, (parameter, argument) in enumerate(zip(self.overload.parameters, self.arguments, strict=True)):
            if parameter.typed and argument is not None:
                items = enumerate(argument) if parameter.listed else [(None, argument)]
                slots += [Slot(place, item, value) for item, value in items if value is not None]
        return slots

    @cached_property
    def data_slots(self) -> list[int]:
        """Which slots share the main dtype, as opposed to indices, masks and Python scalars."""
        types = [None if slot.is_scalar else slot.type for slot in self.slots]
        dtypes = [dtype for dtype in types if dtype]
        inexact = [dtype for dtype in dtypes if dtype.is_floating_point or dtype.is_complex]
        return [index for index, dtype in enumerate(types) if dtype and dtype == (inexact or dtypes)[0]]

    @cached_property
    def elements(self) -> int:
        return sum(math.prod(slot.value.shape) for slot in self.slots if slot.is_tensor)

    @property
    def call(self) -> Call:
        """With the dtypes that its arguments have."""
        return Call(self, tuple(slot.type for slot in self.slots))

    @cached_property
    def key(self) -> str:
        """What a dtype function can tell it apart by: everything but sizes, values and dtypes."""
        return self.call.spell(lambda tensor, _: f"{len(tensor.shape)}-d", lambda value: "_")

    def slot_name(self, slot: Slot) -> str:
        return self.overload.parameters[slot.place].name + ("" if slot.item is None else f"[{slot.item}]")

    def changed(self, changes: dict[int, Any], thorough: bool = True) -> Form:
        return Form(self.overload, [changes.get(place, old) for place, old in enumerate(self.arguments)], thorough)


class Call(NamedTuple):
    form: Form
    types: tuple[SlotType, ...]

    def typed_slots(self) -> Iterator[tuple[Slot, SlotType]]:
        return zip(self.form.slots, self.types, strict=True)

    def arguments(self, tensor: Callable[[Tensor, torch.dtype], Any]) -> list[Any]:
        """One for each parameter, with `tensor(spec, dtype)` in the place of each tensor."""
        arguments = [argument.copy() if type(argument) is list else argument for argument in self.form.arguments]
        for (place, item, value), kind in self.typed_slots():
            if isinstance(value, Tensor):
                value = tensor(value, kind)
            else:
                value = _scalar(value, kind) if isinstance(kind, type) else kind
            if item is None:
                arguments[place] = value
            else:
                arguments[place][item] = value
        return arguments

    def spell(self, tensor: Callable[[Tensor, torch.dtype], str], typed: Callable[[Any], str]) -> str:
        """The arguments as a caller writes them, with these words for tensors and for scalars and dtypes."""
        words = []
        for parameter, value in zip(self.form.overload.parameters, self.arguments(tensor), strict=True):
            if parameter.has_default and value == parameter.default and type(value) is type(parameter.default):
                continue
            if parameter.kind == "Tensor":
                word = f"[{', '.join(map(str, value))}]" if type(value) is list else str(value)
            else:
                word = typed(value) if parameter.typed and value is not None else repr(value)
            words.append(f"{parameter.name}={word}" if parameter.has_default or parameter.keyword_only else word)
        return ", ".join(words)

    def __str__(self) -> str:
        return f"{self.form.overload.name.removesuffix('.default')}({self.spell(Tensor.word, type_name)})"
