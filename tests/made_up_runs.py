"""Runs written by hand, which cost no torch."""

import signal

from click.testing import CliRunner

from dtconform.conformance.cli import main
from dtconform.reports import schema, store
from dtconform.reports.findings import group_findings
from dtconform.reports.results import Results

SCRIPT = "import torch\n\nassert torch.add(1, 1) == 3  # </script> × \\n\n"
HOSTILE = "</script><img src=x onerror=alert(1)>&amp; | `a` ``b``\n# **c** [d](http://e) @f $g$ \\"


def row(case_id, verdict="pass", op="add", backend="one", **cells):
    """`verdict` is a status, then perhaps a kind."""
    status, _, kind = verdict.partition(" ")
    usual = {"operands": "float32; int32", "ulps": float("nan"), "seconds": 0.1, "elements": 1, "case": "{}"}
    usual |= {"call": f"{op}({case_id})", "symptom": kind and f"wrong {kind}"}
    usual |= dict.fromkeys(("causes", "traits"), "")
    return {**usual, "case_id": case_id, "op": op, "backend": backend, "status": status, "kind": kind, **cells}


def unreached(case_id, **cells):
    return row(case_id, "not-run", stage=schema.UNFINISHED, **cells)


def run_of(*rows, day=1, folder=None, torch="2.13", seed=0, script=SCRIPT, **selection):
    backends = selection.setdefault("backends", list(dict.fromkeys(row["backend"] for row in rows)))
    table, findings = group_findings(schema.results_frame(rows))
    info = {
        "format_version": schema.FORMAT_VERSION,
        "started": f"2027-01-{day:02}T02:00:00+00:00",
        "selection": {"profile": "ci", "ops": [], "dtypes": [], "examples": 0, "shard": None} | selection,
        "seed": seed,
        "versions": {"dtconform": "1", "torch": torch},
        "backends": {backend: {"version": "1.0"} for backend in backends},
    }
    if unfinished := int((table["stage"] == schema.UNFINISHED).sum()):
        info["unfinished"] = unfinished
    results = Results(table, schema.findings_frame({**finding, "script": script} for finding in findings), info)
    if folder is None:
        return results
    with store.reserved(folder):
        return store.save(results, folder)


def command(*arguments):
    """In this process, which is quicker than in another."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)
