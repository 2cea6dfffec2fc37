"""The fixed cases of each profile. They depend on the op alone, and each profile extends the one before."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

from dtconform.opdb import signatures
from dtconform.opdb.case import Case
from dtconform.opdb.choices import Choice, Chooser, Topic, build_case
from dtconform.opdb.entry import Op
from dtconform.opdb.signatures import Signature
from dtconform.opdb.tensors import LAYOUTS, TensorSpec
from dtconform.opdb.writing import writing_forms
from dtconform.reference import dtypes as dt

SIZES = {"quick": 6, "ci": 100, "full": None}
"""The most cases that an op has in each profile."""

_FIRST_LOOK = [
    (dt.FLOAT32, dt.FLOAT32),
    (dt.FLOAT16, dt.INT32),
    (dt.INT64, dt.BOOL),
    (dt.BFLOAT16, dt.FLOAT64),
    (dt.UINT8, dt.INT8),
    (dt.INT32, dt.FLOAT32),
]
_VARIED = 0.35
"""How often a case takes a layout or an argument at random, where nothing prescribes one."""

Demand = tuple[Topic, str, Any]
"""A choice, by topic and name, and the option that a case must take."""


class _SeededChooser(Chooser):
    """Meets one demand if it can, and otherwise chooses by a hash of what it is asked for."""

    def __init__(self, key: str, demand: Demand | None, plain: bool) -> None:
        self._random = random.Random(key)
        self._demand, self._plain = demand, plain
        self.met = demand is None

    def pick(self, choice: Choice) -> Any:
        topic, name, option = self._demand or (None, None, None)
        if name == choice.name and option in choice.options:
            self.met = True
            return option
        # Vector tails show on contiguous operands, so an edge geometry keeps those.
        varies = {Topic.LAYOUT: topic is not Topic.GEOMETRY, Topic.ARGUMENT: not self._plain}
        options = choice.options if self._random.random() < _VARIED and varies.get(choice.topic) else choice.usual
        return options[int(self._random.random() * len(options))]


def _case(op: Op, signature: Signature, demand: Demand | None = None) -> Case | None:
    """None if no usual geometry allows the demand."""
    for attempt in range(40):
        key = f"{op.name} {signature} {demand and demand[1:]} {attempt}"
        chooser = _SeededChooser(key, demand, plain=False)
        case = build_case(op, signature, chooser)
        if not case.declared_valid:
            # An unlucky argument must not cost a signature its only case.
            case = build_case(op, signature, _SeededChooser(key, demand, plain=True))
        if chooser.met:
            return case
    return None


class _Plainest(Chooser):
    def pick(self, choice: Choice) -> Any:
        return choice.usual[0]


def plain_case(op: Op, signature: Signature) -> Case:
    """The signature with a usual geometry, contiguous operands and the plainest arguments."""
    return build_case(op, signature, _Plainest())


def _is_valid(op: Op, signature: Signature) -> bool:
    return plain_case(op, signature).declared_valid


def _demands(op: Op, signature: Signature, *topics: Topic) -> list[Demand]:
    inputs = op.inputs
    demands: list[Demand] = [(Topic.ARGUMENT, n, v) for n, options in inputs.arguments.items() for v in options]
    demands += [(Topic.GEOMETRY, "geometry", index) for index in range(len(inputs.geometries))]
    for place, (letter, dtype) in enumerate(zip(*signature, strict=True)):
        if letter in "TM":
            demands += [(Topic.LAYOUT, f"layout {place}", layout) for layout in LAYOUTS[1:]]
        elif letter == "S" and dtype:
            demands += [(Topic.SCALAR, f"scalar {place}", v) for v in inputs.scalar_options[dtype.category]]
    return [demand for demand in demands if demand[0] in topics]


def _covering(op: Op, among: Sequence[Signature], *topics: Topic) -> Iterator[Case | None]:
    """Every option of these topics on every signature.

    Each signature starts elsewhere in the list, so that any prefix spreads over options and signatures.
    """
    rows = []
    for turn, signature in enumerate(among):
        demands = _demands(op, signature, *topics)
        start = turn * len(demands) // len(among)
        rows.append([(signature, demand) for demand in demands[start:] + demands[:start]])
    return (_case(op, *wanted) for wanted in chain.from_iterable(zip_longest(*rows)) if wanted)


def _first_look(op: Op) -> Iterator[Case | None]:
    """Valid calls of varied dtypes, in varied forms."""
    forms = op.inputs.forms
    for turn, (first, second) in enumerate(_FIRST_LOOK):
        form = forms[0 if turn < 3 else turn % len(forms)]
        wishes = (signatures.signature(form, dtypes) for dtypes in [(first, second), (first,)])
        yield next((_case(op, wish) for wish in wishes if _is_valid(op, wish)), None)


def _exhaustive(op: Op, among: Sequence[Signature]) -> Iterator[Case]:
    """All values of a 16-bit float for a unary op, and all pairs of 8-bit integers for a binary one."""
    for signature in among:
        case = plain_case(op, signature)
        if op.inputs.elementwise and signature.form in ("T", "TT"):
            dtype = case.tensors[0].dtype
            if dtype in ((dt.FLOAT16, dt.BFLOAT16) if signature.form == "T" else (dt.UINT8, dt.INT8)):
                operands = (TensorSpec.laid_out(dtype, (2**16,)),) * len(case.operands)
                yield replace(case, operands=operands, exhaustive=True)


def _in_order(op: Op) -> Iterable[Case | None]:
    forms = op.inputs.forms
    uniform = [s for s in signatures.uniform(forms) if _is_valid(op, s)]
    yield from islice(_distinct(chain(_first_look(op), _covering(op, uniform, Topic.LAYOUT))), SIZES["quick"])
    yield from (_case(op, signature) for signature in signatures.core(forms))
    yield from _covering(op, uniform, Topic.ARGUMENT, Topic.GEOMETRY, Topic.LAYOUT)
    yield from (_case(op, signature) for signature in signatures.every(forms))
    yield from _covering(op, [s for s in signatures.core(forms) if _is_valid(op, s)], Topic.ARGUMENT)
    with_scalar = (s for s in signatures.every(forms) if s.form.count("S") == 1 and s.form.count("T") == 1)
    yield from _covering(op, [s for s in with_scalar if "Z" not in s.form and _is_valid(op, s)], Topic.SCALAR)
    yield from _exhaustive(op, uniform)
    plain = (_case(op, s) for s in signatures.core(forms) if "Z" not in s.form)
    yield from writing_forms([case for case in plain if case and case.declared_valid])


def _distinct(cases: Iterable[Case | None]) -> Iterator[Case]:
    seen: set[str] = set()
    for case in cases:
        if case and case.id not in seen:
            seen.add(case.id)
            yield case


def fixed_cases(op: Op, profile: str) -> list[Case]:
    return list(islice(_distinct(_in_order(op)), SIZES[profile]))
