"""Layout rules: the strides that torch gives a result, from those of its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Shape = tuple[int, ...]
Strides = tuple[int, ...]


class Strided(NamedTuple):
    """A tensor operand as layout rules see it."""

    shape: Shape
    strides: Strides
    converted: bool = False
    """Whether the op first casts it to another dtype."""


def dense_strides(shape: Shape, fastest_first: Sequence[int]) -> Strides:
    strides, step = [0] * len(shape), 1
    for dim in fastest_first:
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def contiguous_strides(shape: Shape) -> Strides:
    return dense_strides(shape, range(len(shape) - 1, -1, -1))


def channels_last_order(shape: Shape) -> tuple[int, ...]:
    return (1, *range(len(shape) - 1, 1, -1), 0)


def same_strides(shape: Sequence[int], a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether both address the same elements. Strides of unit dimensions and empty tensors are free."""
    return 0 in shape or all(x == y for size, x, y in zip(shape, a, b, strict=True) if size > 1)


def is_dense(shape: Shape, strides: Strides) -> bool:
    """Whether the elements fill one block of memory exactly once."""
    return same_strides(shape, strides, dense_strides(shape, sorted(range(len(shape)), key=strides.__getitem__)))


def _dimension_order(shape: Shape, operands: Sequence[Strides]) -> list[int]:
    """Fastest dimension first. The first operand that tells two dimensions apart decides their order."""

    def slower(a: int, b: int) -> bool | None:
        for strides in operands:
            if strides[a] and strides[b]:
                if strides[a] != strides[b]:
                    return strides[a] > strides[b]
                if shape[a] > shape[b]:
                    return True
        return None

    # Broadcast dimensions compare with nothing, so the order is partial and the algorithm matters.
    order = list(range(len(shape) - 1, -1, -1))
    for start in range(1, len(order)):
        moving = start
        for other in range(start - 1, -1, -1):
            verdict = slower(order[other], order[moving])
            if verdict:
                order[other], order[moving] = order[moving], order[other]
                moving = other
            elif verdict is False:
                break
    return order


def preserved_strides(operand: Strided) -> Strides:
    """The strides of a copy: the same if dense, else dense in the same order."""
    if is_dense(operand.shape, operand.strides):
        return operand.strides
    return dense_strides(operand.shape, _dimension_order(operand.shape, [operand.strides]))


def looks_channels_last(operand: Strided) -> bool:
    """torch's guess at the intended memory format. Ambiguous strides count as contiguous."""
    if len(operand.shape) not in (4, 5) or operand.strides[1] == 0 or 0 in operand.shape:
        return False
    least = operand.strides[1]
    for dim in channels_last_order(operand.shape):
        if operand.strides[dim] < least or (dim == 0 and least == operand.strides[1]):
            return False
        least = operand.strides[dim] * operand.shape[dim]
    return True


@dataclass(frozen=True)
class LayoutRule:
    """Gives a result's strides from the tensor operands, the result's shape and the arguments.

    None means that the rule leaves them to eager.
    """

    name: str
    strides: Callable[[Sequence[Strided], Shape, Mapping[str, Any]], Strides | None]


def _elementwise(operands: Sequence[Strided], shape: Shape, arguments: Mapping[str, Any]) -> Strides:
    broadcast = []
    for operand in operands:
        strides = preserved_strides(operand) if operand.converted else operand.strides
        missing = len(shape) - len(strides)
        sizes = zip(operand.shape, shape[missing:], strides, strict=True)
        broadcast.append((0,) * missing + tuple(stride if own == size else 0 for own, size, stride in sizes))
    return dense_strides(shape, _dimension_order(shape, broadcast))


def _formatted(shape: Shape, channels_last: bool) -> Strides:
    return dense_strides(shape, channels_last_order(shape)) if channels_last else contiguous_strides(shape)


def _copy(operands: Sequence[Strided], shape: Shape, arguments: Mapping[str, Any]) -> Strides:
    asked = arguments.get("memory_format", "preserve_format")
    if asked == "preserve_format":
        return preserved_strides(operands[0])
    return _formatted(shape, asked.startswith("channels_last"))


def _cast(operands: Sequence[Strided], shape: Shape, arguments: Mapping[str, Any]) -> Strides:
    (operand,) = operands
    suggested = "channels_last" + "_3d" * (len(shape) == 5) if looks_channels_last(operand) else "contiguous_format"
    already = arguments.get("memory_format", suggested) in (suggested, "preserve_format")
    if already and not operand.converted and not arguments.get("copy"):
        return operand.strides
    return _copy(operands, shape, arguments)


def _joined(operands: Sequence[Strided], shape: Shape, arguments: Mapping[str, Any]) -> Strides | None:
    if len(shape) != len(operands[0].shape) or not all(math.prod(o.shape) for o in operands):
        return None
    return _formatted(shape, all(map(looks_channels_last, operands)))


def _convolved(operands: Sequence[Strided], shape: Shape, arguments: Mapping[str, Any]) -> Strides | None:
    # Whether channels-last survives depends on the kernel that the device picks.
    plain = all(same_strides(o.shape, o.strides, contiguous_strides(o.shape)) for o in operands)
    return contiguous_strides(shape) if plain and not any(map(looks_channels_last, operands)) else None


ELEMENTWISE = LayoutRule("follows the operands' dimension order", _elementwise)
CONTIGUOUS = LayoutRule("contiguous", lambda operands, shape, arguments: contiguous_strides(shape))
COPY = LayoutRule("the asked memory format, else the input's", _copy)
CAST = LayoutRule("the input itself if nothing changes, else as a copy", _cast)
JOINED = LayoutRule("channels-last if every input is", _joined)
CONVOLVED = LayoutRule("contiguous from contiguous operands", _convolved)
AS_EAGER = LayoutRule("as eager", lambda operands, shape, arguments: None)
"""For views and composite ops, whose strides follow from steps that no short rule covers."""
