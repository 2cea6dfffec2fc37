"""A set of calls in dtype terms: "float16 with any integer"."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from dtconform.reference import dtypes as dt

_CLASSES = {
    "any dtype": dt.STANDARD,
    "any real dtype": (dt.BOOL, *dt.INTEGERS, *dt.FLOATS),
    "any integer": dt.INTEGERS,
    "any float": dt.FLOATS,
    "any complex": dt.COMPLEXES,
    "any signed integer": dt.INTEGERS[1:],
}
SCALARS = ("Python complex", "Python float", "Python int", "Python bool")
_NONE = "no operands"
_NOT_TENSORS = (*SCALARS, _NONE)
_MOST_CLAUSES = 3


def _order(name: str) -> tuple[int, int, str]:
    """Tensors first, from the highest category down."""
    if name in _NOT_TENSORS:
        return 1 + _NOT_TENSORS.index(name), 0, name
    dtype = dt.lookup(name)
    return -dtype.category, dtype.bits, name


def _listed(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"


def _name_set(names: Collection[str]) -> str:
    left, words = set(names), []
    for word, members in _CLASSES.items():
        if {dtype.name for dtype in members} <= left:
            left -= {dtype.name for dtype in members}
            words.append(word)
    return _listed(words + sorted(left, key=_order))


def describe_dtypes(calls: Iterable[Sequence[str]]) -> str:
    """Each call is its operands, as the `operands` column spells them. Their order and rank are ignored."""
    alone: set[str] = set()
    partners: dict[str, set[str]] = defaultdict(set)
    for operands in calls:
        first, *others = sorted({operand.removesuffix("[]") for operand in operands or [_NONE]}, key=_order)
        if others:
            partners[first].update(others)
        else:
            alone.add(first)

    clauses: dict[frozenset[str], set[str]] = defaultdict(set)
    for first, seen in partners.items():
        clauses[frozenset(seen)].add(first)
    mixed = sorted(f"{_name_set(firsts)} with {_name_set(seen)}" for seen, firsts in clauses.items())
    if len(mixed) > _MOST_CLAUSES:
        mixed = [f"some pairs of {_name_set(partners)} with {_name_set(set().union(*clauses))}"]
    return "; ".join([_name_set(alone), *mixed] if alone else mixed)
