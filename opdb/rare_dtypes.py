"""Cases in uint16, uint32, uint64, complex32 and the float8 types, wherever torch defines the op."""

from collections.abc import Iterable, Iterator
from itertools import product

from dtconform.opdb.case import Case
from dtconform.opdb.choices import Topic
from dtconform.opdb.entry import Op
from dtconform.opdb.seeded import seeded_case
from dtconform.opdb.signatures import Signature, signature
from dtconform.opdb.varying import results_of
from dtconform.reference import dtypes as dt
from dtconform.reference.promotion import PromotionError

_PARTNERS = (dt.FLOAT32, dt.INT64, dt.FLOAT16, dt.COMPLEX64)


def _defined(op: Op, signatures: Iterable[Signature]) -> Iterator[Case]:
    for wanted in dict.fromkeys(signatures):
        try:
            case = seeded_case(op, wanted)
        except PromotionError:
            continue
        if case and case.declared_valid and results_of(case):
            yield case


def alone(op: Op) -> Iterator[Case]:
    """Which dtype comes first differs between ops, so that a profile with one for each op still has them all."""
    start = sum(op.name.encode()) % len(dt.RARE)
    return _defined(op, (signature(op.inputs.forms[0], [dtype]) for dtype in dt.RARE[start:] + dt.RARE[:start]))


def mixed(op: Op) -> Iterator[Case]:
    defined = [case.signature.dtypes for case in alone(op) if case.signature]
    rare = [dtype for dtype in dt.RARE if any(dtype in dtypes for dtypes in defined)]
    pairs = [pair for dtype, other in product(rare, _PARTNERS) for pair in ((dtype, other), (other, dtype))]
    forms = op.inputs.forms
    return _defined(
        op, (signature(f, pair) for turn, pair in enumerate(pairs) for f in (forms[0], forms[turn % len(forms)]))
    )


def casts(op: Op) -> Iterator[Case | None]:
    """Every pair of dtypes in every memory format."""
    geometries = op.inputs.geometries if op.inputs.every_cast else ()
    formats = [index for index, geometry in enumerate(geometries) if "memory_format" in geometry.arguments]
    for pair, index in product(product(dt.ALL, repeat=2), formats):
        yield seeded_case(op, signature(op.inputs.forms[0], pair), (Topic.GEOMETRY, "geometry", index))
