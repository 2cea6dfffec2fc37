"""Patterns over cases: the words that a case answers to, and which cases a pattern matches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, reduce
from operator import and_, or_
from typing import Any

from dtconform.reference import dtypes as dt
from dtconform.reports.dtype_terms import SCALARS
from dtconform.reports.schema import items

Row = Mapping[Any, Any]
Pattern = Mapping[str, frozenset[str]]
"""A case matches if it answers to one of the words of each facet. For `dtypes`, all its tensors must."""
Mask = int
"""A set of cases: bit i stands for the i-th."""

ANY, NONE, EMPTY, SCALAR, ZERO_DIM = "any", "none", "empty", "scalar", "[]"
CLASSES = {
    "tensor": dt.ALL,
    "integer": (*dt.INTEGERS, *dt.WIDE_UNSIGNED),
    "floating": (*dt.FLOATS, *dt.FLOAT8),
    "complex": (*dt.COMPLEXES, dt.COMPLEX32),
    "signed": dt.INTEGERS[1:],
    "unsigned": (dt.UINT8, *dt.WIDE_UNSIGNED),
}
"""Widest first."""


def place_facets(count: int) -> list[str]:
    """One for each operand of a call that has this many."""
    return [f"operands {place} of {count}" for place in range(count)]


def key_of(facet: str) -> str:
    """The key under which a file spells the facet."""
    return facet.partition(" ")[0]


@cache
def classes_of(operand: str) -> tuple[str, ...]:
    """The wider words that an operand answers to, widest first."""
    if operand in SCALARS:
        return ANY, SCALAR
    name = operand.removesuffix(ZERO_DIM)
    return ANY, *(word + operand[len(name) :] for word, members in CLASSES.items() if dt.lookup(name) in members)


def words_of(row: Row) -> dict[str, list[str]]:
    """For each facet, the case's own words."""
    operands, arguments, shapes = items(row["operands"]), items(row["arguments"]), items(row["shapes"])
    return {
        "dtypes": [operand.removesuffix(ZERO_DIM) for operand in operands if operand not in SCALARS],
        "any_operand": operands,
        **{facet: [operand] for facet, operand in zip(place_facets(len(operands)), operands, strict=True)},
        **{name: [row[name] or NONE] for name in ("form", "mode", "chain")},
        "layout": [layout for layout in items(row["layouts"]) if layout != "contiguous"] or ["contiguous"],
        "arguments": [argument.partition("=")[0] for argument in arguments] + arguments or [NONE],
        "shape": [EMPTY] * any("0" in shape.strip("[]").split(",") for shape in shapes) + shapes,
        "call": [row["call"]],
        "case": [row["case_id"]],
    }


def names_operands(facet: str) -> bool:
    return key_of(facet) in ("dtypes", "any_operand", "operands")


@cache
def _folded(word: str) -> str:
    return "".join(word.casefold().split()).replace('"', "'")


def union(masks: Iterable[Mask]) -> Mask:
    return reduce(or_, masks, 0)


def places(mask: Mask) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Cases:
    """The cases of one op, indexed by their words."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows, self.words = rows, [words_of(row) for row in rows]
        self.all = (1 << len(rows)) - 1
        self._answering: dict[tuple[str, str], Mask] = defaultdict(int)
        self.seen: dict[str, set[str]] = defaultdict(set)
        """For each facet, the cases' own words."""
        for place, words in enumerate(self.words):
            for facet, own in words.items():
                self.seen[facet].update(own)
                wider = [word for operand in own for word in classes_of(operand)] if names_operands(facet) else []
                for word in (*own, *wider):
                    self._answering[facet, _folded(word)] |= 1 << place

    def where(self, holds: Callable[[Row], bool]) -> Mask:
        return union(1 << place for place, row in enumerate(self.rows) if holds(row))

    def having(self, *statuses: str) -> Mask:
        return union(self._by_status.get(status, 0) for status in statuses)

    @cached_property
    def _by_status(self) -> dict[str, Mask]:
        masks: dict[str, Mask] = defaultdict(int)
        for place, row in enumerate(self.rows):
            masks[row["status"]] |= 1 << place
        return masks

    def answering(self, facet: str, words: Collection[str]) -> Mask:
        if facet != "dtypes":
            return self._with_any(facet, words)
        others = [name for name in self.seen[facet] if name not in words and set(classes_of(name)).isdisjoint(words)]
        return self._with_any(facet, words) & ~self._with_any(facet, others)

    def _with_any(self, facet: str, words: Iterable[str]) -> Mask:
        return union(self._answering.get((facet, _folded(word)), 0) for word in words)

    def matching(self, pattern: Pattern) -> Mask:
        return reduce(and_, (self.answering(facet, words) for facet, words in pattern.items()), self.all)
