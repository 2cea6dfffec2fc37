"""Warm worker processes for one back end. Each forks a child for every trial, and runs nothing under test itself."""

from __future__ import annotations

import gc
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache, cached_property, partial
from queue import Empty, LifoQueue
from threading import Lock
from typing import Any, TypeVar

import loky
from loky import BrokenProcessPool, ProcessPoolExecutor

from dtconform.conformance import worker_process
from dtconform.conformance.backend import Backend, Promises, Unsupported
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.isolation import Death, can_fork, in_child
from dtconform.conformance.settings import names_of
from dtconform.reference.errors import UsageError
from dtconform.reference.promotion import RULES

T = TypeVar("T")

_LOAD_TIMEOUT = 600
_PATIENCE_SECONDS = 2.0
"""How long tasks wait for a busy worker, in all, before more are started. A start takes longer than a small run."""
_TRIES = 2
"""The system may kill a worker, as when memory runs out."""


@dataclass(frozen=True)
class BackendInfo:
    name: str
    unavailable: str = ""
    """Why it cannot run here, if it cannot."""
    version: str = ""
    promises: Promises | None = None
    pack_size: int = 1
    device: str = "cpu"
    supported_ops: list[str] | None = None
    supported_dtypes: list[str] | None = None


class Workers:
    """Runs functions of this package in up to `jobs` workers, each started when it is first needed.

    Each begins with the user's `imports`, which may define the custom ops that cases call.
    """

    def __init__(self, jobs: int, imports: Sequence[str] = (), idle_seconds: float | None = None) -> None:
        self.jobs, self._imports, self._idle_seconds = jobs, imports, idle_seconds
        self._scratch = tempfile.TemporaryDirectory(prefix="dtconform-", ignore_cleanup_errors=True)
        # One pool for each worker, so that a task always goes to a warm one if any is idle.
        self._pools: list[ProcessPoolExecutor] = []
        self._idle: LifoQueue[ProcessPoolExecutor] = LifoQueue()
        self._choosing, self._patience = Lock(), _PATIENCE_SECONDS
        self._closed = False

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.jobs)

    def begin(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Start a worker on something that later calls will find done."""
        self._idle.put(pool := self._new_pool())
        pool.submit(worker_process.serve, function, *arguments)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self.start(partial(self.call, function, *arguments))

    def start(self, step: Callable[[], T]) -> Future[T]:
        """Of a local function that uses `call`. `jobs` of them are under way at once."""
        return self._threads.submit(step)

    def each(self, step: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Their results as they come."""
        return (future.result() for future in as_completed([self.start(partial(step, item)) for item in items]))

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        for _ in range(_TRIES):
            pool = self._free_pool()
            try:
                result = pool.submit(worker_process.serve, function, *arguments).result()
            except BrokenProcessPool as error:
                cause = str(error).splitlines()[0]
                continue
            except UsageError:
                self._idle.put(pool)
                raise
            self._idle.put(pool)
            return result
        raise UsageError(f"a worker process died outside any trial: {cause}")

    def _free_pool(self) -> ProcessPoolExecutor:
        with self._choosing:
            begun = time.monotonic()
            try:
                return self._idle.get(timeout=max(self._patience, 0) if self._pools else 0)
            except Empty:
                return self._new_pool()
            finally:
                self._patience -= time.monotonic() - begun

    def _new_pool(self) -> ProcessPoolExecutor:
        if self._closed:
            raise CancelledError
        environment, arguments = worker_process.environment(self._scratch.name), (self._imports, os.getpid())
        pool = ProcessPoolExecutor(
            1, timeout=self._idle_seconds, env=environment, initializer=worker_process.start, initargs=arguments
        )
        self._pools.append(pool)
        return pool

    def close(self, kill: bool = False) -> None:
        self._closed = kill
        self._threads.shutdown(wait=not kill, cancel_futures=True)
        pools, self._pools, self._idle = self._pools, [], LifoQueue()
        for pool in pools:
            pool.shutdown(wait=True, kill_workers=kill)
        if pools:
            worker_process.kill_stragglers(self._scratch.name)
        self._scratch.cleanup()

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(kill=error_type is not None)


def _prepared(ref: BackendRef, probing: bool = False) -> Backend:
    from dtconform.conformance.torch_private import keep_autograd_unthreaded

    backend = ref.make()
    if backend.device == "cpu":
        keep_autograd_unthreaded()
    if not isinstance(backend.promises, Promises) or backend.promises.promotion not in RULES:
        raise Unsupported(f"its promises must be a dtconform.Promises, with promotion one of {', '.join(RULES)}")
    if not (probing and type(backend).prepare.__module__.startswith("dtconform.")):  # ours is safe, and slow
        backend.prepare()
    return backend


def _inspect(ref: BackendRef, load: Callable[[], Backend]) -> tuple[BackendInfo, bool]:
    """What the back end is, and whether this process can still be forked with it loaded."""
    try:
        backend = load()
        facts = str(backend.version()), backend.promises, backend.pack_size, backend.device
        supported = names_of(backend.supported_ops), names_of(backend.supported_dtypes)
    except Exception as error:
        plain = isinstance(error, Unsupported | UsageError)
        return BackendInfo(ref.name, str(error) if plain else f"{type(error).__name__}: {error}"), False
    return BackendInfo(ref.name, "", *facts, *supported), can_fork()


@cache
def warm(ref: BackendRef) -> tuple[BackendInfo, Callable[[], Backend]]:
    """In a worker: what the back end is, and how a trial gets hold of it."""
    if ref.built_in not in ("", "command") and "cuda" not in ref.name.lower():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or Dynamo would start CUDA, which no fork survives
    import dtconform.conformance.tasks  # noqa: F401
    from dtconform.conformance.torch_private import preload

    preload()
    load = cache(lambda: _prepared(ref))
    if not ref.built_in:
        # Others' code is first loaded where it may crash, or start threads that no fork would have.
        probe = in_child(lambda: _inspect(ref, lambda: _prepared(ref, probing=True)), _LOAD_TIMEOUT)
        if isinstance(probe, Death):
            return BackendInfo(ref.name, f"loading it failed: {probe.how}"), load
        if not probe[1]:
            return probe[0], load
    info, _ = _inspect(ref, load)
    gc.collect()
    gc.freeze()
    return info, load


def describe(ref: BackendRef) -> BackendInfo:
    return warm(ref)[0]


def describe_all(names: Iterable[str]) -> list[BackendInfo]:
    """Each in a worker of its own, so that none sees another's imports."""

    def alone(name: str) -> BackendInfo:
        with Workers(1) as workers:
            return workers.call(describe, BackendRef(name))

    with ThreadPoolExecutor(loky.cpu_count()) as threads:
        return list(threads.map(alone, names))
