"""The dtypes that a form's slots are given."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import torch

from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES, Call, Form, SlotType
from dtconform.opdb.signatures import MIXED_PAIRS
from dtconform.opdb.tensors import torch_dtype
from dtconform.reference import dtypes as dt

STANDARD = tuple(map(torch_dtype, dt.STANDARD))
_MIXED_PAIRS = [(torch_dtype(a), torch_dtype(b)) for a, b in MIXED_PAIRS]
_MOST_COMBINATIONS = 200
"""Up to this many, every combination of a form's types is tried."""


class Types(NamedTuple):
    """What a sweep tries."""

    dtypes: Sequence[torch.dtype] = STANDARD
    scalars: Sequence[type] = tuple(SCALAR_DTYPES)


def _with(types: Sequence[SlotType], changes: dict[int, SlotType]) -> tuple[SlotType, ...]:
    return tuple([changes.get(index, old) for index, old in enumerate(types)])


def uniform(form: Form, dtypes: Sequence[torch.dtype]) -> list[Call]:
    """The form's own call, then one with each dtype in all its data slots."""
    own, data = form.call.types, form.data_slots
    rows = [own, *(_with(own, dict.fromkeys(data, dtype)) for dtype in dtypes)]
    return [Call(form, row) for row in dict.fromkeys(rows)]


def calls_of(form: Form, types: Types) -> list[Call]:
    dtypes = types.dtypes
    domains = [types.scalars if slot.is_scalar else list(dict.fromkeys([*dtypes, slot.type])) for slot in form.slots]
    if form.thorough and math.prod(map(len, domains)) <= _MOST_COMBINATIONS:
        return [Call(form, row) for row in product(*domains)]
    rows = (_every_pair if form.thorough else _each_class)(form, dtypes, domains)
    allowed = (tuple(t if t in domain else domain[0] for t, domain in zip(row, domains, strict=True)) for row in rows)
    return [Call(form, row) for row in dict.fromkeys(allowed)]


def _every_pair(
    form: Form, dtypes: Sequence[torch.dtype], domains: Sequence[Sequence[SlotType]]
) -> Iterator[tuple[SlotType, ...]]:
    """Each type in each slot, against each dtype in the others."""
    for call in uniform(form, dtypes):
        yield from (_with(call.types, {index: other}) for index, domain in enumerate(domains) for other in domain)
    if len(data := form.data_slots) > 2:
        # A Latin square, so that three different dtypes meet too.
        for i, j in product(range(len(dtypes)), repeat=2):
            three = dtypes[i], dtypes[j], dtypes[(i + j + 1) % len(dtypes)]
            yield _with(form.call.types, {index: three[turn % 3] for turn, index in enumerate(data)})


def _each_class(
    form: Form, dtypes: Sequence[torch.dtype], domains: Sequence[Sequence[SlotType]]
) -> Iterator[tuple[SlotType, ...]]:
    """Each dtype alone, and one pair for each class of promotion."""
    yield from (call.types for call in uniform(form, dtypes))
    own, data = form.call.types, form.data_slots
    if len(data) < 2:
        return
    zero_dim = [index for index in data if form.slots[index].is_tensor and not form.slots[index].value.shape]
    odd = zero_dim if 0 < len(zero_dim) < len(data) else data[:1]
    rest = [index for index in data if index not in odd]
    for a, b in _MIXED_PAIRS:
        pair = dict.fromkeys(odd, a) | dict.fromkeys(rest, b)
        yield _with(own, pair)
        if odd is zero_dim and len(rest) > 1:
            # Promoting operands one by one goes wrong when a 0-d tensor meets a lower category first.
            yield from (_with(own, pair | {index: torch.bool}) for index in rest)
