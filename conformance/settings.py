"""The settings of a run, checked once for every front door."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import loky
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dtconform.conformance.toml_input import keyed, one_of
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError

PROFILES = ("quick", "ci", "full")
"""Each contains the one before."""
DEFAULT_BACKENDS = ("cpu", "meta")
DEFAULT_TIMEOUT = 60.0
DEFAULT_SHRINK_BUDGET = 60.0
_MOST_DEFAULT_JOBS = 8
"""Each worker takes about half a gigabyte."""
_MOST_JOBS, _MOST_EXAMPLES = 1024, 100_000


def _between_commas(text: str) -> list[str]:
    """Those within brackets do not count."""
    parts: list[str] = []
    for piece in text.split(","):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
    return parts


def _several(given: Any) -> list[Any]:
    """One item or many, where text may also list names with commas."""
    items = given if isinstance(given, list | tuple | set | frozenset) else [] if given is None else [given]
    return [
        part for item in items for part in (map(str.strip, _between_commas(item)) if isinstance(item, str) else [item])
    ]


def _shard(given: Any) -> tuple[int, int]:
    text = "/".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    numbers = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not (numbers and 1 <= int(numbers[1]) <= int(numbers[2])):
        raise ValueError("a shard is I/N, with I from 1 to N")
    return int(numbers[1]), int(numbers[2])


@dataclass(frozen=True)
class Scope:
    """Which of an op's fixed cases."""

    profile: str
    dtypes: frozenset[str] = frozenset()
    """None named means any."""

    @classmethod
    def of(cls, profile: str, dtypes: Iterable[object]) -> Scope:
        return cls(profile, frozenset(dt.lookup(spelling).name for spelling in dtypes))

    def contains(self, other: Scope) -> bool:
        has_dtypes = not self.dtypes or frozenset() < other.dtypes <= self.dtypes
        return has_dtypes and PROFILES.index(self.profile) >= PROFILES.index(other.profile)


DEFAULT_SCOPE = Scope("ci")


def names_of(given: Any) -> list[str] | None:
    """Ops or dtypes as text, be they names or the objects of torch or NumPy."""
    if given is None:
        return None
    members = _several(given) if isinstance(given, str) else given
    return [member.__name__ if str(member).startswith("<") else str(member) for member in members]


class Supported(BaseModel):
    """What a back end says that it supports. None stands for all."""

    ops: Annotated[list[str] | None, BeforeValidator(_several)] = None
    dtypes: Annotated[list[str] | None, BeforeValidator(_several)] = None


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    backends: Annotated[list[Any], BeforeValidator(_several), Field(min_length=1)] = list(DEFAULT_BACKENDS)
    ops: Annotated[list[str], BeforeValidator(_several)] = []
    dtypes: Annotated[list[Any], BeforeValidator(_several)] = []
    profile: Annotated[str, AfterValidator(lambda name: one_of("profile", name, PROFILES))] = DEFAULT_SCOPE.profile
    examples: int = Field(0, ge=0, le=_MOST_EXAMPLES)
    seed: int = 0
    jobs: int = Field(default_factory=lambda: min(loky.cpu_count(), _MOST_DEFAULT_JOBS), ge=1, le=_MOST_JOBS)
    timeout: float = Field(DEFAULT_TIMEOUT, gt=0, le=10**6)
    pack: bool = True
    shrink: bool = True
    shrink_budget: float = Field(DEFAULT_SHRINK_BUDGET, ge=0)
    out: Path | None = None
    resume: bool = False
    shard: Annotated[tuple[int, int] | None, BeforeValidator(_shard)] = None
    scheduler: str | None = None
    replay: Annotated[
        list[Path], BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)
    ] = []
    imports: Annotated[list[str], BeforeValidator(_several)] = []
    supports: dict[str, Annotated[Supported, BeforeValidator(lambda table: keyed(table, Supported.model_fields))]] = {}
    expectations: Path | None = None
    update_expectations: bool = False
    usual: Scope = DEFAULT_SCOPE
    """What the project's gate runs when nothing narrows it."""

    @property
    def scope(self) -> Scope:
        return Scope.of(self.profile, self.dtypes)

    @classmethod
    def of(cls, **given: Any) -> Settings:
        """None stands for the default."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problems = (f"{problem['loc'][0]}={problem['input']!r}: {problem['msg']}" for problem in error.errors())
            raise UsageError("; ".join(problems).replace("Value error, ", "")) from None
