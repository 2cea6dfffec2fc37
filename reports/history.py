"""Sorting folders into runs, oldest first. Shards of one run go together."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from dtconform.reference.errors import UsageError
from dtconform.reports.merging import settings_in
from dtconform.reports.runs import Runs, Source, sources_of
from dtconform.reports.shortfalls import shards_in

Parts = list[Source]
"""One run: a whole one, or its shards in the order that they started."""

_ONE_NIGHT = pd.Timedelta(hours=12)


def history_of(runs: Runs) -> list[Parts]:
    """Runs that started in the same second keep the order that they were given in."""
    sources = sorted(sources_of(runs), key=lambda source: source.started)
    history, alike = [], defaultdict(list)
    for source in sources:
        if shards_in(source.info):
            alike[json.dumps(settings_in(source.info), sort_keys=True)].append(source)
        else:
            history.append([source])
    history += [parts for shards in alike.values() for parts in _nights(shards)]
    return sorted(history, key=lambda parts: sources.index(parts[0]))


def one_run(runs: Runs) -> Parts:
    first, *others = history_of(runs)
    if others:
        raise UsageError(f"{first[0].name} and {others[0][0].name} are different runs; name one, or its shards")
    return first


def name_of(parts: Parts) -> str:
    return parts[0].name + f" and {len(parts) - 1} more" * (len(parts) > 1)


def _overlap(shards: Sequence[Source]) -> bool:
    held = [(name, index) for shard in shards for name, of in shards_in(shard.info).items() for index in of["held"]]
    return len(set(held)) < len(held)


def _nights(shards: Parts) -> Iterator[Parts]:
    """Shards with the same settings are one run, unless a number comes twice."""
    several, night = _overlap(shards), shards[:1]
    for shard in shards[1:]:
        if several and (_overlap([*night, shard]) or shard.started - night[0].started > _ONE_NIGHT):
            yield night
            night = []
        night.append(shard)
    yield night
