"""The settings of a run, checked once for every front door."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import loky
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dtconform.reference.errors import UsageError

DEFAULT_BACKENDS = ("cpu", "meta")
DEFAULT_TIMEOUT = 60.0
DEFAULT_SHRINK_BUDGET = 60.0
_MOST_DEFAULT_JOBS = 8
"""Each worker takes about half a gigabyte."""


def _several(given: Any) -> list[Any]:
    """One item or many, where text may also list names with commas."""
    items = given if isinstance(given, list | tuple | set | frozenset) else [] if given is None else [given]
    return [part for item in items for part in (map(str.strip, item.split(",")) if isinstance(item, str) else [item])]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    backends: Annotated[list[Any], BeforeValidator(_several), Field(min_length=1)] = list(DEFAULT_BACKENDS)
    ops: Annotated[list[str], BeforeValidator(_several)] = []
    dtypes: Annotated[list[Any], BeforeValidator(_several)] = []
    profile: Literal["quick", "ci", "full"] = "ci"
    examples: int = Field(0, ge=0)
    seed: int = 0
    jobs: int = Field(default_factory=lambda: min(loky.cpu_count(), _MOST_DEFAULT_JOBS), ge=1)
    timeout: float = Field(DEFAULT_TIMEOUT, gt=0, le=10**6)
    pack: bool = True
    shrink: bool = True
    shrink_budget: float = Field(DEFAULT_SHRINK_BUDGET, ge=0)
    out: Path | None = None

    @classmethod
    def of(cls, **given: Any) -> Settings:
        """None stands for the default."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problems = (f"{problem['loc'][0]}={problem['input']!r}: {problem['msg']}" for problem in error.errors())
            raise UsageError("; ".join(problems)) from None
