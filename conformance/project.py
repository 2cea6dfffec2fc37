"""The user's project: `[tool.dtconform]` in its pyproject.toml, which the command line and the plugin share."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dtconform.conformance.selection import find_ops, import_modules
from dtconform.conformance.settings import Settings
from dtconform.conformance.support import Support
from dtconform.conformance.toml_input import keyed, located, plain, read_toml

DEFAULT_EXPECTATIONS = "dtconform-expectations.toml"
_NOT_SETTINGS = ("update_expectations", "usual", "resume", "shard", "scheduler", "replay")
_KEYS = [name for name in Settings.model_fields if name not in _NOT_SETTINGS]


@dataclass(frozen=True)
class Project:
    root: Path
    table: dict[str, Any]

    @classmethod
    def open(cls, start: Path, imports: Sequence[str] = (), rootless: Path | None = None) -> Project:
        """The nearest project at or above `start`, with its modules and these imported.

        Where there is no pyproject.toml, its root is `rootless` or `start`.
        """
        file = next((f / "pyproject.toml" for f in (start, *start.parents) if (f / "pyproject.toml").is_file()), None)
        root, table = file.parent if file else rootless or start, {}
        # Workers inherit the path, and find the project's back ends from whichever folder it is run.
        sys.path += [folder for folder in dict.fromkeys(map(str, (start, root))) if folder not in sys.path]
        given = Settings.of(imports=imports).imports
        import_modules(given)
        if file:
            content = read_toml(file)[1]
            with located(f"{file}: [tool.dtconform]"):
                table = _checked(
                    next((v for k, v in content.get("tool", {}).items() if plain(k) == "dtconform"), {}), root
                )
        return cls(root, {**table, "imports": [*table.get("imports", []), *given]})

    def settings(self, use_expectations: bool = True, **given: Any) -> Settings:
        """What is given, and not None or an empty list, takes the place of the project's setting."""
        chosen = self.table | {name: value for name, value in given.items() if value not in (None, (), [])}
        default = self.root / DEFAULT_EXPECTATIONS
        if default.exists() or chosen.get("update_expectations"):
            chosen.setdefault("expectations", default)
        if not use_expectations:
            chosen["expectations"] = None
        return Settings.of(**chosen, usual=Settings.of(**self.table).scope)


def _checked(given: Any, root: Path) -> dict[str, Any]:
    table = keyed(given, _KEYS)
    settings = Settings.of(**table)
    import_modules(settings.imports)
    find_ops(settings.ops)
    settings.scope  # noqa: B018
    for backend, listed in settings.supports.items():
        with located(f"supports of {backend}"):
            Support.of(listed.ops, listed.dtypes)
    paths: dict[str, Path] = {name: root / table[name] for name in ("expectations", "out") if name in table}
    return {**table, **paths, "imports": settings.imports}
