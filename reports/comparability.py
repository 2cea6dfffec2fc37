"""How two runs differ apart from their verdicts: in versions, machine and selection."""

from collections.abc import Iterator

import pandas as pd

from dtconform.reports.shortfalls import Info, missing_shards, selection_in, shards_in

_PROFILES = ("quick", "ci", "full")
_INCIDENTAL = {"backends", "shard", "examples", "replay", "imports", "pack", "shrink", "timeout"}
"""Parts of a selection that leave its fixed cases as they are, or that are reported apart."""


def versions_in(info: Info) -> dict[str, str]:
    """Everything outside the cases that could change a verdict."""
    backends = {f"back end {name}": facts.get("version") for name, facts in (info.get("backends") or {}).items()}
    machine = {"CPU": " ".join((info.get("cpu") or {}).values()), "GPU": info.get("gpu")}
    return {name: str(fact) for name, fact in {**info.get("versions", {}), **backends, **machine}.items() if fact}


def changed_versions(old: Info, new: Info) -> pd.DataFrame:
    was, now = versions_in(old), versions_in(new)
    rows = [(name, was[name], now[name]) for name in now if was.get(name, now[name]) != now[name]]
    return pd.DataFrame(rows, columns=["what", "was", "now"], dtype="str")


def obstacles(old: Info, new: Info) -> Iterator[str]:
    """Why a difference between the runs may not be the compiler's doing."""
    for name in sorted((selection_in(old).keys() & selection_in(new).keys()) - _INCIDENTAL):
        was, now = (_spelt(selection_in(info).get(name)) for info in (old, new))
        if was != now:
            yield f"the selection's {name} changed from {was} to {now}"
    was_on, now_on = versions_in(old), versions_in(new)
    for name in ("dtconform", "CPU", "GPU"):
        if name in was_on and was_on[name] != now_on.get(name, was_on[name]):
            yield f"{name} changed from {was_on[name]} to {now_on[name]}"
    if _holds_other_shards(old, new) or _holds_other_shards(new, old):
        yield "they hold different shards"


def absence_is_loss(old: Info, new: Info) -> bool:
    """Whether a case that only the old run has was dropped, rather than drawn, replayed or renamed."""
    was, now = selection_in(old), selection_in(new)
    dtypes, profiles = was.get("dtypes"), [was.get("profile"), now.get("profile")]
    fewer_dtypes = bool(now.get("dtypes")) and not (dtypes and set(dtypes) <= set(now["dtypes"]))
    smaller = set(profiles) <= set(_PROFILES) and _PROFILES.index(str(profiles[1])) < _PROFILES.index(str(profiles[0]))
    same_release = versions_in(old).get("dtconform") == versions_in(new).get("dtconform")
    all_fixed = same_release and not (was.get("examples") or was.get("replay"))
    return all_fixed or fewer_dtypes or smaller or _holds_other_shards(old, new)


def _holds_other_shards(old: Info, new: Info) -> bool:
    return bool(missing_shards(new)) and shards_in(old) != shards_in(new)


def _spelt(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(sorted(map(str, value))) or "all"
    return "none" if value is None else str(value)
