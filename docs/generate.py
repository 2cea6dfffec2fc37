"""Write the op list, the table of ATen names and the table of promises. Run it after changing what they list."""

import json
from dataclasses import astuple, fields
from functools import partial
from pathlib import Path

from dtconform.conformance.backend import Promises
from dtconform.conformance.backends.jax_counterparts import COUNTERPARTS
from dtconform.conformance.catalogue import BUILT_IN as BACKENDS
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.isolation import in_child
from dtconform.opdb.aten import survey
from dtconform.opdb.ops import BUILT_IN, FAMILIES

ROOT = Path(__file__).parent.parent
_COLUMNS = ("Op", "Valid dtypes", "Result dtype", "Layout", "Accuracy", "JAX")


def op_list() -> str:
    covered = sum(op.name in COUNTERPARTS for op in BUILT_IN)
    lines = [
        "# Ops",
        "",
        f"The database has {len(BUILT_IN)} ops, of which {covered} have a JAX counterpart. `dtconform ops --json` adds",
        "the ATen overloads that each reaches. `python docs/generate.py` writes this page.",
    ]
    for family, ops in FAMILIES.items():
        lines += ["", f"## {family.replace('_', ' ').capitalize()}", "", f"| {' | '.join(_COLUMNS)} |"]
        lines.append("|---" * len(_COLUMNS) + "|")
        for op in sorted(ops, key=lambda op: op.name):
            name, *rules = op.facts().values()
            lines.append(f"| `{name}` | {' | '.join(rules)} | {'yes' * (name in COUNTERPARTS)} |")
    return "\n".join(lines) + "\n"


def aten_table() -> str:
    rows = [f"  {json.dumps(name)}: {json.dumps(names)}" for name, names in sorted(survey(BUILT_IN).items())]
    return "{\n" + ",\n".join(rows) + "\n}\n"


def promise_table() -> str:
    kinds = [field.name for field in fields(Promises)]
    lines = [
        "# What each back end promises",
        "",
        "[Back ends](backends.md#promises) explains the columns. `python docs/generate.py` writes this page.",
        "",
        f"| Back end | {' | '.join(kind.replace('_', ' ') for kind in kinds)} | dynamic shapes |",
        "|---" * (len(kinds) + 2) + "|",
    ]
    for name in BACKENDS:
        kept = in_child(partial(_promised, name), timeout=300)  # some compilers cannot share a process
        assert isinstance(kept, list), kept
        lines.append(f"| `{name}` | {' | '.join({True: 'yes', False: ''}.get(cell, cell) for cell in kept)} |")
    return "\n".join(lines) + "\n"


def _promised(name: str) -> list[bool | str]:
    backend = BackendRef("command[run=any]" if name == "command" else name).make()
    return [*astuple(backend.promises), backend.dynamic_shapes]


GENERATED = {
    ROOT / "docs/ops.md": op_list,
    ROOT / "opdb/aten_names.json": aten_table,
    ROOT / "docs/promises.md": promise_table,
}

if __name__ == "__main__":
    for path, content in GENERATED.items():
        path.write_text(content(), encoding="utf-8")
