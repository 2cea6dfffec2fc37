"""What a command costs, with all the processes that it starts."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: float
    """The peak PSS of the process tree in GiB, if it was watched."""
    left: float
    """MiB of temporary files and caches that remain."""
    printed: str


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost_of(
    arguments: Sequence[object], environment: Mapping[str, str] = {}, core: int | None = None, watch: bool = False
) -> Cost:
    """Of `python` with these arguments, in an empty folder and with cold caches. Watching memory slows it."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        # Inductor's cache and its precompiled header then lie under TMPDIR.
        cold = {name: value for name, value in os.environ.items() if name != "TORCHINDUCTOR_CACHE_DIR"}
        log, peak, begun, before = Path(folder, "log"), 0, time.perf_counter(), _cpu_of_children()
        with log.open("w") as stream:
            process = psutil.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=folder,
                env={**cold, "TMPDIR": scratch, **environment},
                stdout=stream,
                stderr=subprocess.STDOUT,
                preexec_fn=None if core is None else lambda: os.sched_setaffinity(0, {core}),
            )
        while watch and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
                process.wait(0.5)
        status, wall, printed = process.wait(), time.perf_counter() - begun, log.read_text(errors="replace")
        if status:
            raise SystemExit(f"{arguments} exited with status {status}:\n{printed}")
        left = sum(file.stat().st_size for file in Path(scratch).rglob("*") if file.is_file())
        return Cost(wall, _cpu_of_children() - before, peak / 2**30, left / 2**20, printed)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row when it comes."""
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
