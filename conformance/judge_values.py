"""Applying the value rule to a draw's results, and naming what is wrong with them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtconform.conformance.backend import Backend, Promises
from dtconform.conformance.evidence import ResultEvidence
from dtconform.conformance.expected import Expected
from dtconform.conformance.memory import replicate
from dtconform.conformance.verdict import FLUSHED, NARROW_STEPS, ZERO_SIGN, Verdict
from dtconform.opdb.tensors import our_dtype, to_array
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Array, Assessment, assess, equal, round_to, settle_ties
from dtconform.reference.dtypes import Category, DType


@dataclass
class Compared:
    """One result of one draw, after the value rule."""

    expected: Expected
    index: int
    actual: Array
    wrong: Array | None = None
    inconclusive: int = 0
    ulps: float = 0.0


def judge_values(expected: Expected, results: Sequence[Tensor], backend: Backend) -> tuple[Verdict, list[Compared]]:
    verdicts, compared = [Verdict("pass")], []
    trust_eager = expected.from_eager and not backend.is_reference
    for index, result in enumerate(results):
        actual, eager = to_array(result), expected.evidence.eager[index]
        compared.append(Compared(expected, index, actual))
        if trust_eager and actual.tobytes() == eager.tobytes():
            continue
        if selection := expected.evidence.selection(index):
            actual = settle_ties(actual, eager if trust_eager else expected.evidence.wide[index], *selection)
        evidence = ResultEvidence(expected.evidence, index, trust_eager)
        assessment = assess(actual, evidence)
        if trust_eager and assessment.faulty and (steps := expected.evidence.step_by_step()):
            assessment = assessment.unless_right_by(assess(actual, ResultEvidence(steps, index)))
        if selection and assessment.inconclusive.any():
            # Ties make indices undefined, but these select another value.
            assessment = replace(assessment, wrong=assessment.wrong | assessment.inconclusive)
        compared[-1] = Compared(expected, index, actual, None, int(assessment.inconclusive.sum()), assessment.ulps)
        if assessment.faulty:
            symptom, wrong, declared = _symptom(actual, assessment, evidence, backend.promises)
            verdicts.append(_report(compared[-1], assessment, symptom, wrong, declared, trust_eager))
            compared[-1].wrong = None if declared else wrong
            compared[-1].ulps *= not declared
    return min(verdicts, key=lambda verdict: verdict.rank), compared


def _symptom(
    actual: Array, assessment: Assessment, evidence: ResultEvidence, promises: Promises
) -> tuple[str, Array, bool]:
    """The worst symptom, the elements that show it, and whether the back end declares it."""
    mild: list[tuple[str, Array, bool]] = []
    wrong = assessment.wrong
    if wrong.any():
        flushed = wrong & _explained_by_flushing(actual, evidence, lenient=not promises.subnormals)
        narrow = wrong & ~flushed & _explained_by_narrow_steps(actual, evidence)
        wrong = wrong & ~flushed & ~narrow
        mild += [(NARROW_STEPS, narrow, not promises.wide_steps), (FLUSHED, flushed, not promises.subnormals)]
    if wrong.any():
        special = ~np.isfinite(actual) | ~np.isfinite(next(evidence.wides()))
        if (wrong & ~special).any():
            return "wrong value", wrong & ~special, False
        return "wrong NaN or infinity", wrong, False
    signs = assessment.wrong_zero_sign
    if signs.any() and not promises.subnormals:
        signs, flushed = (signs & ~(tiny := _explained_by_flushing(actual, evidence, lenient=True)), signs & tiny)
        mild.append((FLUSHED, flushed, True))
    mild.append((ZERO_SIGN, signs, not promises.signed_zeros))
    return min((entry for entry in mild if entry[1].any()), key=lambda entry: entry[2])


def _subnormal(values: Array, dtype: DType) -> Array:
    if not dtype.inexact:
        return np.zeros(values.shape, bool)
    parts = np.abs([values.real, values.imag])
    return np.logical_or(*((parts > 0) & (parts < dtype.smallest_normal)))


def _flush(tensor: Tensor) -> Tensor:
    dtype = our_dtype(tensor.dtype)
    if not dtype.inexact or dtype.bits == 8:
        return tensor
    (replica,) = replicate([tensor], gradients=False)
    parts = torch.empty(0, dtype=tensor.dtype.to_real()).set_(replica.untyped_storage())
    parts[parts.abs() < dtype.smallest_normal] *= 0
    return replica.requires_grad_(tensor.requires_grad)


@np.errstate(all="ignore")
def _explained_by_flushing(actual: Array, evidence: ResultEvidence, lenient: bool) -> Array:
    """`lenient` is for a back end that says it flushes, which it may do to some operands and steps only."""
    draw, dtype = evidence.draw, evidence.dtype
    wide = next(evidence.wides())
    explained = np.zeros(actual.shape, bool)
    if dtype.inexact:
        close = np.abs(actual - wide) < (2 if lenient else 1) * dtype.smallest_normal
        explained = close & (lenient | (actual.real == 0) | (dtype.category is Category.COMPLEX))
    dtypes = [our_dtype(tensor.dtype) for tensor in draw.tensors]
    operands = draw.per_element(evidence.index)
    arrays = operands or [to_array(tensor) for tensor in draw.tensors]
    tiny = [_subnormal(array, own) for array, own in zip(arrays, dtypes, strict=True)]
    if lenient:
        # Operands are flushed after promotion too.
        tiny += [_subnormal(array, other) for array in arrays for other in (*dtypes, dtype) if other is not dt.FLOAT16]
    if not any(mask.any() for mask in tiny):
        return explained
    if lenient:
        return explained | (np.any(tiny, axis=0) if operands else True)
    try:
        flushed = ResultEvidence(draw.on([_flush(tensor) for tensor in draw.tensors]), evidence.index, False)
        assessment = assess(actual, flushed)
    except (RuntimeError, ValueError):  # flushing may change the size of a result, as it does for `unique`
        return explained
    return explained | ~(assessment.wrong | assessment.inconclusive)


def _explained_by_narrow_steps(actual: Array, evidence: ResultEvidence) -> Array:
    if evidence.dtype not in (dt.FLOAT16, dt.BFLOAT16) or evidence.accuracy.exact:
        return np.zeros(actual.shape, bool)
    assessment = assess(actual, replace(evidence, step=evidence.dtype.unit_roundoff))
    return ~(assessment.wrong | assessment.inconclusive)


def literal(value: Any, dtype: DType) -> Any:
    """An element of an array as a Python value of its dtype's kind, with no more digits than it needs."""
    if dtype is dt.BOOL:
        return bool(value)
    if dtype.category is Category.COMPLEX:
        return complex(literal(value.real, dtype.real), literal(value.imag, dtype.real))
    if not dtype.inexact:
        return int(value) % 2**64 if dtype is dt.UINT64 else int(value)
    if dtype is dt.FLOAT64 or not math.isfinite(value) or (float(value).is_integer() and abs(value) < 1e16):
        return float(value)
    shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next((short for short in shortened if round_to(np.array(short), dtype) == value), float(value))


def _report(
    compared: Compared, assessment: Assessment, symptom: str, wrong: Array, declared: bool, trust_eager: bool
) -> Verdict:
    expected, index, element = compared.expected, compared.index, int(np.argmax(wrong))
    evidence, shape = expected.evidence, expected.results[index].shape
    dtype, wide = evidence.dtypes[index], evidence.wide[index][element : element + 1]
    answers = [evidence.eager[index][element]] * trust_eager + [round_to(wide, dtype)[0]]
    want, got = literal(answers[0], dtype), literal(compared.actual[element], dtype)

    position = ", ".join(map(str, np.unravel_index(element, shape)))
    message = f"{wrong.sum()} of {wrong.size} elements of result {index} differ on the '{expected.draw.recipe}' draw"
    message += f"; at [{position}] it is {got!r}, not {want!r}"
    if operands := evidence.per_element(index):
        given = [repr(literal(a[element], our_dtype(t.dtype))) for a, t in zip(operands, evidence.tensors, strict=True)]
        message += f", from {' and '.join(given)}"
    if not equal(np.array(answers[0]), np.array(answers[-1])):
        message += f" (float64 gives {literal(answers[-1], dtype)!r})"
    if declared:
        return Verdict("by-design", expected=repr(want), actual=repr(got), message=f"{symptom}, as declared: {message}")
    witness = {
        "output": index,
        "element": element,
        "answers": list(
            dict.fromkeys(repr(answer.item() if dtype.inexact else literal(answer, dtype)) for answer in answers)
        ),
        "allowed": float(np.nan_to_num(np.broadcast_to(assessment.allowed, wrong.shape)[element])),
    }
    return Verdict("mismatch", "value", symptom, repr(want), repr(got), message, witness=witness)
