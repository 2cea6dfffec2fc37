"""What a run lacks of its selection, from run.json alone: cases that it never reached, and shards."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypedDict

from dtconform.reports.text import plural

Info = Mapping[str, Any]


class Shards(TypedDict):
    held: list[int]
    of: int


def selection_in(info: Info) -> Mapping[str, Any]:
    return info.get("selection") or {}


def backends_in(info: Info) -> list[str]:
    """Those that the run was asked for. Checks of dtype functions name none."""
    return list(dict.fromkeys([*(selection_in(info).get("backends") or ()), *(info.get("backends") or ())]))


def shards_in(info: Info) -> dict[str, Shards]:
    """For each back end of a shard, or of a merged run that still lacks some."""
    if shard := selection_in(info).get("shard"):
        return {backend: Shards(held=[shard[0]], of=shard[1]) for backend in backends_in(info)}
    return info.get("shards", {})


def missing_shards(info: Info) -> list[str]:
    lacking = defaultdict(list)
    for backend, shards in shards_in(info).items():
        if missing := [str(index) for index in range(1, shards["of"] + 1) if index not in shards["held"]]:
            lacking[f"shard{'s' * (len(missing) > 1)} {', '.join(missing)} of {shards['of']}"].append(backend)
    return [f"is missing {which}, whose cases did not run on {', '.join(names)}" for which, names in lacking.items()]


def unfinished(info: Info) -> list[str]:
    count = info.get("unfinished")
    when = f"with {plural(count, 'case')} not run" if count else "after its last case, before it was stored"
    return [] if count is None else [f"is unfinished: it stopped {when}"]


def shortfalls(info: Info, subject: str = "The run") -> list[str]:
    return [f"{subject} {lack}." for lack in unfinished(info) + missing_shards(info)]
