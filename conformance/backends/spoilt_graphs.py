"""Going on in the same process when some programs spoil the graph that they share.

Splitting the pack in new processes would repeat each one's fixed costs, and halving is slow where failures are dense.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from dtconform.conformance.backend import Outcome, Program, StageError
from dtconform.conformance.backends.dynamo import blame_by_node

T = TypeVar("T")
Members = Sequence[int]
"""Places in a pack."""


def in_parts(
    build: Callable[[Sequence[Program]], T], pack: Sequence[Program], members: Members
) -> list[tuple[Members, T | Outcome]]:
    """What `build` makes of each part, or for a program that fails by itself, why."""
    programs = [pack[place] for place in members]
    try:
        return [(members, build(programs))]
    except StageError as raised:
        failure = raised
    if len(members) == 1:
        return [(members, failure.outcome)]
    assert failure.outcome.error is not None
    parts = _parts(programs, blame_by_node(failure.outcome.error, programs))
    built = [each for part in parts for each in in_parts(build, pack, [members[index] for index in part])]
    if not any(isinstance(product, Outcome) for _, product in built):
        raise failure  # it needs company, and the packer reports that
    return built


def _parts(programs: Sequence[Program], suspects: set[int]) -> list[list[int]]:
    """Failures go with the op and then with the dtype, so those are what it splits by."""
    ops = [program.case and program.case.op for program in programs]
    suspected = {ops[index] for index in suspects}
    by_op = [op if op in suspected or not suspected else None for op in ops]
    by_dtype = [program.case and program.case.computation for program in programs]
    return next(groups for keys in (by_op, by_dtype, range(len(programs))) if len(groups := _grouped(keys)) > 1)


def _grouped(keys: Sequence[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return list(groups.values())
