"""Building a case from a signature by a sequence of choices, whoever makes them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum
from itertools import product
from typing import Any, NamedTuple

from dtconform.opdb.case import Case, Scalar
from dtconform.opdb.entry import Op
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.signatures import Signature
from dtconform.opdb.tensors import TensorSpec, layouts_for
from dtconform.opdb.varying import varied_like


class Topic(Enum):
    GEOMETRY = "geometry"
    LAYOUT = "layout"
    SCALAR = "scalar"
    ARGUMENT = "argument"


class Choice(NamedTuple):
    topic: Topic
    name: str
    options: Sequence[Any]
    """Simplest first."""
    usual: Sequence[Any]
    """The options that hide no fault of another kind."""


class Chooser(ABC):
    @abstractmethod
    def pick(self, choice: Choice) -> Any:
        """One of the options."""

    def resize(self, name: str, size: int) -> int:
        """The size to use wherever the geometry says `size`."""
        return size

    def scalar(self, choice: Choice) -> Scalar:
        """A Python scalar of the options' type, which need not be among them."""
        return self.pick(choice)

    def seed(self) -> int:
        return 0


def build_case(op: Op, signature: Signature, chooser: Chooser) -> Case:
    inputs, made = op.inputs, dict[str, Any]()

    def pick(topic: Topic, name: str, options: Sequence[Any], usual: Sequence[Any]) -> Any:
        choice = Choice(topic, name, options, usual)
        free = topic is Topic.SCALAR and not inputs.scalars
        made[name] = chooser.scalar(choice) if free else chooser.pick(choice)
        return made[name]

    count = len(inputs.geometries)
    geometry = inputs.geometries[pick(Topic.GEOMETRY, "geometry", range(count), range(len(inputs.edges), count))]
    shapes = geometry.shapes
    if inputs.resizable:
        sizes = sorted({size for shape in shapes for size in shape if size > 1})
        made |= {f"size {size}": chooser.resize(f"size {size}", size) for size in sizes}
        shapes = tuple(tuple(made.get(f"size {size}", size) for size in shape) for shape in shapes)

    operands: list[TensorSpec | Scalar | None] = []
    arguments = dict(geometry.arguments)
    layout = "contiguous"
    for place, (letter, dtype) in enumerate(zip(*signature, strict=True)):
        if dtype is None:
            operands.append(None)
        elif letter == "D":
            arguments["dtype"] = dtype
        elif letter == "S":
            values = inputs.scalar_options[dtype.category]
            operands.append(pick(Topic.SCALAR, f"scalar {place}", values, values[:2]))
        else:
            shape = () if letter == "Z" else shapes[place]
            layouts = [name for name in layouts_for(shape) if inputs.expandable or name != "expanded"]
            # Operands often share a layout in real programs, and compilers have paths for that.
            usual = [layout if layout in layouts else "contiguous", "contiguous"]
            layout = pick(Topic.LAYOUT, f"layout {place}", layouts, usual)
            operands.append(TensorSpec.laid_out(dtype, shape, layout))

    for name, options in inputs.arguments.items():
        value = pick(Topic.ARGUMENT, name, options, options[:1])
        if value is not LEFT_OUT:
            arguments[name] = value
    seed = made["seed"] = chooser.seed()
    return Case(op, tuple(operands), dict(sorted(arguments.items())), seed, signature=signature, choices=made)


class _Rung(Chooser):
    """One geometry at one length, with the other choices all as a given case made them or all the simplest."""

    def __init__(self, case: Case, geometry: int, length: int, keep: bool) -> None:
        self._made, self._geometry, self._length, self._keep = case.choices, geometry, length, keep
        self._longest = max((size for shape in case.op.inputs.geometries[geometry].shapes for size in shape), default=0)

    def pick(self, choice: Choice) -> Any:
        made = self._made.get(choice.name)
        if choice.topic is Topic.GEOMETRY:
            return self._geometry
        return made if choice.topic is Topic.SCALAR or (self._keep and made in choice.options) else choice.options[0]

    def resize(self, name: str, size: int) -> int:
        return self._length if size == self._longest else 1 + self._keep


def ladder(case: Case) -> list[Case]:
    """Likely simpler forms of a case, few enough to try in one pack. The lengths straddle vector widths."""
    if case.signature is None:
        return []
    geometries = case.op.inputs.geometries
    resizable = next((i for i, g in enumerate(geometries) if g.shapes and max(g.shapes[0], default=0) > 1), 0)
    rungs = product((resizable, case.choices["geometry"]), (1, 2, 8, 16, 17, 32, 64), (False, True))
    built = (varied_like(case, build_case(case.op, case.signature, _Rung(case, *rung))) for rung in rungs)
    return list({rung.id: rung for rung in built}.values())
