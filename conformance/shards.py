"""Dividing a selection among machines. Each computes the same division, from the cases alone."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence

from dtconform.opdb.case import Case
from dtconform.reference.calls import BACKWARD
from dtconform.reference.errors import UsageError

_PIECES_IN_A_SHARD = 8
"""An op stays whole, and so do its findings, unless it is a larger part of a shard than this allows."""


def cost_of(case: Case) -> float:
    """In plain cases: an invalid call is a graph of its own, a backward is two, and a chain is several ops."""
    graphs = 1 + (not case.declared_valid) + 2 * (case.mode == BACKWARD) + bool(case.chain)
    return graphs + sum(spec.size for spec in case.tensors) / 2**15


def shard_of(cases: Sequence[Case], index: int, count: int) -> list[Case]:
    """`index` counts from 1."""
    if len(cases) < count:
        raise UsageError(f"the selection has {len(cases)} cases, too few for {count} shards")
    costs, by_op = {case.id: cost_of(case) for case in cases}, defaultdict(list)
    for case in cases:
        by_op[case.op.name].append(case.id)
    largest = sum(costs.values()) / (count * _PIECES_IN_A_SHARD)
    pieces = []
    for ids in by_op.values():
        parts = min(math.ceil(sum(map(costs.__getitem__, ids)) / largest), len(ids))
        pieces += [(sum(map(costs.__getitem__, ids[part::parts])), ids[part::parts]) for part in range(parts)]

    loads, taken = [(0.0, number) for number in range(1, count + 1)], set[str]()
    for cost, ids in sorted(pieces, reverse=True):
        _, number = heapq.heapreplace(loads, (loads[0][0] + cost, loads[0][1]))
        taken.update(ids if number == index else ())
    return [case for case in cases if case.id in taken]
