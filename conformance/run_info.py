"""What a run records of itself in run.json, and whether another may carry it on."""

from __future__ import annotations

import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from typing import Any

import torch

from dtconform.conformance.settings import Settings, names_of
from dtconform.conformance.workers import BackendInfo
from dtconform.reports import schema

_AS_GIVEN = {"ops", "profile", "examples", "pack", "shrink", "timeout", "imports", "shard", "replay"}
_DECISIVE = ("format_version", "selection", "seed", "versions", "backends", "cpu", "gpu")


def describe_run(settings: Settings, infos: Sequence[BackendInfo], started: datetime) -> dict[str, Any]:
    on_gpu = any(info.device.startswith("cuda") for info in infos) and not settings.scheduler
    return {
        "format_version": schema.FORMAT_VERSION,
        "started": started.isoformat(timespec="seconds"),
        "selection": {
            "backends": [info.name for info in infos],
            "dtypes": names_of(settings.dtypes),
            **settings.model_dump(mode="json", include=_AS_GIVEN),
        },
        "seed": settings.seed,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in ("dtconform", "torch", "numpy")},
        "backends": {
            info.name: {
                "version": info.version,
                "device": info.device,
                "promises": info.promises and asdict(info.promises),
            }
            for info in infos
        },
        "cpu": {"machine": platform.machine(), "instruction_set": torch.backends.cpu.get_cpu_capability()},
        "gpu": torch.cuda.get_device_name() if on_gpu else None,
    }


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Those that could change a verdict."""
    return [text for key in _DECISIVE for text in _differences(key, stored.get(key), wanted[key])]


def _differences(name: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in (key for key in old if key in new):
            yield from _differences(key if name == "selection" else f"{name}.{key}", old[key], new[key])
    elif old != new:
        yield f"{name} was {json.dumps(old)} and is now {json.dumps(new)}"
