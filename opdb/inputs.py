"""The one description of a family's inputs, from which both fixed and drawn cases are built."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from dtconform.reference.dtypes import Category
from dtconform.reference.layouts import Shape


class _LeftOut:
    def __repr__(self) -> str:
        return "LEFT_OUT"

    def __reduce__(self) -> str:
        return "LEFT_OUT"


LEFT_OUT = _LeftOut()
"""Among an argument's options: the argument is not given."""


class Geometry(NamedTuple):
    """The shape of each operand, with the arguments that depend on them."""

    shapes: tuple[Shape, ...]
    arguments: Mapping[str, Any]


def geometry(*shapes: Shape, **arguments: Any) -> Geometry:
    return Geometry(shapes, arguments)


SCALARS: Mapping[Category, tuple[Any, ...]] = {
    Category.BOOL: (True, False),
    Category.INTEGER: (2, 3, 0, 1, -1, -7, 300, 2049, 2**24 + 1, 2**40 + 3),
    Category.FLOAT: (2.5, 0.1, 0.0, -0.0, 1.0, 0.5, -2.0, 1e-9, 1e5, math.inf),
    Category.COMPLEX: (0.1 + 2j, 2 + 0j, 0j),
}
"""The first two of each kind are harmless to any op; the rest are identities, or beyond some dtype."""


@dataclass(frozen=True, kw_only=True)
class Inputs:
    forms: tuple[str, ...]
    """The ways to give the operands, the main one first. One letter for each: T a dimensioned tensor,
    Z a 0-d tensor, S a Python scalar, M a mask, I a tensor of indices, - absent. A last D stands for a `dtype=`
    argument."""
    usual: tuple[Geometry, ...]
    """Geometries long enough to show most faults. Each signature gets one of them."""
    edges: tuple[Geometry, ...] = ()
    """The other classes of length and broadcast, simplest first. Each dtype gets all of them."""
    arguments: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The options of each further keyword argument, the plainest first."""
    scalars: Mapping[Category, tuple[Any, ...]] | None = None
    """The only Python scalars that make sense, if not all do."""
    terms: Callable[[Sequence[Shape], Mapping[str, Any]], int] = lambda shapes, arguments: 0
    """How many terms go into one element of the result."""
    elementwise: bool = False
    resizable: bool = True
    """Whether sizes may change, provided that equal sizes stay equal."""
    listed: bool = False
    """Whether the operands are passed as one list."""
    passing: str = ""
    """How they are passed otherwise, if not in order: `{0}, {dim}, [{1}]` or `{0}, index={1}`. Arguments that it
    does not name follow as keywords."""
    around: str = "{call}"
    """Makes tensors of results that are none, as in `torch.tensor({call})`. It may name operands too."""
    expandable: bool = True
    """False if the op's domain needs every element to have its own address."""
    every_cast: bool = False
    """Whether `full` has every pair of dtypes, the rare ones too, in every memory format."""

    @cached_property
    def selectors(self) -> frozenset[int]:
        """The places of masks and indices."""
        return frozenset(place for form in self.forms for place, letter in enumerate(form) if letter in "MI")

    @property
    def geometries(self) -> tuple[Geometry, ...]:
        return (*self.edges, *self.usual)

    @property
    def scalar_options(self) -> Mapping[Category, tuple[Any, ...]]:
        return self.scalars or SCALARS
