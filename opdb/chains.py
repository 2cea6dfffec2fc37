"""Chains of two or three ops around a call, which is where fusers go wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

from dtconform.opdb.case import Case
from dtconform.opdb.chain import Chain, Step
from dtconform.opdb.tensors import TensorSpec, layouts_for
from dtconform.opdb.varying import results_of
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.calls import AUTOCAST_BFLOAT16
from dtconform.reference.dtypes import DType

# For each dtype that an op runs in: the dtype before it and the one after. Floats never become integers, which
# is undefined for most values.
_CASTS = {
    dt.FLOAT32: ((dt.BFLOAT16, dt.BFLOAT16), (dt.FLOAT16, dt.FLOAT16), (dt.INT32, dt.FLOAT64)),
    dt.FLOAT16: ((dt.FLOAT32, dt.FLOAT32),),
    dt.BFLOAT16: ((dt.FLOAT32, dt.FLOAT32),),
    dt.INT32: ((dt.INT64, dt.FLOAT32), (dt.UINT8, dt.INT8)),
}
_NARROW = (dt.UINT8, dt.INT8, dt.INT16, dt.BOOL)
_WIDENINGS: tuple[tuple[tuple[Step, ...], DType | None], ...] = (
    ((("add input", None),), dt.INT32),
    ((("sum", None),), None),
    ((("to", dt.INT64), ("mul", 3)), None),
    ((("cat", None), ("sum", None)), None),
    ((("mul", 0.5),), None),
    ((("gt", 0),), None),
)
_CONSTANTS: tuple[Step, ...] = (("full", 2.7), ("ones", None), ("zeros", None), ("arange", None), ("tensor", 100.1))
_FUSED: tuple[tuple[Step, ...], ...] = (
    (("relu", None),),
    (("add input", None), ("relu", None)),
    (("mul", 2.5),),
    (("gelu", None),),
    (("add input", None),),
    *(((name, None),) for name in ("sigmoid", "tanh", "silu", "hardswish", "hardtanh", "leaky_relu")),
    (("div", 3),),
    (("add", 0.3),),
)


def _chainable(cases: Sequence[Case]) -> Iterator[Case]:
    """A domain that guards integers would not see the values that a cast or a constant makes."""
    for case in cases:
        op = case.op
        guarded = op.domain and not case.computation.inexact and not case.typed.selectors
        if not (op.dtypes.several or op.accuracy is Accuracy.RANDOM or guarded):
            yield case


def _chained(case: Case, chain: Chain, addend: DType | None = None) -> Iterator[Case]:
    if addend:
        chain = replace(chain, addend=replace(results_of(case)[0], dtype=addend))
    return filter(results_of, [replace(case, chain=chain)])


def casts(cases: Sequence[Case]) -> Iterator[Case]:
    """Cast, op, cast, with the input in each layout, which the first cast must hand on."""
    able = (c for c in _chainable(cases) if not c.anchor and isinstance(c.operands[0], TensorSpec))
    rounds = [
        (case, source, target)
        for case in able
        if 0 not in case.typed.selectors and results_of(case)[0].dtype.category is not dt.Category.COMPLEX
        for source, target in _CASTS.get(case.tensors[0].dtype, ())
        if source.inexact or not case.op.domain
    ]
    if not rounds:
        return
    # Channels-last first, since it is the layout that casts most often drop.
    layouts = layouts_for(rounds[0][0].tensors[0].shape)[::-1]
    for turn in range(max(len(rounds), len(layouts))):
        (case, source, target), layout = rounds[turn % len(rounds)], layouts[turn % len(layouts)]
        first = case.tensors[0]
        if layout in layouts_for(first.shape) and (case.op.inputs.expandable or layout != "expanded"):
            case = replace(case, operands=(TensorSpec.laid_out(first.dtype, first.shape, layout), *case.operands[1:]))
        if results_of(case) and (target.inexact or not results_of(case)[0].dtype.inexact):
            yield from _chained(case, Chain("cast", (("to", target),), source))


def widenings(cases: Sequence[Case]) -> Iterator[Case]:
    """A narrow integer result must wrap around before a wider op reads it."""
    narrow = [case for case in _chainable(cases) if case.computation in _NARROW and not case.op.is_view]
    for turn, (after, addend) in enumerate(_WIDENINGS):
        for case in narrow[:2] + narrow[2:][turn : turn + 1]:
            if results_of(case)[0].dtype in _NARROW:
                yield from _chained(case, Chain("widen", after), addend)


def constants(cases: Sequence[Case]) -> Iterator[Case]:
    """Compilers fold such operands, and drop `* 1` and `+ 0` although they promote."""
    able = (c for c in _chainable(cases) if c.op.inputs.elementwise and isinstance(c.operands[-1], TensorSpec))
    for case, (name, value) in zip(able, cycle(_CONSTANTS)):
        last = case.tensors[-1]
        if (name != "tensor" or not last.shape) and (case.op.domain is None or name != "zeros"):
            yield from _chained(case, Chain("constant", constant=(name, value)))


def scalings(cases: Sequence[Case]) -> Iterator[Case]:
    """Some compilers derive gradients by formulas of their own, but only for groups of ops."""
    for case in _chainable(cases):
        yield from _chained(case, Chain("fusion", (("mul", 2.5),)))


def fusions(cases: Sequence[Case]) -> Iterator[Case]:
    """A product, then what compilers fuse into it; in float32 also under autocast."""
    able = [case for case in cases if case.op.fuses and case.computation in dt.FLOATS[:3]]
    for shift in range(len(able)):
        for turn, after in enumerate(_FUSED):
            case = able[(turn + shift) % len(able)]
            addend = case.computation if ("add input", None) in after else None
            for chained in _chained(case, Chain("fusion", after), addend):
                yield chained
                if case.computation is dt.FLOAT32:
                    yield replace(chained, mode=AUTOCAST_BFLOAT16)
