"""Reading the TOML files that people write, with errors that say where the fault is and what was meant."""

from __future__ import annotations

import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from dtconform.reference.errors import UsageError, unknown_name

_MOST_BYTES = 50_000_000
"""About 200,000 entries."""


@contextmanager
def located(place: object) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    """The text, with plain line ends and no byte-order mark, and what it holds."""
    try:
        if (size := path.stat().st_size) > _MOST_BYTES:
            raise UsageError(f"{path} has {size:,} bytes, and the limit is {_MOST_BYTES:,}")
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8, which TOML must be ({error.reason} at byte {error.start})") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


@cache
def plain(word: str) -> str:
    """Without the differences that mean nothing in a key or a name."""
    return word.strip().casefold().replace("-", "_")


def one_of(what: str, word: str, known: Collection[str]) -> str:
    for name in known:
        if plain(name) == plain(word):
            return name
    raise unknown_name(what, word, known, f"Valid: {', '.join(known)}.")


def keyed(table: Any, known: Collection[str]) -> dict[str, Any]:
    """The table under the known spellings of its keys."""
    if not isinstance(table, dict):
        raise UsageError(f"expected a table, not {table!r}")
    found: dict[str, Any] = {}
    for key, value in table.items():
        if (name := one_of("key", key, known)) in found:
            raise UsageError(f"the key {name!r} is given twice")
        found[name] = value
    return found


def text(key: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise UsageError(f"`{key}` is missing" if value is None else f"`{key}` must be some text, not {value!r}")
    return value.strip()


def texts(key: str, value: Any) -> list[str]:
    """One text, or a list of some."""
    return [text(key, item) for item in (value if isinstance(value, list) and value else [value])]
