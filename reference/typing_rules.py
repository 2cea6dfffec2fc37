"""Rules that an op declares about dtypes: which are valid, what it computes in, what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any, NamedTuple

from dtconform.reference import dtypes as dt
from dtconform.reference.dtypes import DType
from dtconform.reference.promotion import TORCH, Form, Operand, Promotion


class TypedCall(NamedTuple):
    """A call as dtype rules see it. An absent operand is None."""

    operands: Sequence[Operand | None]
    arguments: Mapping[str, Any]
    selectors: frozenset[int] = frozenset()
    """The places of masks and indices, which take no part in promotion."""

    @property
    def promoted(self) -> list[Operand]:
        return [operand for place, operand in enumerate(self.operands) if operand and place not in self.selectors]

    @property
    def given(self) -> list[Operand]:
        return [operand for operand in self.operands if operand]


@dataclass(frozen=True)
class DtypeRule:
    """Operands are promoted, `lift` gives the computation dtype, and `returns` each result's dtype.

    A `dtype=` argument replaces the computation dtype.
    """

    name: str
    lift: Callable[[Promotion, DType, TypedCall], DType] = lambda rules, common, call: common
    returns: Callable[[DType, TypedCall], tuple[DType, ...]] = lambda computed, call: (computed,)
    several: bool = False
    """Whether the op returns a tuple or a list. The last dtype of `returns` serves for any further members."""
    indices: int | None = None
    """Which result, if any, holds positions in the first operand along `dim`."""

    def computation(self, call: TypedCall, rules: Promotion = TORCH) -> DType:
        if asked := call.arguments.get("dtype"):
            return asked
        operands = call.promoted
        return self.lift(rules, rules.result_type(operands) if operands else rules.inexact(dt.BOOL), call)

    def results(self, call: TypedCall, rules: Promotion = TORCH) -> tuple[DType, ...]:
        return self.returns(self.computation(call, rules), call)


def for_each_result(dtypes: Sequence[DType]) -> Iterator[DType]:
    """Without end, since the last serves for any further members of a list."""
    return chain(dtypes, repeat(dtypes[-1]))


def _divide(rules: Promotion, common: DType, call: TypedCall) -> DType:
    return common if call.arguments.get("rounding_mode") else rules.inexact(common)


PROMOTE = DtypeRule("promote")
INT_TO_FLOAT = DtypeRule("integers to float", lambda rules, common, call: rules.inexact(common))
WIDEN_INTEGERS = DtypeRule("widen integers", lambda rules, common, call: rules.accumulator(common))
BOOL_TO_INT64 = DtypeRule("bool to int64", lambda rules, common, call: dt.INT64 if common is dt.BOOL else common)
DIVIDE = DtypeRule("integers to float unless rounded", _divide)
TO_BOOL = DtypeRule("bool", returns=lambda computed, call: (dt.BOOL,))
INDICES = DtypeRule("int64 indices", returns=lambda computed, call: (dt.INT64,), indices=0)
TO_REAL = DtypeRule("complex to real", returns=lambda computed, call: (computed.real,))
TO_REAL_FLOAT = replace(INT_TO_FLOAT, name="integers to float, complex to real", returns=TO_REAL.returns)
WITH_INDICES = DtypeRule(
    "promote, with int64 indices", returns=lambda computed, call: (computed, dt.INT64), several=True, indices=1
)
FIRST = DtypeRule("the first operand's", lambda rules, common, call: call.promoted[0].dtype)
EACH = DtypeRule("promote, for each result", several=True)
SCAN = DtypeRule("widen integers", lambda rules, common, call: rules.scan_accumulator(common))
TRUTH = DtypeRule(
    "bool, or uint8 from uint8",
    lambda rules, common, call: common if rules.name == "torch" else dt.BOOL,
    returns=lambda computed, call: (dt.UINT8 if computed is dt.UINT8 else dt.BOOL,),
)


@dataclass(frozen=True)
class Accepts:
    """Which calls are valid, on any device. A device may still lack the kernel for one."""

    name: str
    holds: Callable[[TypedCall, DType], bool]
    """Given the call and its computation dtype."""

    def __and__(self, other: Accepts) -> Accepts:
        return Accepts(
            f"{self.name}, {other.name}",
            lambda call, computed: self.holds(call, computed) and other.holds(call, computed),
        )


def computing_in(name: str, *categories: dt.Category) -> Accepts:
    return Accepts(name, lambda call, computed: computed.category in categories)


def operand_in(place: int, role: str, *dtypes: DType) -> Accepts:
    """For a mask or indices, which may be absent."""
    return Accepts(
        f"{' or '.join(map(str, dtypes))} {role}",
        lambda call, computed: all(o is None or o.dtype in dtypes for o in call.operands[place : place + 1]),
    )


_BOOL, _INTEGER, _FLOAT, _COMPLEX = dt.Category
ANY = Accepts("any dtype", lambda call, computed: True)
REAL = computing_in("not complex", _BOOL, _INTEGER, _FLOAT)
NUMERIC = computing_in("not bool", _INTEGER, _FLOAT, _COMPLEX)
REAL_NUMERIC = computing_in("integer or float", _INTEGER, _FLOAT)
INTEGRAL = computing_in("bool or integer", _BOOL, _INTEGER)
INTEGER = computing_in("integer", _INTEGER)
FLOATING = computing_in("float", _FLOAT)
INEXACT = computing_in("float or complex", _FLOAT, _COMPLEX)
NO_BOOL_OPERAND = Accepts("no bool operand", lambda call, _: all(o.dtype is not dt.BOOL for o in call.given))
SAME_DTYPE = Accepts(
    "tensors of one dtype", lambda call, _: len({o.dtype for o in call.promoted if o.form is not Form.SCALAR}) <= 1
)
