"""A run on disk: results.parquet, findings.parquet and run.json."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from dtconform.reference.errors import UsageError
from dtconform.reports.journal import Journal
from dtconform.reports.migration import from_version_1
from dtconform.reports.results import Results
from dtconform.reports.schema import FINDING_COLUMNS, FORMAT_VERSION, RESULT_COLUMNS

RESULTS, FINDINGS, INFO = "results.parquet", "findings.parquet", "run.json"
_LOCK, _DRAFT = ".dtconform.lock", ".dtconform.draft"


def default_folder() -> Path:
    """One that does not exist yet, though a process may start several runs within a second."""
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"
    folders = (Path("dtconform-runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


@contextmanager
def reserved(folder: Path | None, resume: bool = False) -> Iterator[None]:
    """Hold a folder for one run, so that a bad one is refused before any work is done."""
    if folder is None:
        yield
        return
    is_new = not folder.exists()
    lock = FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise UsageError(f"another run is writing to {folder}") from None
    except OSError as error:
        raise UsageError(f"cannot store a run in {folder}: {error.strerror}") from None
    try:
        if not resume and Journal(folder).exists():
            raise UsageError(f"{folder} holds an unfinished run; go on with --resume, or choose another folder")
        taken = [name for name in (RESULTS, FINDINGS, INFO) if (folder / name).exists()]
        if resume and holds_run(folder):
            with reading(folder):
                load_info(folder)
        elif taken:
            raise UsageError(f"{folder} already holds a run ({taken[0]}); choose another folder or remove it")
        yield
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        lock.release()
        if is_new:
            with suppress(OSError):  # it is not empty once a run is saved
                folder.rmdir()


def holds_run(folder: Path) -> bool:
    return (folder / INFO).is_file() or Journal(folder).exists()


def runs_in(folder: Path, besides: Path | None = None) -> list[Path]:
    """The folder if it is a run's, else those of its sub-folders that are."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    found = [folder] if holds_run(folder) else sorted(filter(holds_run, folder.iterdir()))
    return [run for run in found if not (besides and run.resolve() == besides.resolve())]


def save(results: Results, folder: Path) -> Results:
    """A failed write leaves the folder as it was. The journal goes once the run is whole."""
    drafts = {name: folder / f"{_DRAFT}.{name}" for name in (RESULTS, FINDINGS, INFO)}
    try:
        results.table.to_parquet(drafts[RESULTS], index=False)
        results.findings.to_parquet(drafts[FINDINGS], index=False)
        drafts[INFO].write_text(json.dumps(results.info, indent=2) + "\n", encoding="utf-8")
        # A folder with this file holds tables that belong to it.
        (folder / INFO).unlink(missing_ok=True)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    except OSError as error:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
        kept = "; its verdicts are kept, and --resume stores them" * Journal(folder).exists()
        raise UsageError(f"cannot store the run in {folder}: {error.strerror or error}{kept}") from None
    if "unfinished" not in results.info:
        Journal(folder).remove()
    return replace(results, path=folder)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        problem = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise UsageError(f"the run in {folder} is damaged or not dtconform's ({problem})") from None


def load(folder: str | Path, columns: Iterable[str] | None = None) -> Results:
    """Open a stored run, or some columns of it. Of one that was killed or is under way, what it has so far."""
    folder, columns = Path(folder), None if columns is None else list(columns)
    with reading(folder):
        info = load_info(folder)
        if not (folder / INFO).is_file():
            with suppress(FileNotFoundError):  # the run may end, and remove its journal, at this moment
                so_far = Journal(folder).results()
                return replace(so_far, table=so_far.table[columns or list(RESULT_COLUMNS)])
        if info["format_version"] == 1:
            table = from_version_1(pd.read_parquet(folder / RESULTS))
        else:
            table = pd.read_parquet(folder / RESULTS, columns=columns)
        table = table[columns] if columns else _with_all(table, RESULT_COLUMNS)
        return Results(table, load_findings(folder), {**info, "format_version": FORMAT_VERSION}, folder)


def load_findings(folder: Path) -> pd.DataFrame:
    with reading(folder):
        version = load_info(folder)["format_version"]
        if not (folder / INFO).is_file():
            return Journal(folder).results().findings
        findings = pd.read_parquet(folder / FINDINGS)
        return _with_all(
            findings.assign(script="").astype(FINDING_COLUMNS) if version == 1 else findings, FINDING_COLUMNS
        )


def _with_all(frame: pd.DataFrame, required: Iterable[str]) -> pd.DataFrame:
    """Those columns, and then any further ones, such as a model's check has."""
    return frame[list(dict.fromkeys([*required, *frame.columns]))]


def load_info(folder: Path) -> dict[str, Any]:
    if not holds_run(folder):
        raise UsageError(f"{folder} holds no run: it has no {INFO}")
    info = json.loads((folder / INFO).read_bytes()) if (folder / INFO).is_file() else Journal(folder).info()
    if info["format_version"] > FORMAT_VERSION:
        newer = f"format version {info['format_version']}, and this dtconform reads up to {FORMAT_VERSION}"
        raise UsageError(f"the run in {folder} has {newer}; upgrade dtconform")
    return info
