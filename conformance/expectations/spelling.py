"""Patterns as a file spells them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dtconform.conformance.expectations.patterns import (
    ANY,
    CLASSES,
    EMPTY,
    NONE,
    SCALAR,
    ZERO_DIM,
    Pattern,
    key_of,
    place_facets,
)
from dtconform.conformance.toml_input import one_of, texts
from dtconform.opdb.tensors import LAYOUTS
from dtconform.reference import dtypes as dt
from dtconform.reference.calls import CHAINS, FORMS, MODES
from dtconform.reference.errors import UsageError
from dtconform.reports.dtype_terms import SCALARS

_OR = "|"
_DTYPE_ORDER = {word: place for place, word in enumerate([*CLASSES, *(dtype.name for dtype in dt.ALL)])}


def _dtype(word: str) -> str:
    try:
        return dt.lookup(word).name
    except UsageError:
        return one_of("dtype", word, [*_DTYPE_ORDER, ANY])


def _operand(word: str) -> str:
    if word.casefold().startswith(("python", SCALAR)):
        return one_of("scalar", word, [SCALAR, *SCALARS])
    name = word.removesuffix(ZERO_DIM)
    return (_dtype(name) + word[len(name) :]).replace(ANY + ZERO_DIM, f"tensor{ZERO_DIM}")


def _shape(word: str) -> str:
    if not re.fullmatch(rf"\[[\d, ]*\]|{EMPTY}", word, re.IGNORECASE):
        raise UsageError(f'a shape is "{EMPTY}" or reads like "[3,37]", and {word!r} does not')
    return word


def _argument(word: str) -> str:
    name, _, value = word.partition("=")
    return f"dtype={dt.lookup(value).name}" if name.strip().casefold() == "dtype" and value else word


_READERS: dict[str, Callable[[str], str]] = {
    "dtypes": _dtype,
    "any_operand": _operand,
    "operands": _operand,
    "form": lambda word: one_of("form", word, FORMS),
    "mode": lambda word: one_of("mode", word, [*MODES, NONE]),
    "chain": lambda word: one_of("chain", word, [*CHAINS, NONE]),
    "layout": lambda word: one_of("layout", word, LAYOUTS),
    "arguments": _argument,
    "shape": _shape,
    "call": str,
    "case": str,
}
PATTERN_KEYS = tuple(_READERS)


def read_pattern(table: Mapping[str, Any]) -> Pattern:
    """From those keys of a table that belong to patterns."""
    pattern: dict[str, frozenset[str]] = {}
    for key in filter(table.__contains__, PATTERN_KEYS):
        given = texts(key, table[key])
        if key == "operands":
            facets = dict(zip(place_facets(len(given)), (text.split(_OR) for text in given), strict=True))
        else:
            facets = {key: given}
        pattern |= {facet: frozenset(_READERS[key](w.strip()) for w in words) for facet, words in facets.items()}
    return pattern


def spell_pattern(pattern: Pattern) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for facet, words in pattern.items():
        if key_of(facet) == "operands":
            table.setdefault("operands", []).append(_OR.join(_in_order(words)))
        else:
            table[facet] = _in_order(words) if len(words) > 1 or facet == "dtypes" else min(words)
    return table


def _in_order(words: Iterable[str]) -> list[str]:
    return sorted(words, key=lambda word: (_DTYPE_ORDER.get(word.removesuffix(ZERO_DIM), len(_DTYPE_ORDER)), word))
