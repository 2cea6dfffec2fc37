"""The life of a worker process: its environment, its temporary files, and an end that leaves nothing behind."""

from __future__ import annotations

import gc
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

import psutil

T = TypeVar("T")

_SCRATCH, _TASK_FOLDER = "DTCONFORM_SCRATCH", "DTCONFORM_TASK_FOLDER"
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


def environment(scratch: str) -> dict[str, str]:
    return {**_ENVIRONMENT, _SCRATCH: scratch, "HYPOTHESIS_STORAGE_DIRECTORY": scratch}


def start(imports: Sequence[str], parent: int) -> None:
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the whole tree
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    logging.disable(logging.ERROR)
    sys.path.append(os.getcwd())  # noqa: PTH109
    # Compilers make many objects and little garbage, and a trial's garbage ends with its process.
    gc.set_threshold(200_000, 50, 1000)
    for name in imports:
        import_module(name)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers. This holds no lock, so forks are safe beside it."""
    while os.getppid() == parent:
        time.sleep(0.5)
    kill_stragglers(os.environ[_SCRATCH])
    shutil.rmtree(os.environ[_SCRATCH], ignore_errors=True)
    os._exit(1)


def kill_stragglers(scratch: str) -> None:
    """Every other process that stems from these workers, even one that has made itself a daemon."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(_SCRATCH) == scratch:
                process.kill()


def serve(function: Callable[..., T], *arguments: Any) -> T:
    """Carry out one task, with a folder that lasts as long as it does."""
    with tempfile.TemporaryDirectory(dir=os.environ[_SCRATCH], ignore_cleanup_errors=True) as folder:
        os.environ[_TASK_FOLDER] = folder
        return function(*arguments)


def task_folder() -> str | None:
    """None outside a worker."""
    return os.environ.get(_TASK_FOLDER)


def confine_temporary_files() -> None:
    """In a trial: keep them where the run removes them, since a process that is killed cannot."""
    if folder := os.environ.get(_SCRATCH):
        os.environ["TMPDIR"] = tempfile.tempdir = folder
