"""The search for an overload's forms: one valid call, then every way to vary it that torch accepts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, count, islice
from typing import Any

import torch

from dtconform.conformance.dtype_checker import guesses, seeds
from dtconform.conformance.dtype_checker.answers import Reply, ask_torch
from dtconform.conformance.dtype_checker.calls import Call, Form, Slot, Tensor
from dtconform.conformance.dtype_checker.overloads import Overload
from dtconform.conformance.dtype_checker.signatures import uniform
from dtconform.conformance.dtype_checker.survival import TORCH_TIMEOUT, Series, run_series
from dtconform.conformance.isolation import Death, enter_stage

_FEW = 40
"""How many guesses are made where there is a valid call already."""
_PROBES = (torch.float32, torch.int64, torch.complex64, torch.float16)


def find_forms(wanted: Sequence[tuple[Overload, Sequence[Form]]]) -> list[list[Form] | str]:
    """For each overload, with the forms of its example if it has one: its forms, or why there are none."""

    def series_of(overload: Overload, example: Sequence[Form]) -> Series[list[Form] | str]:
        return lambda deaths: [_Search(overload, {death.stage for death in deaths}).run(example)]

    found = (results[-1] for results in run_series([series_of(*each) for each in wanted], TORCH_TIMEOUT))
    return [f"torch died in the search for a valid call: {f.how}" if isinstance(f, Death) else f for f in found]


def _some_subsets(items: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """All subsets of up to three items. Of more: none, each alone, all but one, and all."""
    for size in sorted({0, 1, max(len(items) - 1, 0), len(items)}):
        yield from combinations(items, size)


def _reshaped(form: Form, slots: Iterable[Slot], rank: int) -> Form:
    arguments = form.call.arguments(lambda tensor, _: tensor)
    for place, item, tensor in slots:
        # Broadcasting lines shapes up from the end.
        shape = ((2,) * rank + tensor.shape)[-rank:] if rank else ()
        owner, index = (arguments, place) if item is None else (arguments[place], item)
        owner[index] = Tensor(tensor.dtype, shape)
    return Form(form.overload, arguments)


class _Search:
    def __init__(self, overload: Overload, fatal: Collection[str]) -> None:
        """`fatal` has the numbers of the attempts that torch did not survive before."""
        self._overload, self._fatal, self._attempts = overload, fatal, count()
        self._refusal = ""

    def run(self, example: Sequence[Form]) -> list[Form] | str:
        given = self._first_valid(example)
        if example and not given:
            return f"torch rejects the example: {self._refusal}"
        found = self._first_valid(seeds.from_opdb(self._overload))
        found = found or self._first_valid(islice(guesses.guesses(self._overload), _FEW if given else None))
        if not (given or found):
            return "no valid call was found; give an example of one"
        forms: dict[str, Form] = {}
        for form in (form for seed in (found, given) if seed for form in self._variations(seed)):
            if form.key not in forms and any(map(self._is_valid, uniform(form, _PROBES))):
                forms[form.key] = form
        return list(forms.values())

    def _is_valid(self, call: Call) -> bool:
        attempt = str(next(self._attempts))
        if attempt in self._fatal:
            self._refusal = "it crashes"
            return False
        enter_stage(attempt)
        answer = ask_torch(call)
        self._refusal = answer.reason
        return (ask_torch(call, "meta") if answer.reply is Reply.OTHER_DEVICE else answer).accepts

    def _first_valid(self, forms: Iterable[Form]) -> Form | None:
        return next((form for form in forms if self._is_valid(form.call)), None)

    def _variations(self, seed: Form) -> Iterator[Form]:
        """Not all are valid."""
        data = [seed.slots[index] for index in seed.data_slots]
        main = next((slot.value for slot in data if slot.is_tensor), Tensor(torch.float32, (2,)))
        options = guesses.options(self._overload, len(main.shape), main.dtype)
        shapes = [slot.value.shape for slot in seed.slots if slot.is_tensor]
        sizes = sorted({size for shape in shapes for size in shape})
        likely = [Tensor(main.dtype, shape) for shape in (*shapes, *((size,) for size in sizes))]
        present = [form for form in self._presences(seed, options, likely) if self._is_valid(form.call)] or [seed]
        plainest = present[0]
        for form in (*present, seed, *self._lists_and_modes(plainest, options)):
            tensors = [slot for slot in form.slots if slot.is_tensor]
            yield form
            for subset in filter(None, _some_subsets(tensors)):
                yield replace(_reshaped(form, subset, 0), thorough=len(tensors) <= 2)
        for form in self._other_ranks(plainest, main.dtype):
            yield replace(form, thorough=False)
        for place, parameter in enumerate(self._overload.parameters):
            for form in (plainest, present[-1]) if not parameter.typed else ():
                yield from (form.changed({place: value}, thorough=False) for value in options[place])

    def _presences(self, seed: Form, options: list[list[Any]], likely: list[Tensor]) -> Iterator[Form]:
        """Optional tensors, scalars and dtypes given and left out, the fewest first."""
        given = {}
        for place, parameter in enumerate(self._overload.parameters):
            if parameter.typed and parameter.optional and parameter.default is None:
                values = [seed.arguments[place], *options[place], *(likely if parameter.kind == "Tensor" else ())]
                values = [value for value in values if value is not None]
                filled = self._first_valid(seed.changed({place: value}) for value in values)
                # One may be valid only beside another, as a running mean is beside a running variance.
                given[place] = filled.arguments[place] if filled else values[0]
        for subset in _some_subsets(list(given)):
            yield seed.changed({place: value if place in subset else None for place, value in given.items()})

    def _lists_and_modes(self, form: Form, options: list[list[Any]]) -> Iterator[Form]:
        for place, (parameter, value) in enumerate(zip(self._overload.parameters, form.arguments, strict=True)):
            if parameter.kind == "Tensor" and parameter.listed and value:
                yield from (form.changed({place: (value * 3)[:length]}) for length in (1, 2, 3))
                if parameter.optional_items:
                    yield form.changed({place: [None, value[-1]]})
            elif parameter.kind == "str":
                yield from (form.changed({place: option}) for option in options[place])

    def _other_ranks(self, form: Form, dtype: torch.dtype) -> Iterator[Form]:
        tensors = [slot for slot in form.slots if slot.is_tensor]
        for rank in guesses.RANKS if tensors else ():
            nearby = (each for changes in (0, 1) for each in guesses.near(self._overload, rank, dtype, changes))
            if guessed := self._first_valid(islice(nearby, _FEW)):
                yield guessed
        for slot in tensors:
            yield from (_reshaped(form, [slot], rank) for rank in (1, 2, 3))
