"""Running a function in a forked copy of a warm worker, where a crash or a hang costs only that call."""

from __future__ import annotations

import faulthandler
import mmap
import multiprocessing
import os
import signal
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import IO, Any, TypeVar

import psutil

from dtconform.reference.errors import OUR_FAULT, UsageError

T = TypeVar("T")

_STAGE_BYTES = 32
_stage = mmap.mmap(-1, _STAGE_BYTES)


@dataclass(frozen=True)
class Death:
    """A child that gave no answer."""

    kind: str
    """crash, timeout, or `OUR_FAULT` for an exception of our own code."""
    how: str
    stage: str
    last_words: str


def enter_stage(name: str) -> None:
    """Tell the parent what is about to run, in case it never returns."""
    _stage[:] = name.encode().ljust(_STAGE_BYTES)


def can_fork() -> bool:
    """A fork keeps one thread only, and would hang on the others' locks."""
    return psutil.Process().num_threads() == 1


def in_child(work: Callable[[], T], timeout: float) -> T | Death:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    enter_stage("start")
    with receiver, tempfile.TemporaryFile() as log:
        child = context.Process(target=_child_main, args=(work, sender, log))
        child.start()
        sender.close()
        answer, hung = None, False
        try:
            if receiver.poll(timeout):
                answer = receiver.recv()
            else:
                hung = child.is_alive()
        except (EOFError, OSError):
            child.join(1)
        finally:
            _kill_tree(child, thoroughly=hung)
        if answer is None:
            how = f"no answer in {timeout:g} s" if hung else _how_it_ended(child.exitcode or 0)
            return Death("timeout" if hung else "crash", how, _stage[:].decode().strip(), _last_line(log))
    succeeded, value = answer
    if not succeeded:
        raise value
    return value


def _child_main(work: Callable[[], Any], sender: Connection, log: IO[bytes]) -> None:
    os.setpgid(0, 0)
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


def _kill_tree(child: multiprocessing.process.BaseProcess, thoroughly: bool) -> None:
    """`thoroughly` also looks for descendants that have left the child's process group."""
    assert child.pid is not None
    with suppress(psutil.NoSuchProcess):
        for descendant in psutil.Process(child.pid).children(recursive=True) if thoroughly else ():
            descendant.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.join()


def _how_it_ended(code: int) -> str:
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _last_line(log: IO[bytes]) -> str:
    log.seek(max(0, os.fstat(log.fileno()).st_size - 300))
    return log.read(300).decode(errors="replace").strip().rpartition("\n")[2]
