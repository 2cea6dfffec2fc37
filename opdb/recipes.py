"""Value recipes: the classes of data on which real faults show. Every case meets every one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Array, round_to, ulp
from dtconform.reference.dtypes import DType


@dataclass(slots=True)
class Request:
    """One operand's part of a draw. Complex operands ask twice, as floats."""

    rng: np.random.Generator
    dtype: DType
    size: int
    place: int
    """Its position among the tensors."""
    computed: DType
    scalar: float | None
    """A Python scalar that it will meet."""
    shared: dict[str, Array]
    """What the operands of this draw have in common."""

    def integers(self, low: int, high: int) -> Array:
        """From `low` to `high` inclusive. Much cheaper than Generator.integers on short arrays."""
        return (self.rng.random(self.size) * (high - low + 1)).astype(np.int64) + low

    def uniform(self, low: float, high: float) -> Array:
        return self.rng.random(self.size) * (high - low) + low

    def sample(self, pool: Array) -> Array:
        return pool[self.integers(0, len(pool) - 1)]

    def signs(self) -> Array:
        return self.integers(0, 1) * 2 - 1

    def somewhere(self) -> int:
        """Any position, with the last one, which a vector's tail holds, favoured."""
        return min(int(self.rng.random() * self.size * 1.3), self.size - 1)

    def common(self, make: Callable[[], Array]) -> Array:
        """The same values for each operand."""
        if "common" not in self.shared:
            self.shared["common"] = make()
        values = self.shared["common"]
        return values if len(values) == self.size else np.resize(values, self.size)


def _by_kind(floats: Callable[[Request], Array], integers: Callable[[Request], Array]) -> Callable[[Request], Array]:
    return lambda r: floats(r) if r.dtype.inexact else integers(r)


def _bits(r: Request) -> Array:
    return r.integers(0, 1)


def _plain(r: Request) -> Array:
    return r.integers(1, 3)


def _small_integers(r: Request) -> Array:
    return r.integers(-4 * r.dtype.signed, min(4, int(r.dtype.max)))


_normal = _by_kind(
    lambda r: r.rng.standard_normal(r.size) * 3,
    lambda r: r.integers(-100 * r.dtype.signed, min(100, int(r.dtype.max))),
)
_positive = _by_kind(lambda r: r.uniform(0.25, 12), lambda r: r.integers(5, 120))


def _negative(r: Request) -> Array:
    """For unsigned types, the values that would be negative if they were signed."""
    if r.dtype.signed:
        return -_positive(r)
    return r.integers(129, 255) * (r.dtype is not dt.BOOL)


def _powers_of_two(r: Request, low: int, high: int) -> Array:
    return np.ldexp(r.uniform(1, 1.99) * r.signs(), r.integers(low, high))


def _any_integer(r: Request) -> Array:
    """Uniform in the number of bits, not in value."""
    if r.dtype is dt.BOOL:
        return _bits(r)
    full = r.rng.integers(int(r.dtype.min), int(r.dtype.max), r.size, endpoint=True)
    return full >> r.integers(0, r.dtype.bits * 3 // 4)


def _any_float(r: Request) -> Array:
    return _powers_of_two(r, r.dtype.min_exponent, -r.dtype.min_exponent)


@cache
def _specials(dtype: DType) -> Array:
    if not dtype.inexact:
        return np.clip(np.array([0, 1, -1, 2, dtype.min, dtype.min + 1, dtype.max - 1, dtype.max]), dtype.min, None)
    magnitudes = [0.0, 1.0, np.inf, np.nan, 0.5, dtype.max, dtype.smallest_normal]
    return np.array(magnitudes + [-value for value in magnitudes])


@cache
def _limits(dtype: DType) -> Array:
    """The ends of every type's range and their neighbours, as far as `dtype` holds them."""
    ends = [int(end) + step for other in dt.INTEGERS for end in (other.min, other.max) for step in (-1, 0, 1)]
    if not dtype.inexact:
        ends += [65504, 65519, 65520, -65520]
        own = [int(dtype.min), int(dtype.max)] * 3
        return np.array(own + [end for end in ends if dtype.min <= end <= dtype.max])
    halfway = [other.max * (1 + other.unit_roundoff * k) for other in dt.FLOATS[:3] for k in (0, 0.25, 0.5, 0.75)]
    inside = [end + fraction for end in (127, 255, 32767) for fraction in (0.5, 0.99)]
    limits = [*map(float, ends), *halfway, *inside, dtype.max, -0.99, -128.5]
    return np.array([value for value in limits + [-v for v in halfway] if abs(value) <= dtype.max])


def _limits_at(place: int) -> Callable[[Request], Array]:
    small = np.array([1, -1, 2, -2, 3, -7])
    return lambda r: r.sample(_limits(r.dtype) if r.place % 2 == place else small if r.dtype.signed else abs(small))


def _one(special: float) -> Callable[[Request], Array]:
    """A single special value in ordinary data; for integers, zero or a limit."""

    def fill(r: Request) -> Array:
        values = _positive(r) if special == 0 or r.dtype is dt.BOOL else _normal(r)
        limit = 0 if special == 0 or np.isnan(special) else r.dtype.max if special > 0 else r.dtype.min
        values[r.somewhere()] = special if r.dtype.inexact else limit
        return values

    return fill


def _zeros(r: Request) -> Array:
    """Zeros of both signs, with one other value."""
    values = r.signs() * 0.0 if r.dtype.inexact else np.zeros(r.size, np.int64)
    if r.size > 1:
        values[r.somewhere()] = 1
    return values


def _subnormals(r: Request) -> Array:
    """Those of the operand's type, or of the narrower one that it is cast to."""
    floats = [dtype for dtype in (r.dtype, r.computed.real) if dtype.inexact]
    dtype = max(floats, key=lambda d: d.smallest_normal)
    values = _powers_of_two(r, dtype.min_exponent - dtype.precision, dtype.min_exponent)
    return np.where(r.rng.random(r.size) < 0.7 - 0.4 * r.place, values, _plain(r))


def _ties(r: Request) -> Array:
    """Halfway between two numbers of a narrower type, or next to halfway; else between two integers."""
    own = r.dtype.precision or r.dtype.bits - 1
    narrower = [d.precision for d in (r.computed, *dt.FLOATS) if 0 < d.precision < own - 1]
    if not narrower or not r.computed.inexact:
        return r.integers(-6, 6) + 0.5 if r.dtype.inexact else _small_integers(r)
    precision = narrower[0] if narrower[0] == r.computed.precision else r.sample(np.array(narrower))
    odd = 2 * (r.uniform(1, 2) * 2.0 ** (precision - 1)).astype(np.int64) + 1
    if not r.dtype.inexact:
        return ((odd << np.minimum(own - precision - 1, 4)) + r.integers(-1, 1)) * r.signs()
    tie = np.ldexp(odd * r.signs(), r.integers(-3, 3) - precision)
    return np.where(r.rng.random(r.size) < 0.75, tie + r.integers(-1, 1) * ulp(tie, r.dtype), r.integers(-6, 6) + 0.5)


def _offset_mean(r: Request) -> Array:
    if r.dtype.inexact:
        return 2.0 ** (r.dtype.precision // 2 + 1) + r.rng.standard_normal(r.size)
    return int(r.dtype.max) // 2 ** (r.dtype.bits // 8) + r.integers(0, 9)


def _adjacent(r: Request) -> Array:
    """Operands that are equal or one step apart."""

    def base() -> Array:
        near = r.scalar if r.scalar is not None and np.isfinite(r.scalar) else r.integers(-40, 40) / 10
        return np.full(r.size, near, float)

    values, steps = r.common(base), r.integers(-1, 1) * _bits(r)
    if r.dtype.inexact:
        values = round_to(values, r.dtype)
        return values + steps * ulp(values, r.dtype) * (values != 0)
    return np.clip(values, -(2.0**62), 2.0**62).astype(np.int64) + steps


def _past_precision(r: Request) -> Array:
    """Integers just past what some float type tells apart, so that some are equal only after promotion."""
    powers = 2 ** np.array([8, 11, 24, 31, 53, 62, *[r.computed.precision or 7] * 4])
    return r.common(lambda: r.sample(powers) * r.signs()) + r.integers(-1, 3)


def _multiples(r: Request) -> Array:
    """The first operand is a whole multiple of the second, before rounding."""
    unit = r.common(lambda: np.full(r.size, r.scalar) if r.scalar else r.integers(1, 30) * r.signs() / 10)
    if not r.dtype.inexact:
        unit = np.clip(np.nan_to_num(unit) * (1 if r.scalar else 10), -(2**50), 2**50).astype(np.int64)
    return unit * r.integers(-12, 12) if r.place == 0 else unit


ZERO_RECIPE = "one zero"
RECIPES: dict[str, Callable[[Request], Array]] = {
    "plain": _plain,
    "small integers": _small_integers,
    "positive": _positive,
    "negative": _negative,
    "normal": _normal,
    "below one": _by_kind(lambda r: r.uniform(-1, 1), _bits),
    "near one": _by_kind(lambda r: 1 + _powers_of_two(r, -r.dtype.precision, -3), lambda r: r.signs() | 1),
    "tiny": _by_kind(lambda r: _powers_of_two(r, max(r.dtype.min_exponent, -60), -7), _normal),
    "large": _by_kind(lambda r: _powers_of_two(r, 3, 9), _any_integer),
    "whole range": _by_kind(_any_float, _any_integer),
    "large mean": _offset_mean,
    "ties": _ties,
    "adjacent": _adjacent,
    "past precision": _past_precision,
    "multiples": _multiples,
    "limits first": _limits_at(0),
    "limits second": _limits_at(1),
    ZERO_RECIPE: _one(0.0),
    "zeros": _zeros,
    "one NaN": _one(np.nan),
    "one infinity": _one(np.inf),
    "one negative infinity": _one(-np.inf),
    "specials": lambda r: r.sample(_specials(r.dtype)),
    "subnormals": _by_kind(_subnormals, _small_integers),
}
"""The first is harmless to every op, and serves as the example that compilers trace with."""

ORDINARY = ("plain", "small integers", "positive", "negative", "normal", "below one", "near one")
"""For ops that define no result on special or extreme values."""
MOVED = ("plain", "normal", "whole range", "past precision", "limits first", "ties", "specials", "subnormals")
"""Enough for ops that only move values."""
METADATA = ("plain",)
"""For ops whose results do not depend on their operands' values, or are not compared."""
