"""Hypothesis strategies over the same choices that make the fixed cases."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import hypothesis
from hypothesis import strategies as st

from dtconform.opdb import signatures
from dtconform.opdb.case import Case, Scalar
from dtconform.opdb.choices import Choice, Chooser, Topic, build_case
from dtconform.opdb.entry import Op
from dtconform.opdb.registry import select_ops
from dtconform.opdb.seeded import plain_case
from dtconform.opdb.varying import varied_like
from dtconform.reference.dtypes import DType

_LARGEST_SCALAR = 2.0**40
_FLOATS = st.floats(-_LARGEST_SCALAR, _LARGEST_SCALAR).filter(lambda x: x == 0 or abs(x) > 1 / _LARGEST_SCALAR)
_FREE_SCALARS: dict[type, st.SearchStrategy[Any]] = {
    bool: st.booleans(),
    int: st.integers(-int(_LARGEST_SCALAR), int(_LARGEST_SCALAR)),
    float: _FLOATS,
    complex: st.builds(complex, _FLOATS, _FLOATS),
}


def private_settings(examples: int, *phases: hypothesis.Phase) -> hypothesis.settings:
    """Settings that owe nothing to the host's profile and write nothing."""
    return hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        phases=phases,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )


class _Exploring(Chooser):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def pick(self, choice: Choice) -> Any:
        return self._draw(st.sampled_from(choice.options))

    def resize(self, name: str, size: int) -> int:
        return self._draw(st.integers(1, size + size // 2 + 2))

    def scalar(self, choice: Choice) -> Scalar:
        return self._draw(st.sampled_from(choice.options) | _FREE_SCALARS[type(choice.options[0])])

    def seed(self) -> int:
        return self._draw(st.integers(0, 2**32 - 1))


class _Simplifying(Chooser):
    """Makes each choice as a given case did, or more simply."""

    def __init__(self, draw: st.DrawFn, case: Case) -> None:
        self._draw, self._made = draw, case.choices

    def pick(self, choice: Choice) -> Any:
        made = self._made.get(choice.name, choice.options[0])
        spellings = [repr(option) for option in choice.options]
        if repr(made) in spellings:
            simpler = choice.options[: spellings.index(repr(made))]
        elif choice.topic is Topic.SCALAR:
            simpler = choice.options
        else:
            return choice.options[0]
        return self._simpler_or(st.sampled_from(simpler), made) if simpler else made

    def resize(self, name: str, size: int) -> int:
        made = self._made.get(name, size)
        return self._simpler_or(st.integers(1, made), made)

    def seed(self) -> int:
        return self._made["seed"]

    def _simpler_or(self, simpler: st.SearchStrategy[Any], made: Any) -> Any:
        # Both are always drawn, so that giving up one choice does not shift the later ones.
        keep, other = self._draw(st.booleans()), self._draw(simpler)
        return made if keep else other


def cases(*ops: str, valid_only: bool = False) -> st.SearchStrategy[Case]:
    """Cases of the ops that match these names or globs, or of all ops."""
    return st.one_of([_cases_of(op, valid_only) for op in select_ops(ops)])


def _cases_of(op: Op, valid_only: bool, dtypes: Collection[DType] = ()) -> st.SearchStrategy[Case]:
    plain = [plain_case(op, signature) for signature in signatures.every(op.inputs.forms)]
    wanted = [case for case in plain if case.has_only(dtypes)]
    valid = [case for case in wanted if case.declared_valid]
    # Valid signatures count twice, since most signatures of some ops are invalid.
    pool = [case.signature for case in (valid if valid_only else valid + wanted) if case.signature]
    if not pool:
        return st.nothing()

    @st.composite
    def built(draw: st.DrawFn) -> Case:
        return build_case(op, draw(st.sampled_from(pool)), _Exploring(draw))

    return built().filter(lambda case: case.declared_valid) if valid_only else built()


def simplifications(case: Case) -> st.SearchStrategy[Case]:
    """Cases of the same signature that are no more complex than this one, shrinking to the simplest."""
    signature = case.signature
    if signature is None:
        return st.just(case)

    @st.composite
    def built(draw: st.DrawFn) -> Case:
        return varied_like(case, build_case(case.op, signature, _Simplifying(draw, case)))

    return built()


def drawn_cases(ops: Sequence[Op], dtypes: Collection[DType], examples: int, seed: int) -> list[Case]:
    """Up to `examples` cases for each op."""
    return [case for op in ops for case in _sample(_cases_of(op, False, dtypes), examples, f"{op.name} {seed}")]


def _sample(strategy: st.SearchStrategy[Case], count: int, seed: str) -> list[Case]:
    found: list[Case] = []

    @hypothesis.seed(seed)
    @private_settings(2 * count + 10, hypothesis.Phase.generate)
    @hypothesis.given(strategy)
    def collect(case: Case) -> None:
        found.append(case)

    if not strategy.is_empty:
        collect()
    # Hypothesis starts with the simplest examples, which the fixed cases cover.
    return list({case.id: case for case in reversed(found)}.values())[:count]
