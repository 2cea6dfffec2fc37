"""Evidence for any function, from the ATen ops that it runs."""

from __future__ import annotations

import random
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from dtconform.conformance.evidence import DrawEvidence, Results, differences, largest_finite
from dtconform.conformance.shadow import Reading, ShadowRun, run_shadowed
from dtconform.opdb.tensors import to_array
from dtconform.reference import accuracy as rule
from dtconform.reference.accuracy import Accuracy, Array
from dtconform.reference.dtypes import Category

_MOST_SITES = 6
"""With more 16-bit intermediates than this, the choices of which to round are sampled."""
_SINGLE = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class TracedEvidence(DrawEvidence):
    def __init__(
        self,
        fn: Callable[..., Sequence[Tensor]],
        tensors: Sequence[Tensor],
        eager: Sequence[Tensor],
        step: float | None = None,
    ):
        """`step` is how far probes move each op's operands, if not by the rule's amount."""
        super().__init__(tensors, eager)
        self._fn, self._step = fn, step
        self._rounded: dict[int, Results] = {}
        self._products: dict[int, Tensor] = {}

    def on(self, tensors: Sequence[Tensor]) -> TracedEvidence:
        return TracedEvidence(self._fn, tensors, self._eager, self._step)

    def _run(self, reading: Reading) -> Results:
        return run_shadowed(self._fn, self.tensors, reading, self._products).results

    @cached_property
    def _wide(self) -> ShadowRun:
        return run_shadowed(self._fn, self.tensors, Reading(), self._products)

    @cached_property
    def _roundings(self) -> list[Container[int]]:
        """Which intermediates to round: none first, and all last."""
        # One op has no intermediates.
        sites = range(self._wide.sites if self.is_composite else 0)
        if len(sites) <= _MOST_SITES:
            return [chosen for count in range(len(sites) + 1) for chosen in combinations(sites, count)]
        rng = random.Random(0)
        return [(), *({site for site in sites if rng.random() < 0.5} for _ in range(14)), sites]

    @property
    def _ends(self) -> list[int]:
        """The places of rounding no intermediate and of rounding all, which may be one."""
        return sorted({0, len(self._roundings) - 1})

    @property
    def wide(self) -> Results:
        return self._wide.results

    @property
    def is_composite(self) -> bool:
        return self._wide.steps > 1

    def _rounding(self, place: int) -> Results:
        if place not in self._rounded:
            self._rounded[place] = self._run(Reading(rounded=self._roundings[place])) if place else self.wide
        return self._rounded[place]

    def other_wides(self, of_eager: bool) -> Iterator[Results]:
        return map(self._rounding, range(len(self._roundings) - 1, 0, -1))

    @cached_property
    def other_answers(self) -> Sequence[Results]:
        unrounded = self._run(Reading(wide=False))
        return [[rule.round_to(array, dtype) for array, dtype in zip(unrounded, self.dtypes, strict=False)]]

    def accuracy(self, index: int) -> Accuracy:
        return self._wide.accuracies[index]

    def selection(self, index: int) -> tuple[Array, int | None] | None:
        return self._wide.selections[index]

    def deviations(self, step: float | None) -> Iterator[Results]:
        for probe in range(rule.PROBES):
            for end in self._ends:
                reading = Reading(wide=False, rounded=self._roundings[end], probe=probe, step=step or self._step)
                yield differences(self._run(reading), self._rounding(end))
        if self.is_composite and self._wide.sites > _MOST_SITES:
            yield from (differences(sampled, self.wide) for sampled in self.other_wides(False))

    @cached_property
    def _variants(self) -> list[list[Results]]:
        """At both ends, since rounding makes ties of its own."""
        return [[self._run(Reading(rounded=self._roundings[end], variant=n)) for n in range(3)] for end in self._ends]

    def undefined(self, index: int) -> Array | bool:
        pairs = [(first[index], other[index]) for first, *others in self._variants for other in others]
        signs = [(first == 0) & (np.signbit(first.real) != np.signbit(other.real)) for first, other in pairs]
        return np.any([~rule.equal(*pair) for pair in pairs] + signs, axis=0)

    @np.errstate(all="ignore")
    def out_of_range(self, index: int) -> Array | bool:
        accuracy, dtype = self.accuracy(index), self.dtypes[index]
        beyond: Array | bool = False
        if accuracy.accumulates:
            large = self._run(Reading(wide=False, magnitudes=rule.at_least_one))[index]
            beyond = ~np.isfinite(large)
        if accuracy is Accuracy.SQUARING and dtype.inexact:
            largest, terms = largest_finite(map(to_array, self.tensors)), max(t.numel() for t in self.tensors)
            beyond = beyond | rule.squares_out_of_range(largest, terms, self.wide[index], dtype)
        if accuracy is Accuracy.MULTIPLYING and dtype.inexact:
            small = self._run(Reading(wide=False, magnitudes=rule.at_most_one))[index]
            beyond = beyond | (np.abs(small) < rule.compute_type(dtype).smallest_normal)
        if dtype.category is Category.COMPLEX:
            beyond = beyond | any(not np.isfinite(to_array(tensor)).all() for tensor in self.tensors)
        return beyond

    def _in_single_and_double(self, index: int) -> tuple[Array, Array]:
        singles = [t.detach().to(_SINGLE.get(t.dtype, t.dtype)).requires_grad_(t.requires_grad) for t in self.tensors]
        try:
            single, double = (run_shadowed(self._fn, singles, Reading(wide=wide)) for wide in (False, True))
        except RuntimeError:  # the function holds float64 tensors of its own
            return self.wide[index], self.wide[index]
        return single.results[index], double.results[index]
