"""The fixed cases of each profile. They depend on the op alone, and each profile extends the one before."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from dtconform.opdb import signatures
from dtconform.opdb.case import Case
from dtconform.opdb.choices import Topic
from dtconform.opdb.entry import Op
from dtconform.opdb.recipes import RECIPES
from dtconform.opdb.seeded import Demand, is_valid, plain_case, seeded_case
from dtconform.opdb.signatures import Signature
from dtconform.opdb.tensors import LAYOUTS, TensorSpec
from dtconform.opdb.variations import Variations
from dtconform.reference import dtypes as dt

PROFILES = ("quick", "ci", "full")

_QUICK = 6
_MOST_IN_CI = 88
"""Signatures and covering cases together. The first look, the variations and the risky scalars come on top."""
_MOST_COVERING = 48
"""Enough for most ops to meet each of their arguments, geometries and layouts."""

_FIRST_LOOK = [
    (dt.FLOAT32, dt.FLOAT32),
    (dt.FLOAT16, dt.INT32),
    (dt.INT64, dt.BOOL),
    (dt.BFLOAT16, dt.FLOAT64),
    (dt.UINT8, dt.INT8),
    (dt.INT32, dt.FLOAT32),
]
_RISKY_SCALARS = [
    (dt.FLOAT64, 0.1),  # inexact in float32
    (dt.INT8, 300),  # beyond the tensor's range
    (dt.FLOAT16, 1e5),
    (dt.INT64, 2**40 + 3),  # beyond 32 bits
    (dt.INT32, -1),  # invites a rewrite
    (dt.FLOAT32, 0),
    (dt.FLOAT32, math.inf),  # has no literal
]


def _demands(op: Op, signature: Signature, *topics: Topic) -> list[Demand]:
    inputs = op.inputs
    demands: list[Demand] = [(Topic.ARGUMENT, n, v) for n, options in inputs.arguments.items() for v in options]
    demands += [(Topic.GEOMETRY, "geometry", index) for index in range(len(inputs.geometries))]
    for place, (letter, dtype) in enumerate(zip(*signature, strict=True)):
        if letter in "TMI":
            demands += [(Topic.LAYOUT, f"layout {place}", layout) for layout in LAYOUTS[1:]]
        elif letter == "S" and dtype:
            demands += [(Topic.SCALAR, f"scalar {place}", v) for v in inputs.scalar_options[dtype.category]]
    return [demand for demand in demands if demand[0] in topics]


def covering(op: Op, among: Sequence[Signature], *topics: Topic) -> Iterator[Case | None]:
    """Every option of these topics on every signature.

    Each signature starts elsewhere in the list, so that any prefix spreads over options and signatures.
    """
    rows = []
    for turn, signature in enumerate(among):
        demands = _demands(op, signature, *topics)
        start = turn * len(demands) // len(among)
        rows.append([(signature, demand) for demand in demands[start:] + demands[:start]])
    return (seeded_case(op, *wanted) for wanted in chain.from_iterable(zip_longest(*rows)) if wanted)


def _first_look(op: Op) -> Iterator[Case | None]:
    """Valid calls of varied dtypes, in varied forms."""
    forms = op.inputs.forms
    for turn, (first, second) in enumerate(_FIRST_LOOK):
        form = forms[0 if turn < 3 else turn % len(forms)]
        wishes = (signatures.signature(form, dtypes) for dtypes in [(first, second), (first,)])
        yield next((seeded_case(op, wish) for wish in wishes if is_valid(op, wish)), None)


def _exhaustive(op: Op, among: Sequence[Signature]) -> Iterator[Case]:
    """All values of a 16-bit float for a unary op, and all pairs of 8-bit integers for a binary one."""
    for signature in among:
        case = plain_case(op, signature)
        if op.inputs.elementwise and signature.form in ("T", "TT") and tuple(op.recipes) == tuple(RECIPES):
            dtype = case.tensors[0].dtype
            if dtype in ((dt.FLOAT16, dt.BFLOAT16) if signature.form == "T" else (dt.UINT8, dt.INT8)):
                operands = (TensorSpec.laid_out(dtype, (2**16,)),) * len(case.operands)
                yield replace(case, operands=operands, exhaustive=True)


def _is_tensor_with_scalar(form: str) -> bool:
    return form.count("S") == form.count("T") == 1 and "Z" not in form


def _risky_scalars(op: Op) -> Iterator[Case | None]:
    for form in islice(filter(_is_tensor_with_scalar, op.inputs.forms), 1):
        for dtype, value in _RISKY_SCALARS:
            pair = dtype, dt.of_scalar(value)
            signature = signatures.signature(form, pair if form.index("T") < form.index("S") else pair[::-1])
            if is_valid(op, signature):
                yield seeded_case(op, signature, (Topic.SCALAR, f"scalar {form.index('S')}", value))


def _stages(op: Op) -> Iterator[Iterable[Case | None]]:
    """What each profile adds to the one before."""
    forms = op.inputs.forms
    uniform = [s for s in dict.fromkeys(signatures.uniform(forms)) if is_valid(op, s)]
    yield islice(_distinct(chain(_first_look(op), covering(op, uniform, Topic.LAYOUT, Topic.GEOMETRY))), _QUICK)

    core, variations = signatures.core(forms), Variations(op)
    classes = covering(op, uniform, Topic.ARGUMENT, Topic.GEOMETRY, Topic.LAYOUT)
    room = max(0, min(_MOST_COVERING, _MOST_IN_CI - len(core)))
    plain = (seeded_case(op, signature) for signature in core)
    yield chain(plain, variations.featured(), islice(classes, room), _risky_scalars(op))

    every = signatures.every(forms)
    with_scalar = [s for s in every if _is_tensor_with_scalar(s.form)]
    yield chain(
        classes,
        (seeded_case(op, signature) for signature in every),
        covering(op, [s for s in core if is_valid(op, s)], Topic.ARGUMENT),
        covering(op, [s for s in with_scalar if is_valid(op, s)], Topic.SCALAR),
        _exhaustive(op, uniform),
        variations.every(),
    )


def _distinct(cases: Iterable[Case | None]) -> Iterator[Case]:
    seen: set[str] = set()
    for case in cases:
        if case and case.id not in seen:
            seen.add(case.id)
            yield case


def fixed_cases(op: Op, profile: str) -> list[Case]:
    return list(_distinct(chain.from_iterable(islice(_stages(op), PROFILES.index(profile) + 1))))
