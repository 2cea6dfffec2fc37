"""Why a case fails, where that can be shown: hypotheses that reproduce what the back end returned."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtconform.conformance.expected import Expected
from dtconform.conformance.judge import name_of, summarise
from dtconform.conformance.judge_values import Compared
from dtconform.conformance.narrow_accumulator import NarrowAccumulator
from dtconform.conformance.subjects import Subject
from dtconform.conformance.torch_private import call_on_fakes
from dtconform.conformance.verdict import FLUSHED, ZERO_SIGN, Verdict
from dtconform.opdb.case import Case
from dtconform.opdb.tensors import our_dtype, to_array, torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy, Array, allowed_ulps, equal, round_to, ulp
from dtconform.reference.casts import convert
from dtconform.reference.dtypes import Category, DType

Hypothesis = Callable[[Expected, int], Array]
"""What one result of a draw would be if the hypothesis held."""

FROM_META = "inherited from torch's meta function"
_MOSTLY, _LARGELY = 0.9, 0.75


def explain(subject: Subject, verdict: Verdict, expected: Expected, compared: Sequence[Compared]) -> tuple[str, ...]:
    if verdict.kind == "value" and verdict.symptom not in (ZERO_SIGN, FLUSHED):
        return _explain_values(subject, compared, verdict.witness["output"])
    if verdict.kind in ("dtype", "shape", "layout", "accepts-invalid"):
        return _explain_metadata(subject, expected, verdict)
    return ()


def _explain_metadata(subject: Subject, expected: Expected, verdict: Verdict) -> tuple[str, ...]:
    causes = []
    with suppress(Exception):
        traced, _ = call_on_fakes(subject.function(), expected.draw.tensors)
        result = traced[verdict.witness.get("output", 0)]
        seen = {"dtype": name_of(result.dtype), "shape": tuple(result.shape), "layout": result.stride()}
        # An invalid call that is compiled at all has passed meta, so that says nothing unless it is invalid by type.
        by_type = verdict.kind == "accepts-invalid" and subject.case and not subject.case.declared_valid
        if verdict.actual == (summarise(traced) if by_type else str(seen.get(verdict.kind))):
            causes.append(FROM_META)
    return tuple(causes)


def _explain_values(subject: Subject, compared: Sequence[Compared], index: int) -> tuple[str, ...]:
    """The hypotheses that fit one result on all its draws, the best first."""
    draws = sorted((c for c in compared if c.index == index), key=lambda c: c.wrong is None)
    values = np.concatenate([c.actual[c.wrong] for c in draws if c.wrong is not None])
    if (
        len(draws) == 1
        and draws[0].expected.evidence.dtypes[index].inexact
        and not (np.isfinite(values) & (values != 0)).any()
    ):
        return ()  # nearly anything gives a zero or an infinity
    scored = [(_fit(hypothesis, draws), name) for name, hypothesis in _hypotheses(subject, draws[0])]
    return tuple(dict.fromkeys(f"matches {name}" for fit, name in sorted(scored, key=lambda s: -s[0]) if fit))


@np.errstate(all="ignore")
def _fit(hypothesis: Hypothesis, draws: Sequence[Compared]) -> int:
    """How many more elements it gives than eager does; zero unless it gives most wrong ones and is never far off."""
    gain = 0
    for compared in draws:
        evidence, actual = compared.expected.evidence, compared.actual
        dtype = evidence.dtypes[compared.index]
        try:
            supposed = convert(hypothesis(compared.expected, compared.index), dtype)
        except Exception:
            if compared.wrong is None:
                continue
            return 0
        if supposed.shape != actual.shape:
            return 0
        same = near = equal(actual, supposed)
        if dtype.inexact and not evidence.accuracy(compared.index).exact:
            steps = np.abs(actual - supposed) / ulp(supposed, _grain(dtype, actual, supposed))
            same, near = same | (steps <= 1), same | (steps <= allowed_ulps(dtype))
        if compared.wrong is not None and same[compared.wrong].mean() < _MOSTLY:
            return 0
        if near.size and near.mean() < _LARGELY:
            return 0
        gain += int(equal(actual, supposed).sum()) - int(equal(actual, evidence.eager[compared.index]).sum())
    return max(gain, 0)


def _grain(dtype: DType, *arrays: Array) -> DType:
    """float32 for float64 results that hold no more than it does, since their noise is then float32's."""
    single = dtype.real is dt.FLOAT64 and all(equal(array, round_to(array, dt.FLOAT32)).all() for array in arrays)
    return dt.FLOAT32 if single else dtype


def _calling(fn: Callable[..., Sequence[Tensor]], change: Callable[[Tensor], Tensor] = torch.clone) -> Hypothesis:
    return lambda expected, index: to_array(fn(*(change(t.detach()) for t in expected.draw.tensors))[index])


def _calling_instead(case: Case) -> Hypothesis:
    """The changed call may not exist, as without a required argument, and then the hypothesis does not fit."""
    return _calling(lambda *tensors: case.function()(*tensors))


def _hypotheses(subject: Subject, first: Compared) -> Iterator[tuple[str, Hypothesis]]:
    fn, case, tensors = subject.function(), subject.case, first.expected.draw.tensors
    dtype = first.expected.evidence.dtypes[first.index]
    if not all(tensor.is_contiguous() for tensor in tensors):
        yield "reading operands as if they were contiguous", _calling(fn, _as_if_contiguous)
    if any(tensor.storage_offset() for tensor in tensors):
        yield "ignoring storage offsets", _calling(fn, lambda t: t.as_strided(t.shape, t.stride(), 0))
    if case:
        yield from _about_arguments(case)
    for other in _other_types(case, tensors):
        yield f"computing in {other}", partial(_computed_in, subject, other)
    if first.expected.evidence.accuracy(first.index).accumulates or not dtype.inexact:
        for narrow in (dt.FLOAT16, dt.BFLOAT16, dt.FLOAT32):
            yield f"a {narrow} accumulator", partial(_accumulated_in, fn, narrow)
    if dtype.category is Category.FLOAT:
        yield "rounding toward zero", _toward_zero
        yield ("saturating at the largest number", lambda e, i: np.clip(e.evidence.eager[i], dtype.min, dtype.max))
    elif dtype.category is Category.INTEGER:
        exact = partial(_computed_in, subject, dt.FLOAT64)
        yield "saturating on overflow", lambda e, i: np.clip(exact(e, i), dtype.min, dtype.max)
        yield "rounding to nearest", lambda e, i: np.rint(exact(e, i))
        yield "rounding down", lambda e, i: np.floor(exact(e, i))
    selects = first.expected.evidence.accuracy(first.index) is Accuracy.SELECTION
    for value in (-np.inf, np.inf) if selects else (0.0,):
        replacing = partial(torch.nan_to_num, nan=value, posinf=np.inf, neginf=-np.inf)
        yield "ignoring NaNs" if selects else "taking NaN as zero", _calling(fn, replacing)


def _about_arguments(case: Case) -> Iterator[tuple[str, Hypothesis]]:
    for name in case.op.inputs.arguments:
        if name in case.arguments:
            others = {key: value for key, value in case.arguments.items() if key != name}
            yield f"ignoring {name}=", _calling_instead(replace(case, arguments=others))
            for option in case.op.inputs.arguments[name]:
                if isinstance(option, str) and option != case.arguments[name]:
                    yield f"{name}={option!r}", _calling_instead(replace(case, arguments=others | {name: option}))
    if case.computation.inexact:
        for dtype in dict.fromkeys([dt.FLOAT32, case.computation.real]):

            def rounded(value: Any) -> Any:
                is_number = isinstance(value, int | float) and not isinstance(value, bool)
                return float(round_to(np.array(float(value)), dtype)) if is_number else value  # noqa: B023

            scales = {name: rounded(v) for name, v in case.arguments.items() if isinstance(v, float)}
            changed = replace(case, operands=tuple(map(rounded, case.operands)), arguments={**case.arguments, **scales})
            words = "float32" if dtype is dt.FLOAT32 else "the result's dtype"
            yield f"rounding Python scalars to {words}", _calling_instead(changed)


def _other_types(case: Case | None, tensors: Sequence[Tensor]) -> list[DType]:
    if any(tensor.is_complex() for tensor in tensors) or (case and case.computation.category is Category.COMPLEX):
        return [dt.COMPLEX128, dt.COMPLEX64]
    return [*reversed(dt.FLOATS), *reversed(dt.INTEGERS)]


def _computed_in(subject: Subject, dtype: DType, expected: Expected, index: int) -> Array:
    case, fn, kept = subject.case, subject.function(), list[int]()
    if case:
        places = case.bind(range(len(case.tensors)))
        kept = [places[place] for place in case.typed.selectors]
        if "dtype" in case.arguments:
            fn = replace(case, arguments={**case.arguments, "dtype": dtype}).function()
    tensors = expected.draw.tensors
    if not dtype.inexact and not all(np.isfinite(to_array(tensor)).all() for tensor in tensors):
        raise ValueError("the cast is undefined")
    cast = [t if place in kept else t.detach().to(torch_dtype(dtype), copy=True) for place, t in enumerate(tensors)]
    if dtype in (dt.INT32, dt.INT64) and (case is None or case.op.domain) and (cast[0] == dtype.min).any():
        raise ValueError("dividing this by -1 would kill the process")
    result = fn(*cast)[index]
    widened = our_dtype(result.dtype).category is dtype.category is Category.INTEGER
    return convert(to_array(result), dtype) if widened else to_array(result)


def _accumulated_in(fn: Callable[..., Sequence[Tensor]], dtype: DType, expected: Expected, index: int) -> Array:
    with NarrowAccumulator(dtype) as mode:
        result = fn(*(tensor.detach().clone() for tensor in expected.draw.tensors))[index]
    if not mode.used:
        raise LookupError("nothing is summed")
    return to_array(result)


def _as_if_contiguous(tensor: Tensor) -> Tensor:
    return tensor.as_strided((tensor.numel(),), (1,)).reshape(tensor.shape)


def _toward_zero(expected: Expected, index: int) -> Array:
    evidence = expected.evidence
    operands = evidence.per_element(index)
    # The wide result of a cast is already rounded.
    exact = operands[0].real if operands and evidence.accuracy(index).exact else evidence.wide[index]
    spacing, largest = ulp(exact, evidence.dtypes[index]), evidence.dtypes[index].max
    return np.where(np.isfinite(exact), np.clip(np.trunc(exact / spacing) * spacing, -largest, largest), exact)
