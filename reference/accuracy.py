"""The value rule: which elements of a result are wrong, with no tolerance that belongs to one op.

docs/verdicts.md explains it. Arrays are flat, and int64, float64 or complex128, whatever the result's dtype.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import Any, Protocol

import numpy as np

from dtconform.reference import dtypes as dt
from dtconform.reference.dtypes import Category, DType

Array = np.ndarray[Any, Any]

PERTURBATION = 16
"""Probes move each input by this many unit roundoffs, plus one for each term of a reduction."""
SPREAD_FACTOR = 16
"""A result may be this many times as far from wide as the farthest probe."""
PROBES = 8


class Accuracy(Enum):
    """What an op declares about its values."""

    EXACT = "exact"
    """Moves, compares or rounds values."""
    SELECTION = "selection with ties"
    """Exact, but free to pick among equal values: either zero, any tied index."""
    SMOOTH = "smooth"
    ACCUMULATING = "accumulating"
    """Smooth, over many terms taken in any order."""
    SUMMING = "accumulating sums"
    """Accumulating, and exact on small integers."""
    SQUARING = "accumulating squares"
    """Accumulating, with terms that can leave the range although the result does not."""
    MULTIPLYING = "accumulating products"
    """Accumulating, with partial results that can underflow."""
    RANDOM = "random or uninitialised"
    """Judged on metadata alone."""

    @property
    def exact(self) -> bool:
        return self in (Accuracy.EXACT, Accuracy.SELECTION)

    @property
    def accumulates(self) -> bool:
        return not self.exact and self not in (Accuracy.SMOOTH, Accuracy.RANDOM)


class Evidence(Protocol):
    """What is known about one result. Methods are costly, and called only while elements are in doubt."""

    @property
    def accuracy(self) -> Accuracy: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def eager(self) -> Array | None:
        """None where eager has no kernel, or is itself on trial."""

    def wides(self) -> Iterator[Array]:
        """The result in float64, once for each legal way of reading the call. The first is the main one."""

    def other_answers(self) -> Iterable[Array]:
        """Results that are as right as eager's, such as eager's own on single elements."""

    def deviations(self) -> Iterable[Array]:
        """Each probe less wide."""

    def undefined(self) -> Array | bool:
        """Where no result is wrong."""

    def out_of_range(self) -> Array | bool:
        """Where some order of evaluation leaves the range of the compute type."""

    def cancellation(self) -> Array | float:
        """How far wide itself may be off where it cancels; zero elsewhere."""


@dataclass(frozen=True)
class Assessment:
    wrong: Array
    wrong_zero_sign: Array
    inconclusive: Array
    """Elements that are neither right nor wrong, undefined ones included."""
    allowed: Array | float
    """How far each wrong element could have been from wide."""
    ulps: float
    """The largest finite distance of a compared element from the nearest of eager and wide."""

    @property
    def faulty(self) -> bool:
        return bool(self.wrong.any() or self.wrong_zero_sign.any())

    def unless_right_by(self, other: Assessment) -> Assessment:
        """Only what is wrong by both is wrong."""
        inconclusive = self.inconclusive | (self.wrong & other.inconclusive)
        signs = self.wrong_zero_sign & other.wrong_zero_sign
        return Assessment(self.wrong & other.wrong, signs, inconclusive, self.allowed, min(self.ulps, other.ulps))


def compute_type(dtype: DType) -> DType:
    """What kernels calculate in when their operands have this inexact dtype."""
    part = dt.FLOAT64 if dtype.real is dt.FLOAT64 else dt.FLOAT32
    return part.complex if dtype.category is Category.COMPLEX else part


def allowed_ulps(dtype: DType) -> int:
    return 2 if dtype.real.bits <= 16 else 32


def probe_step(dtype: DType, terms: int) -> float:
    """The relative size of a probe's perturbation."""
    return (PERTURBATION + terms) * compute_type(dtype).unit_roundoff


@np.errstate(all="ignore")
def perturb(values: Array, step: float, probe: int, rng: np.random.Generator) -> Array:
    """Flat values as one probe sees them: the first all larger, the second all smaller, the rest at random."""
    parts = np.ascontiguousarray(values).view(np.float64)
    direction = 1 - 2 * probe if probe < 2 else rng.uniform(-1, 1, parts.shape)
    return (parts * (1 + direction * step)).view(values.dtype)


def at_least_one(values: Array) -> Array:
    """Magnitudes on which an accumulating op overflows if any order of its terms can."""
    return np.where(np.isfinite(values), np.maximum(np.abs(values), 1), 1).astype(values.dtype)


def at_most_one(values: Array) -> Array:
    """Magnitudes on which a product underflows if any order of its factors can."""
    return np.where(np.isfinite(values) & (values != 0), np.minimum(np.abs(values), 1), 1).astype(values.dtype)


@np.errstate(all="ignore")
def squares_out_of_range(largest: float, terms: int, wide: Array, dtype: DType) -> Array:
    """Where a sum of squares in the compute type overflows, or loses its digits to underflow."""
    computing = compute_type(dtype)
    overflows = 2 * largest > math.sqrt(computing.max / max(terms, 1))
    return overflows | (np.abs(wide) ** 2 < computing.smallest_normal)


def _along(source: Array, dim: int | None) -> tuple[Array, int, list[int]]:
    """What indices point into, along which dimension, and the shape that lines them up with it."""
    if dim is None or not source.ndim:
        source, dim = source.reshape(-1), 0
    shape = list(source.shape)
    shape[dim] = -1
    return source, dim, shape


def untie(indices: Array, source: Array, dim: int | None) -> Array:
    """Flat indices into `source`, with each that selects a repeated value moved on by one."""
    source, dim, shape = _along(source, dim)
    order = np.argsort(source, axis=dim)
    ordered = np.take_along_axis(source, order, dim)
    repeats = equal(ordered, np.roll(ordered, 1, dim)) | equal(ordered, np.roll(ordered, -1, dim))
    tied = np.take_along_axis(repeats, np.argsort(order, axis=dim), dim)
    moved = np.take_along_axis(tied, indices.reshape(shape), dim).reshape(-1)
    return (indices + moved) % source.shape[dim]


def settle_ties(actual: Array, expected: Array, source: Array, dim: int | None) -> Array:
    """Flat indices into `source`, with each that selects the expected value replaced by the expected one."""
    if not actual.size:
        return actual
    source, dim, shape = _along(source, dim)
    given = actual.reshape(shape)
    distinct = (np.diff(np.sort(given, axis=dim), axis=dim) != 0).all(axis=dim, keepdims=True)
    legal = (given >= 0) & (given < source.shape[dim]) & distinct
    selected = np.take_along_axis(source, given * legal, dim)
    same = legal & equal(selected, np.take_along_axis(source, expected.reshape(shape), dim))
    return np.where(same.reshape(-1), expected, actual)


def ulp(values: Array, dtype: DType) -> Array:
    """The spacing of `dtype` at each magnitude."""
    magnitude = np.minimum(np.maximum(np.abs(values), dtype.smallest_normal), dtype.max)
    return np.ldexp(1.0, np.frexp(magnitude)[1] - dtype.precision)


@np.errstate(all="ignore")
def round_to(values: Array, dtype: DType) -> Array:
    """Round once, to nearest even. Integers are returned as they are."""
    if not dtype.inexact or dtype.real is dt.FLOAT64:
        return values
    if values.dtype.kind == "c":
        parts = np.ascontiguousarray(values).view(np.float64)
        return round_to(parts, dtype).view(np.complex128).reshape(values.shape)
    if dtype.real in (dt.FLOAT16, dt.FLOAT32) and values.dtype.kind == "f":
        return values.astype(dtype.real.numpy).astype(np.float64)
    spacing = ulp(values, dtype)
    rounded = np.rint(values / spacing) * spacing
    if dtype.name.endswith("fnuz"):
        rounded = rounded + 0.0  # these have one zero
    return np.where(np.abs(rounded) > dtype.max, rounded * np.inf, rounded)


def equal(a: Array, b: Array) -> Array:
    """Elementwise equality in which any NaN matches any NaN."""
    if a.dtype.kind == "c" and b.dtype.kind == "c":
        return equal(a.real, b.real) & equal(a.imag, b.imag)
    return (a == b) | ((a != a) & (b != b))


def _distance(actual: Array, target: Array, dtype: DType) -> Array:
    """|actual - target|, with an overflow counted as one step past the largest number."""
    if actual.dtype.kind == "c":
        return np.abs(actual - target)
    last_step = dtype.max * 2.0**-dtype.precision
    return np.abs(np.clip(actual, -dtype.max, dtype.max) - target + np.sign(actual) * np.isinf(actual) * last_step)


@np.errstate(all="ignore")
def assess(actual: Array, evidence: Evidence) -> Assessment:
    """Sort the elements of a result into right, wrong and inconclusive."""
    eager, dtype = evidence.eager, evidence.dtype
    nothing = np.zeros(actual.shape, bool)
    doubted = ~nothing if eager is None else ~equal(actual, eager)
    if not doubted.any():
        return Assessment(nothing, _wrong_zero_sign(actual, evidence), nothing, 0.0, 0.0)

    # Eager on trial gets the bound for exact float ops too: their float64 result may round differently.
    bounded = not (evidence.accuracy.exact and (eager is not None or not dtype.inexact))
    errors = np.full(actual.shape, np.inf) if eager is None else _ulps_from(actual, eager, dtype)
    for wide in evidence.wides():
        doubted = doubted & ~equal(actual, round_to(wide, dtype))
        errors = np.fmin(errors, error := _ulps_from(actual, wide, dtype))
        if bounded and dtype.inexact:
            doubted = doubted & ~(error <= allowed_ulps(dtype))
        if not doubted.any():
            break
    inconclusive, allowed = nothing, np.zeros(actual.shape)
    if bounded and doubted.any():
        doubted, inconclusive, allowed = _outside_bound(actual, doubted, evidence)
    if doubted.any():
        for answer in evidence.other_answers():
            doubted = doubted & ~equal(actual, answer)
        inconclusive = inconclusive | (doubted & evidence.undefined())
        doubted = doubted & ~inconclusive

    ulps = float(errors.max(initial=0.0, where=np.isfinite(errors) & ~inconclusive))
    return Assessment(doubted, _wrong_zero_sign(actual, evidence), inconclusive, allowed, ulps)


def _ulps_from(actual: Array, target: Array, dtype: DType) -> Array:
    return np.abs(actual - target) / ulp(target, dtype) if dtype.inexact else np.zeros(actual.shape)


def _outside_bound(actual: Array, doubted: Array, evidence: Evidence) -> tuple[Array, Array, Array]:
    """Of the doubted elements, those that are wrong and those that are inconclusive; and the bound."""
    eager, dtype, wides = evidence.eager, evidence.dtype, list(evidence.wides())
    wide = wides[0]
    slack = np.zeros(actual.shape)
    if dtype.inexact:
        slack = allowed_ulps(dtype) * ulp(wide, dtype)
        distance = np.fmin.reduce([_distance(actual, target, dtype) for target in wides])
        doubted = doubted & ~(distance <= slack)
        if eager is not None:
            near_eager = _distance(actual, eager, dtype) <= allowed_ulps(dtype) * ulp(eager, dtype)
            better = np.isfinite(wide) & (np.abs(actual - wide) <= np.abs(eager - wide))
            doubted = doubted & ~(np.isfinite(eager) & (near_eager | better))
        if not doubted.any():
            return doubted, doubted, slack
    else:
        distance = np.abs(actual - wide)

    spread, probe_overflows = np.zeros(actual.shape), np.zeros(actual.shape, bool)
    # The bound only widens with each probe, so the rest need not run once it admits everything.
    for deviation in chain([spread], evidence.deviations()):
        size = np.abs(deviation)
        spread = np.where(np.isfinite(size), np.maximum(spread, size), spread)
        probe_overflows |= np.isinf(size)
        margin = SPREAD_FACTOR * spread if dtype.inexact else spread
        within = distance <= slack + margin
        ill_conditioned = margin > np.abs(wide)
        doubted = doubted & ~(within & ~ill_conditioned)
        if not doubted.any():
            return doubted, doubted, slack

    eager_is_off = True if eager is None else ~(np.abs(eager - wide) < np.abs(wide) / 2)
    inconclusive = (
        within
        | (~np.isfinite(actual) & ill_conditioned & eager_is_off)
        | (probe_overflows & np.isfinite(wide))
        | (distance <= evidence.cancellation())
        | evidence.out_of_range()
    )
    if eager is not None and evidence.accuracy.accumulates:
        inconclusive = inconclusive | _as_poor_as_eager(distance, np.abs(eager - wide), slack + margin)
    if dtype.category is Category.COMPLEX:
        # Libraries disagree on which parts of a complex infinity are NaN.
        inconclusive = inconclusive | (~np.isfinite(round_to(wide, dtype)) & ~np.isfinite(actual))
        # And on singular points, such as zero to the power of zero.
        inconclusive = inconclusive | (np.isnan(wide.real) & np.isnan(wide.imag))
    return doubted & ~inconclusive, doubted & inconclusive, slack + margin


def _as_poor_as_eager(distance: Array, eager_distance: Array, bound: Array) -> Array:
    """Where eager's own kernel misses the bound, the same kernel misses it elsewhere in another order of terms."""
    misses = np.isfinite(eager_distance) & (eager_distance > bound)
    worst, worst_ratio = (np.max(error, initial=0, where=misses) for error in (eager_distance, eager_distance / bound))
    return (distance <= 2 * worst) & (distance <= 2 * worst_ratio * bound)


def _wrong_zero_sign(actual: Array, evidence: Evidence) -> Array:
    """Zeros whose sign differs from that of every right answer. Ties and sums leave the sign free."""
    signed = evidence.dtype.category is Category.FLOAT and evidence.accuracy in (Accuracy.EXACT, Accuracy.SMOOTH)
    if not signed:
        return np.zeros(actual.shape, bool)

    def opposite(answer: Array) -> Array:
        return (answer == 0) & (np.signbit(answer) != np.signbit(actual))

    wrong = actual == 0
    if evidence.eager is not None:
        wrong = wrong & opposite(evidence.eager)
    if wrong.any():
        for wide in evidence.wides():
            wrong = wrong & opposite(wide)
            if not wrong.any():
                break
    if wrong.any():
        for answer in evidence.other_answers():
            wrong = wrong & opposite(answer)
        wrong = wrong & ~np.asarray(evidence.undefined())
    return wrong
