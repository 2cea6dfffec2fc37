"""Runs as users give them: folders, folders of runs, or Results."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import BaseModel

from dtconform.reference.errors import UsageError
from dtconform.reports import store
from dtconform.reports.results import Results
from dtconform.reports.schema import RESULT_COLUMNS, STATUSES

Runs: TypeAlias = "Results | str | os.PathLike[str] | Iterable[Runs]"


class _Selection(BaseModel):
    backends: list[str] | None = None
    shard: tuple[int, int] | None = None


class _Info(BaseModel):
    """What the views rely on in run.json."""

    started: datetime
    selection: _Selection | None = None
    versions: dict[str, str] = {}
    backends: dict[str, dict[str, Any]] | None = None
    cpu: dict[str, str] | None = None


@dataclass(eq=False)
class Source:
    """One run or shard. Its table is read only when asked for, so that a long history costs little memory."""

    origin: Results | Path

    @property
    def folder(self) -> Path | None:
        return self.origin if isinstance(self.origin, Path) else self.origin.path

    @property
    def name(self) -> str:
        return str(self.folder or "a run in memory")

    @cached_property
    def info(self) -> dict[str, Any]:
        with store.reading(Path(self.name)):
            info = self.origin.info if isinstance(self.origin, Results) else store.load_info(self.origin)
            _Info.model_validate(info)
        return info

    @cached_property
    def started(self) -> pd.Timestamp:
        return pd.to_datetime(self.info["started"], utc=True)

    def read(self, columns: Sequence[str] = tuple(RESULT_COLUMNS)) -> Results:
        run = self.origin if isinstance(self.origin, Results) else store.load(self.origin, columns)
        with store.reading(Path(self.name)):
            table = run.table[list(columns)].astype({name: RESULT_COLUMNS[name] for name in columns})
            table = table.fillna({name: "" for name in columns if RESULT_COLUMNS[name] == "str"}).reset_index(drop=True)
            # No view could count such a row.
            if unknown := set(table["status"].unique()) - set(STATUSES):
                raise ValueError(f"unknown status {unknown.pop()!r}")
        return replace(run, table=table)


def sources_of(runs: Runs) -> list[Source]:
    """A folder that is named twice counts once."""
    origins = {origin.resolve() if isinstance(origin, Path) else origin: origin for origin in _origins(runs)}
    if not origins:
        raise UsageError("no run was given")
    return list(map(Source, origins.values()))


def _origins(runs: Runs) -> Sequence[Results | Path]:
    if isinstance(runs, Results):
        return [runs]
    if isinstance(runs, str | os.PathLike):
        with store.reading(folder := Path(runs)):
            if store.holds_run(folder):
                return [folder]
            # A run that lost its run.json is kept, and so is a folder with no run: reading says what they lack.
            return sorted({*store.runs_in(folder), *(t.parent for t in folder.glob(f"*/{store.RESULTS}"))}) or [folder]
    if not isinstance(runs, list | tuple | set) and not hasattr(runs, "__next__"):
        raise UsageError(f"a run is a folder or a Results, not {type(runs).__name__}")
    return [origin for run in runs for origin in _origins(run)]
