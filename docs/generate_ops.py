"""Write docs/ops.md and opdb/aten_names.json from the op entries. Run it after changing an entry."""

import json
from pathlib import Path

from dtconform.conformance.backends.jax_counterparts import COUNTERPARTS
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
        "the ATen overloads that each reaches. `python docs/generate_ops.py` writes this page.",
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


GENERATED = {ROOT / "docs/ops.md": op_list, ROOT / "opdb/aten_names.json": aten_table}

if __name__ == "__main__":
    for path, content in GENERATED.items():
        path.write_text(content(), encoding="utf-8")
