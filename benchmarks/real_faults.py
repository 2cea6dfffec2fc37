"""Find some real faults by sweeps, run the script of each, and write docs/faults.md.

Given the names of back ends, it rewrites only their sections.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rich.progress import Progress

from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.engine import refs_of, run_subjects
from dtconform.conformance.repro import reproduce
from dtconform.conformance.selection import select_cases
from dtconform.conformance.settings import Settings
from dtconform.conformance.subjects import CaseSubject
from dtconform.conformance.workers import Workers, describe

PAGE = Path(__file__).parent.parent / "docs/faults.md"

# The op and dtypes whose `full` profile is swept; then the kind of the fault to show, and a pattern for its call.
SWEEPS = {
    "cpu": [("log_softmax", "bf16", "value", "")],
    "meta": [("mm", "f16,f32", "accepts-invalid", ""), ("pow", "bool", "dtype", "True|False")],
    "fake": [("copysign", "f32", "layout", ""), ("soft_margin_loss", "bf16,f32", "dtype", "")],
    "inductor": [
        ("remainder", "i64,bool", "error", r"\(int64.*, bool"),
        ("ldexp", "f16,f32", "dtype", r"\(float16.*, float32"),
        ("amin", "u8", "value", ""),
        ("floor_divide", "f32", "value", r"\], float32"),
        ("mul", "f32", "value", r", 0\)"),
        ("sum", "f16", "error", "dtype=bool"),
        ("channel_shuffle", "f32", "layout", "channels-last"),
        ("div", "i64", "crash", "trunc"),
    ],
    "onnxruntime": [
        ("amax", "f32", "value", ""),
        ("pow", "i64,f32", "dtype", r"\(int64.*, float32"),
        ("argmax", "f32", "shape", "keepdim"),
        ("mul", "f64", "value", r", 0\.1\)"),
        ("log1p", "f32", "value", ""),
        ("sum", "bf16", "dtype", r"\]\)"),
    ],
    "torchscript": [("max.other", "f32", "value", "backward")],
    "onednn": [("mul", "i32", "dtype", r"2\.5")],
    "torch-mlir": [("sum", "u8", "value", ""), ("sum", "bf16", "value", r"\[\d{4,}\]")],
    "iree": [("sum", "u8", "value", r"\]\)")],
    "tvm": [("div", "i32", "dtype", r"\], int32.*\]\)"), ("sum", "bf16", "value", r"\[\d{4,}\]")],
    "openvino": [("cat", "i64", "value", "")],
    "executorch": [("nonzero", "i64", "value", "")],
}


def sections(backend: str, workers: Workers) -> Iterator[str]:
    yield f"## `{backend}` ({workers.call(describe, BackendRef(backend)).version})"
    for op, dtypes, kind, pattern in SWEEPS[backend]:
        settings = Settings.of(backends=backend, ops=op, dtypes=dtypes, profile="full", shrink=False, timeout=300)
        subjects = {case.id: CaseSubject(case) for case in select_cases(settings)}
        refs, quiet = refs_of(settings), Progress(disable=True)
        table = run_subjects(list(subjects.values()), refs, settings, quiet, workers).table
        found = table[(table["kind"] == kind) & table["call"].str.contains(pattern)]
        found = found.sort_values("chain", kind="stable")  # a lone op, if one shows it
        if found.empty:
            print(f"{backend}: the sweep of {op} did not meet its fault", file=sys.stderr)
            continue
        shrinking = settings.model_copy(update={"shrink": True, "shrink_budget": 6})
        results = run_subjects([subjects[found["case_id"].iloc[0]]], refs, shrinking, quiet, workers)
        script = reproduce(results, results.findings.loc[0, "finding"])
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "script.py")).write_text(script, encoding="utf-8")
            if subprocess.run([sys.executable, file], capture_output=True, check=False).returncode != 1:
                print(f"{backend}: the script of {op} does not show its fault", file=sys.stderr)
                continue
        lines = results.finding_blocks()[0].splitlines()[1:]
        yield "\n".join([f"### `{op}`: {kind}", "", "```", *(line.strip() for line in lines), "```"])
        yield f"<details><summary>Script</summary>\n\n```py\n{script}```\n\n</details>"


def main() -> None:
    parts = [
        "# Real faults",
        "A sample of what the `full` profile finds. Each script exits 1 while its fault is there, and did so when\n"
        "`python benchmarks/real_faults.py` wrote this page.",
    ]
    for backend in SWEEPS:
        if backend in (sys.argv[1:] or SWEEPS):
            with Workers(1) as workers:
                parts += sections(backend, workers)
        else:
            parts += [
                text.strip() for text in re.findall(rf"(?ms)^## `{backend}`.*?(?=^## |\Z)", PAGE.read_text("utf-8"))
            ]
    # Compilers' messages name the folder that they are installed in.
    PAGE.write_text(re.sub(r"/\S+/site-packages/", "", "\n\n".join(parts)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
