"""Checking all the dtype functions of a target, in shares that workers can take."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache

from dtconform.conformance.dtype_checker.checking import Options, Part, check_part, gather
from dtconform.conformance.dtype_checker.functions import DtypeFunction
from dtconform.conformance.dtype_checker.targets import functions_of
from dtconform.conformance.workers import Workers
from dtconform.reports.checker_results import FunctionResults

_SHARE = 40
"""So many functions are worth a worker's start."""


def check_target(target: str, ops: Sequence[str], options: Options, jobs: int) -> FunctionResults:
    named = _selected(target, tuple(ops))
    shares = [slice(start, start + _SHARE) for start in range(0, len(named), _SHARE)]

    def work() -> list[Part]:
        if jobs == 1 or len(shares) == 1:
            return [check_part(options, named[share]) for share in shares]
        with Workers(jobs) as workers:
            futures = [workers.submit(_check_in_worker, target, tuple(ops), share, options) for share in shares]
            return [future.result() for future in futures]

    return gather(target, options, work)


def _selected(target: str, ops: tuple[str, ...]) -> list[tuple[str, DtypeFunction]]:
    """Each function with its word in the `backend` column, which tells those of one op apart."""
    functions = functions_of(target, ops)
    counts = Counter(function.op for function in functions)
    return [(target if counts[f.op] == 1 else f"{target}:{f.name}", f) for f in functions]


_selected_once = cache(_selected)


def _check_in_worker(target: str, ops: tuple[str, ...], share: slice, options: Options) -> Part:
    return check_part(options, _selected_once(target, ops)[share])
