"""Checking all the dtype functions of a target, in shares that workers can take."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from dtconform.conformance.dtype_checker.checking import Options, Part, check_part, gather
from dtconform.conformance.dtype_checker.functions import DtypeFunction
from dtconform.conformance.dtype_checker.targets import functions_of
from dtconform.conformance.workers import Workers
from dtconform.reports.checker_results import FunctionResults

_SHARE = 40
"""So many functions are worth a worker's start."""


def check_target(target: str, ops: Sequence[str], options: Options, jobs: int) -> FunctionResults:
    selection = target, tuple(ops)
    shares = [(*selection, start, options) for start in range(0, len(_selected(*selection)), _SHARE)]
    if jobs == 1 or len(shares) == 1:
        return gather(target, options, (_check_share(*share) for share in shares))
    with Workers(jobs) as workers:
        futures = [workers.submit(_check_share, *share) for share in shares]
        return gather(target, options, (future.result() for future in futures))


@lru_cache(maxsize=1)
def _selected(target: str, ops: tuple[str, ...]) -> list[tuple[str, DtypeFunction]]:
    """Each function with its word in the `backend` column, which tells those of one op apart."""
    functions = functions_of(target, ops)
    counts = Counter(function.op for function in functions)
    return [(target if counts[f.op] == 1 else f"{target}:{f.name}", f) for f in functions]


def _check_share(target: str, ops: tuple[str, ...], start: int, options: Options) -> Part:
    return check_part(options, _selected(target, ops)[start : start + _SHARE])
