"""Running a function in a forked copy of a warm worker, where a crash, a hang or a leak costs only that call."""

from __future__ import annotations

import faulthandler
import mmap
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any, TypeVar

import psutil

from dtconform.conformance.worker_process import confine_temporary_files
from dtconform.reference.errors import OUR_FAULT, UsageError

T = TypeVar("T")

_STAGE_BYTES = 32
_stage = mmap.mmap(-1, _STAGE_BYTES)
_LOOK_SECONDS = 0.2
_MOST_LOG_BYTES = 2**20
_MOST_AT_ONCE = 32
_MEMORY_SHARE = 0.5
"""Of the memory that is free when a child starts, what it may take."""


@dataclass(frozen=True)
class Death:
    """A child that gave no answer."""

    kind: str
    """crash, timeout, or `OUR_FAULT` for an exception of our own code."""
    how: str
    stage: str
    last_words: str
    busy: bool = False
    """Whether it was computing when its time ran out, and so may have been slowed by others."""


def enter_stage(name: str) -> None:
    """Tell the parent what is about to run, in case it never returns."""
    _stage[:] = name.encode().ljust(_STAGE_BYTES)


def can_fork() -> bool:
    """A fork keeps one thread only, and would hang on the others' locks."""
    return psutil.Process().num_threads() == 1


def in_child(work: Callable[[], T], timeout: float) -> T | Death:
    return in_children([(work, timeout)])[0]


def in_children(works: Iterable[tuple[Callable[[], T], float]]) -> list[T | Death]:
    """One after another, each with its time-out. The next starts beside one that is slow, so that hangs overlap."""
    children: list[_Child] = []
    try:
        for work, timeout in works:
            if children:
                _attend(children, until=children[-1].begun + children[-1].timeout / _MOST_AT_ONCE)
            children.append(_Child(work, timeout))
        while running := [child for child in children if child.answer is None]:
            _attend(running, until=float("inf"))
    finally:
        for child in children:
            child.end()
    return [child.result() for child in children]


def _attend(children: list[_Child], until: float) -> None:
    """Watch them all, until that time or until the last has ended."""
    while children[-1].answer is None and (left := until - time.monotonic()) > 0:
        running = [child for child in children if child.answer is None]
        wait([child.receiver for child in running], min(left, _LOOK_SECONDS))
        for child in running:
            child.look()


class _Child:
    def __init__(self, work: Callable[[], Any], timeout: float) -> None:
        context = multiprocessing.get_context("fork")
        self.receiver, sender = context.Pipe(duplex=False)
        self.begun, self.timeout = time.monotonic(), timeout
        self.answer: tuple[bool, Any] | None = None
        self._stage, self._log = mmap.mmap(-1, _STAGE_BYTES), tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._stage[:] = b"start".ljust(_STAGE_BYTES)
        self._most_memory = psutil.Process().memory_info().rss + _MEMORY_SHARE * psutil.virtual_memory().available
        self._process = context.Process(target=_child_main, args=(work, sender, self._log, self._stage))
        self._process.start()
        sender.close()

    def look(self) -> None:
        alive = self._process.is_alive()  # asked first, since it may answer and end at any moment
        if self.receiver.poll():
            try:
                self.answer = self.receiver.recv()
            except (EOFError, OSError):
                self._process.join(1)
                self._die("crash", _how_it_ended(self._process.exitcode or 0))
        elif not alive:
            self._die("crash", _how_it_ended(self._process.exitcode or 0))
        elif time.monotonic() > self.begun + self.timeout:
            self._die("timeout", f"no answer in {self.timeout:g} s", busy=self._is_busy())
        elif psutil.Process(self._process.pid).memory_info().rss > self._most_memory:
            self._die("crash", "stopped for taking half of the free memory")
        elif os.fstat(self._log.fileno()).st_size > _MOST_LOG_BYTES:
            self._log.truncate(0)
        if self.answer is not None:
            self.end()

    def _is_busy(self) -> bool:
        try:
            process = psutil.Process(self._process.pid)
            return any(each.status() != psutil.STATUS_SLEEPING for each in (process, *process.children(recursive=True)))
        except psutil.NoSuchProcess:
            return True

    def _die(self, kind: str, how: str, busy: bool = False) -> None:
        self.answer = True, Death(kind, how, self._stage[:].decode().strip(), _last_line(self._log), busy)
        with suppress(psutil.NoSuchProcess):  # its own children are in process groups of their own
            for descendant in psutil.Process(self._process.pid).children(recursive=True):
                descendant.kill()

    def end(self) -> None:
        if not self.receiver.closed:
            assert self._process.pid is not None
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
            for resource in (self.receiver, self._log, self._process):
                resource.close()

    def result(self) -> Any:
        assert self.answer is not None
        succeeded, value = self.answer
        if not succeeded:
            raise value
        return value


def _child_main(work: Callable[[], Any], sender: Connection, log: IO[bytes], stage: mmap.mmap) -> None:
    global _stage
    _stage = stage
    os.setpgid(0, 0)
    confine_temporary_files()
    with suppress(OSError):  # if memory runs out all the same, Linux then kills this process and no other
        Path("/proc/self/oom_score_adj").write_text("1000")
    faulthandler.disable()  # its dump would bury the back end's own last words
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    try:
        answer: tuple[bool, Any] = True, work()
    except UsageError as error:
        answer = False, error
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        answer = True, Death(OUR_FAULT, f"{error!r} at {place.filename}:{place.lineno}", OUR_FAULT, "")
    sender.send(answer)
    os._exit(0)


def _how_it_ended(code: int) -> str:
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _last_line(log: IO[bytes]) -> str:
    tail = os.pread(log.fileno(), 300, max(0, os.fstat(log.fileno()).st_size - 300))
    return tail.decode(errors="replace").strip().rpartition("\n")[2]
