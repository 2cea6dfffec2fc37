"""Run a sweep, or a seeded sample of it, in a process of its own on one core with cold caches."""

import argparse
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from processes import cost_of


class Measured(NamedTuple):
    seconds: float
    """CPU time of the whole process tree."""
    in_backend: float
    """Of that, what went into loading the back end, compiling and running. Not measured for a sample."""
    table: pd.DataFrame


def measure(
    backend: str, ops: list[str], profile: str, *, pack: bool, sample: int = 0, seed: int = 0, core: int = 0
) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        out, stopwatch = Path(scratch, "run"), Path(scratch, "stopwatch")
        stopwatch.touch()
        if sample:
            command = [__file__, backend, profile, str(out), str(sample), str(seed), *ops]
        else:
            command = ["-m", "dtconform", "run", "--backend", backend, "--profile", profile, "--out", str(out)]
            command += ["--jobs=1", "--no-shrink", "--exit-zero", "--import=stopwatch", *(f"--op={op}" for op in ops)]
        environment = {"STOPWATCH": str(stopwatch), "PYTHONPATH": str(Path(__file__).parent)}
        seconds = cost_of([*command, *([] if pack else ["--no-pack"])], environment, core).cpu
        in_backend = sum(map(float, stopwatch.read_text().split()))
        return Measured(seconds, in_backend, pd.read_parquet(out / "results.parquet"))


def _run_sample() -> None:
    from rich.progress import Progress

    from dtconform.conformance.engine import refs_of, run_subjects
    from dtconform.conformance.selection import select_cases
    from dtconform.conformance.settings import Settings
    from dtconform.conformance.subjects import CaseSubject
    from dtconform.reports import store

    parser = argparse.ArgumentParser()
    for name, kind in (("backend", str), ("profile", str), ("out", Path), ("sample", int), ("seed", int)):
        parser.add_argument(name, type=kind)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--no-pack", action="store_true")
    given = parser.parse_args()

    settings = Settings.of(
        backends=given.backend, ops=given.ops, profile=given.profile, jobs=1, shrink=False, pack=not given.no_pack
    )
    cases = random.Random(given.seed).sample(select_cases(settings), given.sample)
    with store.reserved(given.out):
        results = run_subjects(list(map(CaseSubject, cases)), refs_of(settings), settings, Progress(disable=True))
        store.save(results, given.out)


if __name__ == "__main__":
    _run_sample()
