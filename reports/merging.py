"""Joining shards, or runs of different back ends or ops, into one run."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dtconform.reference.errors import UsageError
from dtconform.reports import store
from dtconform.reports.findings import group_findings
from dtconform.reports.results import Results, remarks_in
from dtconform.reports.runs import Runs, Source, sources_of
from dtconform.reports.schema import RESULT_COLUMNS, findings_frame, records
from dtconform.reports.shortfalls import Info, Shards, backends_in, selection_in, shards_in, shortfalls

_FOR_GROUPING = ("call", "kind", "finding", "symptom", "causes", "operands", "traits", "elements")


def merge(*runs: Runs, out: str | os.PathLike[str] | None = None) -> Results:
    """One run from shards, or from runs of different back ends. It warns of any shard that is missing."""
    sources, folder = sources_of(runs), Path(out) if out else None
    with store.reserved(folder):
        merged = join(sources)
        for shortfall in shortfalls(merged.info, "The merged run"):
            warnings.warn(shortfall, stacklevel=2)
        return store.save(merged, folder) if folder else merged


def join(sources: Sequence[Source], columns: Sequence[str] = tuple(RESULT_COLUMNS)) -> Results:
    """Findings are brought together only if `columns` has `finding`."""
    _check_alike(sources)
    if len(sources) == 1:
        return sources[0].read(columns)
    regroup = "finding" in columns
    parts = [source.read(list(dict.fromkeys([*columns, *_FOR_GROUPING * regroup]))) for source in sources]
    table = pd.concat([part.table for part in parts], keys=range(len(parts)), names=["part"]).reset_index("part")
    table = table.reset_index(drop=True)
    findings = pd.concat([part.findings for part in parts], ignore_index=True)
    is_split = table.groupby(["backend", "op"])["part"].transform("nunique") > 1
    _check_disjoint(table[is_split], sources)
    if regroup:
        table["finding"], findings = _regrouped(table, is_split, findings)
    return Results(table[list(columns)], findings, _joined_info([part.info for part in parts]))


def settings_in(info: Info) -> dict[str, Any]:
    """What all parts of a run must have in common."""
    selection = selection_in(info)
    settings = {name: selection.get(name) for name in ("profile", "dtypes", "examples")}
    settings["seed"] = info.get("seed") if selection.get("examples") else None
    settings |= {name: info.get("versions", {}).get(name) for name in ("dtconform", "torch")}
    for backend, facts in (info.get("backends") or {}).items():
        settings[f"version of {backend}"] = facts.get("version")
    for backend, shards in shards_in(info).items():
        settings |= {f"number of shards on {backend}": shards["of"], f"ops on {backend}": selection.get("ops")}
    return settings


def _check_alike(sources: Sequence[Source]) -> None:
    seen: dict[str, tuple[Any, Source]] = {}
    for source in sources:
        for name, value in settings_in(source.info).items():
            first, other = seen.setdefault(name, (value, source))
            if value != first:
                difference = f"{name}: {first!r} and {value!r}"
                raise UsageError(
                    f"{other.name} and {source.name} are not parts of one run; they differ in {difference}"
                )


def _check_disjoint(rows: pd.DataFrame, sources: Sequence[Source]) -> None:
    first = rows.groupby(["backend", "case_id"])["part"].transform("first")
    if len(twice := rows[rows["part"] != first]):
        one, other = sources[first[twice.index[0]]], sources[twice["part"].iloc[0]]
        backend = twice["backend"].iloc[0]
        raise UsageError(f"{one.name} and {other.name} are not parts of one run; they share cases on {backend}")


def _regrouped(table: pd.DataFrame, is_split: pd.Series, findings: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """An op that lies in several parts is grouped anew, as one plain run would. What was shrunk stays so."""
    split, found = group_findings(table[is_split])
    places = pd.MultiIndex.from_frame(split[["backend", "op"]].drop_duplicates())
    is_stale = pd.MultiIndex.from_frame(findings[["backend", "op"]]).isin(places)
    best = findings[is_stale].sort_values("shrunk", ascending=False, kind="stable").drop_duplicates("finding")
    known = {finding["finding"]: finding for finding in records(best)}
    anew = [{**known.get(f["finding"], f), "cases": f["cases"], "dtypes": f["dtypes"]} for f in found]
    ids = table["finding"].mask(is_split, split["finding"])
    return ids, pd.concat([findings[~is_stale], findings_frame(anew)], ignore_index=True)


def _union(lists: Sequence[Sequence[Any] | None]) -> list[Any]:
    return list(dict.fromkeys(member for members in lists for member in members or ()))


def _joined_info(infos: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    selections = list(map(selection_in, infos))
    ops = [selection.get("ops") for selection in selections]
    joined = {
        **infos[0],
        "started": min(info["started"] for info in infos),
        "seconds": round(sum(info.get("seconds", 0) for info in infos), 1),
        "selection": {
            **selections[0],
            "backends": _union(list(map(backends_in, infos))),
            "ops": _union(ops) if all(ops) else [],  # none stands for all
            "imports": _union([selection.get("imports") for selection in selections]),
            "shard": None,
        },
        "backends": {name: facts for info in infos for name, facts in (info.get("backends") or {}).items()},
        "shards": _incomplete(infos),
        "gaps": _union([info.get("gaps") for info in infos]),
    }
    if stopped := [info["unfinished"] for info in infos if "unfinished" in info]:
        joined["unfinished"] = sum(stopped)
    if gates := [info["expectations"] for info in infos if "expectations" in info]:
        remarks = {(remark["backend"], remark["text"]): remark for info in infos for remark in remarks_in(info)}
        joined["expectations"] = {**gates[0], "remarks": list(remarks.values())}
    return {key: value for key, value in joined.items() if value or key not in ("shards", "gaps")}


def _incomplete(infos: Sequence[Info]) -> dict[str, Shards]:
    joined: dict[str, Shards] = {}
    for info in infos:
        for backend, shards in shards_in(info).items():
            held = joined[backend]["held"] if backend in joined else []
            joined[backend] = Shards(held=sorted({*held, *shards["held"]}), of=shards["of"])
    return {backend: shards for backend, shards in joined.items() if len(shards["held"]) < shards["of"]}
