"""Finding few patterns that match some cases and none of some others. The search is greedy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from dtconform.conformance.expectations.patterns import Cases, Mask, Pattern, classes_of, key_of, names_operands, places

_OF_DTYPES = ("dtypes", "any_operand", "operands")
_OF_CALLS = ("form", "mode", "chain", "layout", "arguments")


def _with_dtypes(*keys: str) -> list[tuple[str, ...]]:
    return [keys, *((first, *keys) for first in _OF_DTYPES)]


_TIERS: tuple[list[tuple[str, ...]], ...] = (
    [shape for size in range(2) for keys in combinations(_OF_CALLS, size) for shape in _with_dtypes(*keys)],
    [shape for keys in combinations((*_OF_CALLS, "shape"), 2) for shape in _with_dtypes(*keys)],
    [("call",), ("call", "form", "mode", "chain")],
    [("case",)],
)
"""Which keys a pattern may have, plainest first. Later tiers say less about a fault, and get only what is left."""


def cover(cases: Cases, wanted: Mask, banned: Mask) -> list[Pattern]:
    """Patterns that between them match all the wanted cases, and no banned one."""
    patterns: list[Pattern] = []
    left = wanted
    for tier in _TIERS:
        while left and (best := _best(cases, tier, left, banned)) is not None:
            patterns.append(best)
            left &= ~cases.matching(best)
    return [_in_classes(cases, pattern) for pattern in patterns]


def _best(cases: Cases, tier: Sequence[tuple[str, ...]], left: Mask, banned: Mask) -> Pattern | None:
    best, most = None, 0
    for keys in tier:
        pattern = _grown(cases, keys, left, banned)
        count = 0 if pattern is None else (cases.matching(pattern) & left).bit_count()
        if count > most:
            best, most = pattern, count
        if most == left.bit_count():
            break
    return best


def _grown(cases: Cases, keys: Sequence[str], left: Mask, banned: Mask) -> Pattern | None:
    """A pattern with these keys, widened by each case that it can take in without a banned one."""
    pattern, matched = None, 0
    for place in places(left):
        if matched >> place & 1:
            continue
        for option in _options(cases.words[place], keys):
            if pattern is not None and option.keys() != pattern.keys():
                break  # it has another number of operands
            wider = {facet: words | pattern[facet] for facet, words in option.items()} if pattern else option
            mask = cases.matching(wider)
            if mask >> place & 1 and not mask & banned:
                pattern, matched = wider, mask
                break
    return pattern


def _options(words: dict[str, list[str]], keys: Sequence[str]) -> Iterator[Pattern]:
    """The patterns with these keys that a case's own words make."""
    facets = [facet for facet in words if key_of(facet) in keys]
    choices = [
        [frozenset(words[facet])] if facet == "dtypes" else [frozenset([word]) for word in dict.fromkeys(words[facet])]
        for facet in facets
    ]
    return (dict(zip(facets, choice, strict=True)) for choice in product(*choices))


def _in_classes(cases: Cases, pattern: Pattern) -> Pattern:
    """With the name of a class in place of its members, where that matches no further case."""
    named = {facet: set(words) for facet, words in pattern.items()}
    for facet in filter(names_operands, pattern):
        for operand in sorted(pattern[facet]):
            for word in classes_of(operand):
                members = {other for other in cases.seen[facet] if word in classes_of(other)}
                if len(members) > 1 and members <= named[facet]:
                    named[facet] = named[facet] - members | {word}
    return {facet: frozenset(words) for facet, words in named.items()}
