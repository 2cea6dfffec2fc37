"""Workers that outlive one call: those of `check`, and those that the command line starts ahead of a run."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dtconform.conformance.catalogue import BUILT_IN, BackendRef
from dtconform.conformance.workers import Workers, describe

_MOST_KEPT = 3
"""Each takes about half a gigabyte."""
_kept: dict[Hashable, tuple[Workers, float]] = {}
_ahead: dict[BackendRef, Workers] = {}


def kept_for(ref: BackendRef) -> Workers:
    """The worker of an earlier call, unless a new one would differ: in its surroundings, or by an edit to its code."""
    environment = frozenset(item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST")
    key = ref, environment, Path.cwd(), tuple(sys.path)
    if (found := _kept.pop(key, None)) and found[0].call(_is_outdated, ref, found[1]):
        found[0].close()
        found = None
    _kept[key] = found or (Workers(1), time.time())
    if len(_kept) > _MOST_KEPT:
        _kept.pop(next(iter(_kept)))[0].close()
    return _kept[key][0]


def _is_outdated(ref: BackendRef, since: float) -> bool:
    if describe(ref).unavailable:  # the user may have mended that
        return True
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        with suppress(OSError):
            if isinstance(file, str) and not file.startswith(sys.base_prefix) and Path(file).stat().st_mtime >= since:
                return True
    return False


@contextmanager
def head_start(names: Iterable[str]) -> Iterator[None]:
    """Load these back ends, if they are built in, while the caller loads torch and lists its cases."""
    for ref in (BackendRef(name) for name in dict.fromkeys(names) if name in BUILT_IN):
        _ahead[ref] = Workers(1)
        _ahead[ref].begin(describe, ref)
    try:
        yield
    finally:
        while _ahead:
            _ahead.popitem()[1].close(kill=True)


def started_ahead(ref: BackendRef) -> Workers | None:
    return _ahead.pop(ref, None)
