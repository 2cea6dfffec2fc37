"""A run on disk: results.parquet, findings.parquet and run.json."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from dtconform.reference.errors import UsageError
from dtconform.reports.migration import from_version_1
from dtconform.reports.results import Results
from dtconform.reports.schema import FINDING_COLUMNS, FORMAT_VERSION, RESULT_COLUMNS

RESULTS, FINDINGS, INFO = "results.parquet", "findings.parquet", "run.json"
_LOCK = ".dtconform.lock"


def default_folder() -> Path:
    return Path("dtconform-runs", f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}")


@contextmanager
def reserved(folder: Path | None) -> Iterator[None]:
    """Hold a folder for one run, so that a bad one is refused before any work is done."""
    if folder is None:
        yield
        return
    is_new = not folder.exists()
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UsageError(f"another run is writing to {folder}") from None
    except OSError as error:
        raise UsageError(f"cannot store a run in {folder}: {error.strerror}") from None
    try:
        if taken := [name for name in (RESULTS, FINDINGS, INFO) if (folder / name).exists()]:
            raise UsageError(f"{folder} already holds a run ({taken[0]}); choose another folder or remove it")
        yield
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        lock.release()
        if is_new:
            with suppress(OSError):  # it is not empty once a run is saved
                folder.rmdir()


def save(results: Results, folder: Path) -> Results:
    try:
        results.table.to_parquet(folder / RESULTS, index=False)
        results.findings.to_parquet(folder / FINDINGS, index=False)
        # Last, so that a folder with it holds a whole run.
        (folder / INFO).write_text(json.dumps(results.info, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot store the run in {folder}: {error}") from None
    return replace(results, path=folder)


def load(folder: str | Path) -> Results:
    """Open a stored run."""
    folder = Path(folder)
    if not (folder / INFO).is_file():
        raise UsageError(f"{folder} holds no run: it has no {INFO}")
    try:
        info = json.loads((folder / INFO).read_bytes())
        if info["format_version"] > FORMAT_VERSION:
            newer = f"format version {info['format_version']}, and this dtconform reads up to {FORMAT_VERSION}"
            raise UsageError(f"the run in {folder} has {newer}; upgrade dtconform")
        table, findings = pd.read_parquet(folder / RESULTS), pd.read_parquet(folder / FINDINGS)
        if info["format_version"] == 1:
            table, info = from_version_1(table), {**info, "format_version": FORMAT_VERSION}
            findings = findings.assign(script="").astype(FINDING_COLUMNS)
        table = table[list(RESULT_COLUMNS)]
        findings = findings[list(FINDING_COLUMNS)]
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = f"{type(error).__name__}: {str(error).splitlines()[0]}"
        raise UsageError(f"the run in {folder} is damaged or not dtconform's ({problem})") from None
    return Results(table, findings, info, folder)
