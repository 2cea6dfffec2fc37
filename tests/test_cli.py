import json
import re
import shlex
import shutil

import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from helpers import ROOT, run_cli, run_python, run_script

import dtconform
from dtconform.conformance.cli import main
from dtconform.reports.schema import findings_frame

REQUIRED = ["case_id", "op", "backend", "call", "status", "kind", "expected", "actual", "message", "finding"]
PLANTED = {
    "bitwise_not": "accepts-invalid",
    "floor": "crash",
    "ceil": "error",
    "sin": "dtype",
    "cos": "shape",
    "tan": "layout",
    "clone": "alias",
    "neg": "mutation",
    "exp": "value",
    "trunc": "value",
}


@pytest.fixture
def in_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def faulty_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    ops = ",".join(PLANTED)
    done = run_cli(
        folder,
        "run",
        "--backend=unruly:faulty",
        "--op",
        ops,
        "--dtype=half",
        "--profile=full",
        "--jobs=1",
        "--shrink-budget=100",
        "--out",
        "my run",
    )
    return folder, done, dtconform.load(folder / "my run")


def test_a_fault_reads_as_one_finding_with_its_smallest_case(cli, tmp_path):
    done = cli("run", "--backend", "my_compiler:backend", "--op", "eq", "--examples", "5", "--jobs", "1")
    assert done.returncode == 1
    assert re.search(r"eq on my_compiler:backend: wrong value in \d+ cases? \(float16 with .*int", done.stdout)
    assert re.search(r"smallest +eq\(\w+\[1?\] = \[\S+\], \w+\[1?\] = \[\S+\]\)", done.stdout)
    assert re.search(r"cause +matches computing in float", done.stdout) and "1 finding in" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["dtconform-runs"]


def test_the_stored_run_and_the_summary_add_up(faulty_run):
    folder, done, results = faulty_run
    table = pd.read_parquet(folder / "my run" / "results.parquet")
    assert all(isinstance(cell, str) for name in REQUIRED for cell in table[name]) and table["case_id"].is_unique
    assert ((table["status"] == "mismatch") == (table["finding"] != "")).all()
    *counts, total = map(int, re.search(r"^unruly:faulty +([\d ]+)$", done.stdout, re.MULTILINE)[1].split())
    assert sum(counts) == total == len(table)
    assert {"format_version", "selection", "seed", "versions", "cpu", "gpu"} <= set(results.info)
    # Changing an input that requires a gradient raises.
    found = set(zip(results.findings["op"], results.findings["kind"], strict=True))
    assert found == {*PLANTED.items(), ("neg", "error")}


@pytest.mark.parametrize("op", PLANTED)
def test_a_script_fails_while_the_fault_is_there_and_no_longer(faulty_run, in_process, tmp_path, op):
    folder, done, results = faulty_run
    finding = results.findings.groupby(["op", "kind"])["finding"].first()[op, PLANTED[op]]
    assert shlex.split(re.search(f"dtconform (repro .* {finding})", done.stdout)[1]) == ["repro", "my run", finding]
    script = in_process("repro", folder / "my run", finding).stdout
    assert "dtconform" not in script and len(script.splitlines()) < 45
    for backend, status in (("unruly.faulty", 1), ("unruly.honest", 0)):
        assert run_script(tmp_path, script.replace("unruly.faulty", backend))[0] == status, script


def test_repro_takes_any_mismatched_case_and_explains_the_rest(faulty_run, in_process):
    folder, _, results = faulty_run
    by_status = results.table.groupby("status")["case_id"].last()
    assert "def inputs():" in in_process("repro", folder / "my run", by_status["mismatch"][:10]).stdout
    for identifier, complaint in ((by_status["pass"], "shows no fault"), ("zzz", "no case or finding")):
        done = in_process("repro", folder / "my run", identifier)
        assert done.exit_code == 2 and complaint in done.stderr


def test_an_existing_run_is_never_overwritten(faulty_run, in_process):
    stored = faulty_run[0] / "my run"
    before = {path.name: path.read_bytes() for path in stored.iterdir()}
    done = in_process("run", "--op", "neg", "--out", stored)
    assert done.exit_code == 2 and "already holds a run" in done.stderr
    assert {path.name: path.read_bytes() for path in stored.iterdir()} == before


def test_damaged_and_newer_runs_say_so(faulty_run, tmp_path):
    copy = shutil.copytree(faulty_run[0] / "my run", tmp_path / "copy")
    (copy / "results.parquet").write_bytes(b"PAR1")
    with pytest.raises(dtconform.UsageError, match="damaged"):
        dtconform.load(copy)
    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(dtconform.UsageError, match="format version 99"):
        dtconform.load(copy)
    with pytest.raises(dtconform.UsageError, match="holds no run"):
        dtconform.load(tmp_path)


def test_a_run_of_format_version_1_opens_whole(tmp_path):
    tensor = '{"$tensor":[{"$dtype":"float16"},[3,37],[1,3],0,"transposed"]}'
    case = f'{{"arguments":{{"alpha":2}},"in_place":true,"op":"add","operands":[{tensor},{{"$complex":[0.0,1.0]}}]}}'
    texts = ["symptom", "causes", "stage", "operands", "witness"]
    row = dict.fromkeys([*REQUIRED, *texts], "") | {"ulps": 0.5, "seconds": 0.1, "elements": 111, "status": "pass"}
    old = pd.DataFrame(
        [{**row, "case": case, "traits": "the in-place form; alpha=; alpha=2"}, {**row, "case": "", "traits": ""}]
    )
    old.to_parquet(tmp_path / "results.parquet")
    findings_frame([]).drop(columns="script").to_parquet(tmp_path / "findings.parquet")
    (tmp_path / "run.json").write_text('{"format_version": 1, "seed": 7}')

    results = dtconform.load(tmp_path)
    assert results.ok and results.info["seed"] == 7
    assert results.table[old.columns].to_dict("records") == old.to_dict("records")
    assert results.table[["form", "layouts", "shapes", "arguments"]].to_numpy().tolist() == [
        ["in-place", "transposed", "[3,37]", "alpha=2; scalar=1j"],
        ["function", "", "", ""],
    ]


def test_an_imported_op_runs_and_repro_imports_only_what_it_is_told(cli, in_process):
    done = cli("run", "--import=custom_op", "--backend=fake", "--op=soft_clip", "--profile=quick", "--no-shrink")
    *command, option = shlex.split(re.search("script +dtconform (.*)", done.stdout)[1])
    assert done.returncode == 1 and option == "--import=custom_op"
    assert "soft_clip(" in in_process(*command).stdout  # a finding's script is stored
    case_id = dtconform.load(command[1]).table.query("status == 'mismatch'")["case_id"]
    command[2] = case_id[~case_id.isin(dtconform.load(command[1]).findings["case_id"])].iloc[0]
    assert "unknown op 'soft_clip'" in in_process(*command).stderr
    assert "soft_clip(" in cli(*command, option).stdout


def test_exit_statuses(in_process):
    assert in_process("run", "--backend=traced_backend:Traced", "--op=neg", "--profile=quick", "--out=a").exit_code == 0
    selection = "run", "--backend=meta", "--op=bitwise_not", "--dtype=f32", "--no-shrink"
    assert in_process(*selection, "--out=b").exit_code == 1
    assert in_process(*selection, "--out=c", "--exit-zero").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--op sofmax", "unknown op 'sofmax'. Nearest: softmax"),
        ("--op neg --op zz*", "unknown op 'zz*'"),
        ("--dtype flaot16", "Nearest: float16"),
        ("--op neg --dtype uint32", "no case"),
        ("--backend inducter", "Nearest: inductor"),
        ("--op neg --backend nowhere:backend", "No module named 'nowhere'"),
        ("--op neg --backend unruly:missing", "no attribute 'missing'"),
        ("--op neg --backend unruly:not_a_backend", "neither a dtconform.Backend nor"),
        ("--timeout 0", "timeout=0.0"),
        ("--op neg --out /dev/null/run", "cannot store a run"),
        pytest.param(
            "--op neg --backend cuda",
            "needs an NVIDIA GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has one"),
        ),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(in_process, tmp_path, arguments, complaint):
    done = in_process("run", *arguments.split())
    assert done.exit_code == 2 and complaint in done.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_missing_compiler_or_extra_is_named(cli, tmp_path):
    (tmp_path / "jax.py").write_text("raise ModuleNotFoundError(name='jax')")
    done = cli("run", "--op=neg", "--backend=inductor", "--backend=jax", CXX="no-such-compiler")
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "needs a C++ compiler" in done.stderr and "the `jax` extra" in done.stderr


def test_ops(in_process):
    (entry,) = json.loads(in_process("ops", "--op", "aten.add.Tensor", "--json").stdout)
    assert entry["name"] == "add" and "aten.add.Tensor" in entry["aten"]
    assert re.search(r"sum +any dtype +widen integers", in_process("ops").stdout)


def test_backends_lists_an_entry_point_too(cli, tmp_path):
    package = tmp_path / "plugin-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[dtconform.backends]\ntraced = traced_backend:Traced\n")
    listing = cli("backends").stdout
    assert re.search(r"^jax +yes +\d\S+ +values.*jax promotion", listing, re.MULTILINE)
    assert re.search(r"^traced +yes", listing, re.MULTILINE)

    header, _, *rows = (line.split("|")[1:-2] for line in (ROOT / "docs/promises.md").read_text().splitlines()[4:])
    for name, *cells, promotion in ([cell.strip(" `") for cell in row] for row in rows):
        kept = [title.strip() for title, cell in zip(header[1:], cells, strict=False) if cell]
        if name not in ("command", "cuda", "inductor-cuda"):
            assert re.search(rf"^{name} +yes .* {', '.join(kept)}, {promotion} promotion", listing, re.MULTILINE)


def test_help_and_reports_load_without_torch(tmp_path):
    program = "import sys, dtconform.conformance.cli; assert not {'torch', 'pandas'} & set(sys.modules)\n"
    program += "import dtconform; dtconform.load; assert 'torch' not in sys.modules"
    assert run_python(tmp_path, "-c", program).returncode == 0
