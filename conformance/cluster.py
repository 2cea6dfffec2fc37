"""Workers on a Dask cluster. Dask only schedules: each of its workers hands its tasks to warm workers of ours."""

from __future__ import annotations

import multiprocessing
import pickle
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from socket import gethostname
from typing import Any, TypeVar

import cloudpickle
from distributed import Client

from dtconform.conformance.workers import Workers
from dtconform.reference.errors import UsageError

T = TypeVar("T")

_CONNECT_SECONDS, _WAIT_FOR_WORKERS_SECONDS = 15, 300
_IDLE_SECONDS = 600
"""After which a warm worker ends, in case the run that started it was killed."""


@dataclass(frozen=True)
class _Team:
    """What a machine needs to start warm workers for one back end of one run."""

    key: str
    imports: tuple[str, ...]
    path: tuple[str, ...]
    versions: str


class ClusterWorkers(Workers):
    def __init__(self, address: str, imports: Sequence[str]) -> None:
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            self._client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError:
            self._client.close()
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        # The project's own folders, which machines often share.
        path = [str(Path(p).resolve()) for p in ("", *sys.path) if not p.startswith((sys.prefix, sys.base_prefix))]
        self._team = _Team(uuid.uuid4().hex, tuple(imports), tuple(path), _versions())
        super().__init__(sum(self._client.nthreads().values()) or 1)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        # As bytes both ways, so that Dask's own processes load neither torch nor the user's code.
        task = cloudpickle.dumps((function, arguments))
        try:
            return pickle.loads(self._client.submit(_hand_on, self._team, task, pure=False).result())
        except UsageError:
            raise
        # Dask's have no common base: a lost scheduler, a task that kills its workers, a machine that lacks a module.
        except Exception as error:
            raise UsageError(f"the Dask cluster failed: {type(error).__name__}: {error}") from error

    def close(self, kill: bool = False) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(_dismiss, self._team, on_error="ignore")
            self._client.close()
        super().close(kill)


@cache
def _versions() -> str:
    return " and ".join(f"{name} {version(name).partition('+')[0]}" for name in ("dtconform", "torch"))


_teams: dict[_Team, Workers] = {}


def _hand_on(team: _Team, task: bytes) -> bytes:
    if _versions() != team.versions:
        raise UsageError(f"the Dask worker on {gethostname()} has {_versions()}, and this run {team.versions}")
    multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may have no children
    workers = _teams.get(team) or _teams.setdefault(team, Workers(1, idle_seconds=_IDLE_SECONDS))
    return workers.call(_carry_out, team.path, team.imports, task)


def _carry_out(path: Sequence[str], imports: Sequence[str], task: bytes) -> bytes:
    sys.path += [folder for folder in path if folder not in sys.path]
    for name in imports:
        import_module(name)
    function, arguments = pickle.loads(task)
    return cloudpickle.dumps(function(*arguments))


def _dismiss(team: _Team) -> None:
    if workers := _teams.pop(team, None):
        workers.close(kill=True)
