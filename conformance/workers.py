"""Warm worker processes for one back end. Each forks a child for every trial, and runs nothing under test itself."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import loky
from loky import BrokenProcessPool, ProcessPoolExecutor

from dtconform.conformance.backend import Backend, Promises, Unsupported
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.isolation import Death, can_fork, in_child
from dtconform.conformance.settings import names_of
from dtconform.reference.errors import UsageError
from dtconform.reference.promotion import RULES

T = TypeVar("T")

_LOAD_TIMEOUT = 600
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    # One thread each: jobs are the parallelism, and a fork keeps only one thread.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}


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

    def __init__(self, jobs: int, imports: Sequence[str] = ()) -> None:
        self.jobs, self._imports = jobs, imports
        self._scratch = tempfile.TemporaryDirectory(prefix="dtconform-", ignore_cleanup_errors=True)
        self._threads = ThreadPoolExecutor(jobs)
        # One pool for each worker, so that a task always goes to a warm one if any is idle.
        self._pools: list[ProcessPoolExecutor] = []
        self._idle: list[ProcessPoolExecutor] = []

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._threads.submit(self.call, function, *arguments)

    def each(self, step: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Results as they come of a local function that uses `call`, with `jobs` of them under way at once."""
        return (future.result() for future in as_completed([self._threads.submit(step, item) for item in items]))

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            pool = self._idle.pop()
        except IndexError:
            environment = {**_ENVIRONMENT, "HYPOTHESIS_STORAGE_DIRECTORY": self._scratch.name}
            pool = ProcessPoolExecutor(1, env=environment, initializer=_start_worker, initargs=(self._imports,))
            self._pools.append(pool)
        try:
            result = pool.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            raise UsageError(f"a worker process died outside any trial: {str(error).splitlines()[0]}") from None
        self._idle.append(pool)
        return result

    def close(self, kill: bool = False) -> None:
        self._threads.shutdown(wait=not kill, cancel_futures=True)
        for pool in self._pools:
            pool.shutdown(wait=True, kill_workers=kill)
        self._pools, self._idle = [], []
        self._scratch.cleanup()

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(kill=error_type is not None)


def _start_worker(imports: Sequence[str]) -> None:
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the whole tree
    logging.disable(logging.ERROR)
    sys.path.append(os.getcwd())  # noqa: PTH109
    # Compilers make many objects and little garbage, and a trial's garbage ends with its process.
    gc.set_threshold(200_000, 50, 1000)
    for name in imports:
        import_module(name)


def _prepared(ref: BackendRef, probing: bool = False) -> Backend:
    backend = ref.make()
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
