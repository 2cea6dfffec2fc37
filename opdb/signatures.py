"""Enumeration of signatures: the dtypes and forms of an op's operands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from dtconform.reference import dtypes as dt
from dtconform.reference.dtypes import DType

_USUAL_SELECTORS = {"M": dt.BOOL, "I": dt.INT64}


class Signature(NamedTuple):
    form: str
    """As in `Inputs.forms`."""
    dtypes: tuple[DType | None, ...]
    """One for each letter of the form."""


def _pairs(text: str) -> list[tuple[DType, DType]]:
    return [(dt.lookup(a), dt.lookup(b)) for a, b in (pair.split("+") for pair in text.split())]


MIXED_PAIRS = _pairs(
    # Within a category: wider, narrower, and the pairs whose result is neither operand's dtype.
    "u8+i8 i8+u8 i16+i64 i64+i32 f16+bf16 bf16+f16 f16+f32 f32+bf16 f64+f32 f32+f64 c64+c128"
    # Across categories, in both orders, with the lower category as wide as it comes.
    " bool+i32 i64+bool bool+f16 f32+bool bool+c64 c128+bool f16+i32 i64+f16 i16+bf16 i64+f32 f64+u8"
    " i64+c64 c64+i8 f64+c64 c64+f16"
)
"""One pair of dtypes for each class of promotion between dimensioned tensors."""

_OUTRANKED_PAIRS = _pairs(
    "f16+f64 i32+f64 i8+i64 bf16+i64 bool+i32 f32+c128 bool+f16 u8+bool"
    " c64+c128 f32+bool i16+c64 c64+f64 bool+bool c128+i64 bool+c128 c64+bool"
)
"""One for each pair of categories; the second dtype goes to the operand with less say."""


def signature(form: str, dtypes: Sequence[DType], selector: DType | None = None) -> Signature:
    """Deal the dtypes out to the form's free places. The last one serves for any places left."""
    dealt: list[DType | None] = []
    turn = 0
    for letter in form:
        if letter in "MI-":
            dealt.append(None if letter == "-" else selector or _USUAL_SELECTORS[letter])
            continue
        dtype = dtypes[min(turn, len(dtypes) - 1)]
        dealt.append(dt.WIDEST[dtype.category] if letter == "S" else dtype)
        turn += 1
    return Signature(form, tuple(dealt))


def _free(form: str) -> str:
    return form.replace("M", "").replace("I", "").replace("-", "")


def _spread(form: str, a: DType, b: DType, turn: int) -> Signature:
    """A pair of dtypes on any number of places; successive turns vary which operand is the odd one."""
    places = len(_free(form))
    if places < 3:
        return signature(form, (a, b))
    return signature(form, [(a, b, b), (a, a, b), (a, b, a)][turn % 3])


def uniform(forms: Sequence[str]) -> list[Signature]:
    """Each dtype alone, in the main form."""
    return [signature(forms[0], [dtype]) for dtype in dt.STANDARD]


def mixed(form: str) -> list[Signature]:
    return _unique(_spread(form, a, b, turn) for turn, (a, b) in enumerate(MIXED_PAIRS))


@cache
def core(forms: tuple[str, ...]) -> list[Signature]:
    """Every dtype in every operand, and every class of promotion."""
    signatures = uniform(forms) + mixed(forms[0])
    if "I" in forms[0]:
        signatures += [signature(forms[0], [dt.FLOAT32], selector) for selector in (dt.INT32, dt.UINT8, dt.FLOAT32)]
    mirrors = defaultdict(list)
    for form in forms[1:]:
        mirrors["".join(sorted(_free(form)))].append(form)
    several = len(mirrors) > 3
    for letters, group in mirrors.items():
        if set(letters) <= set("TD"):
            signatures += [s for form in group for s in uniform([form]) if not several or s.dtypes[0] in dt.FLOATS]
            signatures += mixed(group[0]) if "D" in letters or len(letters) > len(forms[0]) else []
            continue
        classes = _OUTRANKED_PAIRS if "T" in letters and len(letters) == 2 else _OUTRANKED_PAIRS[:4]
        for turn, (high, low) in enumerate(classes):
            form = group[turn % len(group)]
            first = min(letters, key="TZSD".index)
            signatures.append(signature(form, [high if letter == first else low for letter in _free(form)]))
    return _unique(signatures)


@cache
def every(forms: tuple[str, ...]) -> list[Signature]:
    """Every ordered pair of dtypes in every form. Third operands come as a covering set."""
    return _unique([*core(forms), *(s for form in forms for s in _all_pairs(form, main=form == forms[0]))])


def _all_pairs(form: str, main: bool) -> Iterator[Signature]:
    for i, j in product(range(len(dt.STANDARD)), repeat=2):
        a, b = dt.STANDARD[i], dt.STANDARD[j]
        for turn in range(3) if main else [i + j]:
            yield _spread(form, a, b, turn)
        if main:
            # A Latin square, so that the third dtype meets each of the others in each place.
            yield signature(form, (a, b, dt.STANDARD[(i + j + 1) % len(dt.STANDARD)]))
            yield signature(form, [dt.FLOAT32], selector=b)


def _unique(signatures: Iterable[Signature]) -> list[Signature]:
    return list(dict.fromkeys(signatures))
