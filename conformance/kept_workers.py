"""Workers that outlive a call: those of `check` and its kin, and those that the command line starts ahead."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dtconform.conformance.catalogue import BUILT_IN, BackendRef
from dtconform.conformance.workers import Workers, describe
from dtconform.reference.errors import UsageError

_MOST_KEPT = 3
"""Each takes about half a gigabyte."""
_kept: dict[Hashable, tuple[Workers, float]] = {}
_ahead: dict[BackendRef, Workers] = {}


@contextmanager
def kept_for(ref: BackendRef, imports: Sequence[str] = ()) -> Iterator[Workers]:
    """The worker of an earlier call, unless a new one would differ: in its surroundings, or by an edit to its code."""
    environment = frozenset(item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST")
    key = ref, tuple(imports), environment, Path.cwd(), tuple(sys.path)
    workers, since = (found := _kept.pop(key, None)) or (Workers(1, imports), time.time())
    try:
        if found and workers.call(_is_outdated, ref, since):
            workers.close()
            workers, since = Workers(1, imports), time.time()
        yield workers
    except UsageError:
        _keep(key, workers, since)
        raise
    except BaseException:  # it may still be at work, as after Ctrl-C
        workers.close(kill=True)
        raise
    _keep(key, workers, since)


def _keep(key: Hashable, workers: Workers, since: float) -> None:
    if _kept.setdefault(key, (workers, since))[0] is not workers:  # another thread's came first
        workers.close()
    elif len(_kept) > _MOST_KEPT:
        _kept.pop(next(iter(_kept)))[0].close()


@atexit.register
def close_kept() -> None:
    while _kept:
        _kept.popitem()[1][0].close()


def _is_outdated(ref: BackendRef, since: float) -> bool:
    if describe(ref).unavailable:  # the user may have mended that
        return True
    # What Inductor generates while it warms up is new, but no edit.
    settled = sys.base_prefix, os.environ.get("TORCHINDUCTOR_CACHE_DIR") or sys.base_prefix
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        with suppress(OSError):
            if isinstance(file, str) and not file.startswith(settled) and Path(file).stat().st_mtime >= since:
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
