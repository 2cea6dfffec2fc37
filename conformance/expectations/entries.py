"""What an expectations file holds: entries, and records of what was checked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import VERSION_PATTERN

from dtconform.conformance.expectations.patterns import Cases, Mask, Pattern, union
from dtconform.conformance.expectations.spelling import PATTERN_KEYS, read_pattern
from dtconform.conformance.selection import find_ops
from dtconform.conformance.settings import PROFILES, Scope
from dtconform.conformance.toml_input import keyed, one_of, plain, text, texts
from dtconform.opdb.registry import find_op
from dtconform.reference.calls import KINDS
from dtconform.reference.errors import UsageError, unknown_name

XFAIL, SKIP, UNSUPPORTED, CHECKED = "xfail", "skip", "unsupported", "checked"
SECTIONS = (XFAIL, SKIP, UNSUPPORTED, CHECKED)
ALTERNATIVES = "any_of"

_CONDITIONS = ("versions", "device", "instruction_set")
_COMMON_KEYS = ("backend", "op", "test", "reason", "link", *PATTERN_KEYS, ALTERNATIVES, *_CONDITIONS)
_OWN_KEYS = {XFAIL: ("kind", "flaky"), SKIP: ("kind",), UNSUPPORTED: ("flaky",)}
_INSTRUCTION_SETS = ("DEFAULT", "NO AVX", "AVX2", "AVX512", "VSX", "Z VECTOR", "SVE128", "SVE256")
"""What `torch.backends.cpu.get_cpu_capability` returns."""


@dataclass(frozen=True)
class Conditions:
    versions: Mapping[str, SpecifierSet]
    devices: list[str]
    instruction_sets: list[str]

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Conditions:
        devices, sets = (texts(key, table[key]) if key in table else [] for key in ("device", "instruction_set"))
        try:
            versions = {plain(name): SpecifierSet(wanted) for name, wanted in table.get("versions", {}).items()}
        except (InvalidSpecifier, AttributeError, TypeError):
            raise UsageError(f'`versions` must read like {{ torch = "<2.14" }}, not {table["versions"]!r}') from None
        return cls(
            versions,
            [one_of("device", device, ("cpu", "cuda", "meta", "mps", "xpu", "privateuseone")) for device in devices],
            [one_of("instruction set", name, _INSTRUCTION_SETS) for name in sets],
        )

    def hold(self, info: Mapping[str, Any], backend: str) -> bool:
        """`info` is the content of a run's run.json."""
        facts = info["backends"][backend]
        known = {**info["versions"], "backend": facts["version"]}
        return (
            (not self.devices or facts["device"].partition(":")[0] in self.devices)
            and (not self.instruction_sets or info["cpu"]["instruction_set"] in self.instruction_sets)
            and all(wanted.contains(_version(name, known), prereleases=True) for name, wanted in self.versions.items())
        )


def _version(name: str, known: Mapping[str, str]) -> str:
    try:
        stated = known[name] if name in known else _installed_version(name)
    except metadata.PackageNotFoundError:
        names = [*known, *(distribution.name for distribution in metadata.distributions())]
        raise unknown_name("package", name, names, "`versions` takes python, backend and installed packages.") from None
    if found := re.search(rf"\b{VERSION_PATTERN}", stated, re.VERBOSE | re.IGNORECASE):
        return found.group()
    raise UsageError(f"the version of {name} is {stated!r}, which has no number to compare")


_installed_version = cache(metadata.version)


@dataclass(frozen=True, eq=False)
class Entry:
    section: str
    place: str
    """The file, the line and the entry, for messages."""
    backend: str
    op: str
    """An op's name, or the id of a test that checks a function."""
    kind: str
    reason: str
    flaky: bool
    pattern: Pattern
    alternatives: tuple[Pattern, ...]
    conditions: Conditions

    @classmethod
    def read(cls, section: str, given: Any, place: str) -> Entry:
        table = keyed(given, (*_COMMON_KEYS, *_OWN_KEYS[section]))
        if "op" in table and "test" in table:
            raise UsageError("an entry has an `op` or a `test`, not both")
        alternatives, flaky = table.get(ALTERNATIVES, [{}]), table.get("flaky", False)
        if not (isinstance(alternatives, list) and alternatives):
            raise UsageError(f"`{ALTERNATIVES}` must be a list of tables, not {alternatives!r}")
        if not isinstance(flaky, bool):
            raise UsageError(f"`flaky` must be true or false, not {flaky!r}")
        has_kind = section == XFAIL or "kind" in table
        return cls(
            section,
            place,
            text("backend", table.get("backend")),
            text("test", table["test"]) if "test" in table else _op_name(text("op", table.get("op"))),
            one_of("kind", text("kind", table.get("kind")), KINDS) if has_kind else "",
            text("reason", table.get("reason")),
            flaky,
            read_pattern(table),
            tuple(read_pattern(keyed(alternative, PATTERN_KEYS)) for alternative in alternatives),
            Conditions.read(table),
        )

    def matching(self, cases: Cases) -> Mask:
        return cases.matching(self.pattern) & union(map(cases.matching, self.alternatives))


def _op_name(word: str) -> str:
    with suppress(UsageError):  # a large file has thousands of names, nearly all of them exact
        return find_op(word).name
    ops = find_ops([word])
    if len(ops) > 1:
        raise UsageError(f"an entry names one op, and {word!r} stands for {len(ops)}")
    return ops[0].name


@dataclass(frozen=True, eq=False)
class Checked:
    """Cases that an update saw. Those that no entry names were supported then."""

    backend: str
    scope: Scope
    dtconform: str
    ops: frozenset[str]

    @classmethod
    def read(cls, given: Any) -> Checked:
        table = keyed(given, ("backend", "profile", "dtypes", "dtconform", "ops"))
        profile = one_of("profile", text("profile", table.get("profile")), PROFILES)
        return cls(
            text("backend", table.get("backend")),
            Scope.of(profile, texts("dtypes", table["dtypes"]) if "dtypes" in table else ()),
            text("dtconform", table.get("dtconform")),
            frozenset(map(_op_name, texts("ops", table.get("ops")))),
        )
