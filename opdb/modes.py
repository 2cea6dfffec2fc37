"""A call in each mode: under autocast, with gradients, at several sizes, and with a float64 default dtype."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from dtconform.opdb.case import Case
from dtconform.opdb.sizes import dynamic_dims
from dtconform.opdb.tensors import TensorSpec
from dtconform.opdb.varying import results_of
from dtconform.reference import dtypes as dt
from dtconform.reference.calls import AUTOCAST_BFLOAT16, AUTOCAST_FLOAT16, BACKWARD, DEFAULT_FLOAT64, DYNAMIC


def autocast(cases: Sequence[Case], changed: bool) -> Iterator[Case]:
    """The calls whose dtypes or validity autocast changes, or those that it must leave alone."""
    for case in cases:
        dtypes = {spec.dtype for spec in case.tensors if spec.dtype.inexact}
        if dtypes and dtypes <= set(dt.FLOATS):
            for mode in (AUTOCAST_BFLOAT16, AUTOCAST_FLOAT16):
                results = results_of(cast := replace(case, mode=mode))
                if results and (results != results_of(case)) == changed:
                    yield cast


def _differentiating(case: Case, most: int) -> Case:
    turns = count()

    def flagged(spec: TensorSpec) -> TensorSpec:
        return replace(spec, requires_grad=spec.dtype.inexact and next(turns) < most)

    return replace(case, mode=BACKWARD).with_tensors(flagged)


def backward(cases: Iterable[Case]) -> Iterator[Case]:
    """With the gradient of every inexact operand, or of the first where torch defines no more."""
    for case in cases:
        if not case.anchor and any(spec.dtype.inexact for spec in case.tensors):
            tries = (_differentiating(case, most) for most in (len(case.tensors), 1))
            if found := next(filter(results_of, tries), None):
                yield found


def dynamic(cases: Sequence[Case]) -> Iterator[Case]:
    derived = (replace(case, mode=DYNAMIC) for case in cases if not case.anchor)
    return (case for case in derived if dynamic_dims(case) and results_of(case))


def default_float64(cases: Sequence[Case]) -> Iterator[Case]:
    """The calls that the default dtype has a say in."""
    pairs = ((case, replace(case, mode=DEFAULT_FLOAT64)) for case in cases)
    return (wide for case, wide in pairs if wide.computation is not case.computation and results_of(wide))
