import codecs
import json
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from helpers import ROOT

import dtconform
from dtconform.conformance.cli import main
from dtconform.conformance.dtype_checker import target_runs
from dtconform.conformance.workers import Workers

MIXED = """
def aten.neg|dtype(self_rank_dtype): return self_rank_dtype[1]
def aten.sin|dtype(self_rank_dtype): return self_rank_dtype[1]
def aten.cos|dtype(self_rank_dtype): return "nonsense"
def aten.mul.Tensor|dtype(self_rank_dtype): return 6
def nowhere.op|dtype(self_rank_dtype): return 6
def aten.neg|shape(self): raise SystemExit
"""


def write(name, source):
    """With torch-mlir's characters in the functions' names, as a Windows editor saves it."""
    lines = []
    for line in source.splitlines():
        head, bar, tail = line.partition("|")
        lines.append(head.replace(".", "\u3007") + "\u3021" + tail if bar else line)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(codecs.BOM_UTF8 + "\r\n".join(lines).encode())


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(("target", "jobs"), [("mixed.py", 2), ("mixed", 1)])
def test_a_sweep_goes_on_past_every_kind_of_bad_function(command, target, jobs, monkeypatch):
    monkeypatch.setattr(target_runs, "Workers", lambda jobs: Workers(1))  # one worker takes both shares
    write("mixed.py", MIXED + "\n".join(f"def nowhere.op{n}|dtype(): pass" for n in range(40)))
    done = command("dtype-functions", target, "--out", "run", "--jobs", jobs)
    assert done.exit_code == 1
    results = dtconform.load("run")
    assert dict(zip(results.findings["op"], results.findings["kind"], strict=True)) == {
        "aten.sin.default": "dtype",
        "aten.cos.default": "error",
        "aten.mul.Tensor": "error",
    }
    assert (results.table["status"] == "not-run").sum() == 41
    assert done.output.count("aten.sin.default") == 1
    assert "'integers to float'" in done.output
    assert "has no op nowhere.op.default" in done.output


def test_exit_statuses(command):
    write("mixed.py", MIXED)
    write("empty.py", "x = 1")
    write("broken.py", "\nraise SystemExit(0)")
    assert command("dtype-functions", "mixed.py", "--op", "neg").exit_code == 0
    assert command("dtype-functions", "mixed.py", "--op", "aten.ne?", "--strict").exit_code == 1
    assert command("dtype-functions", "mixed.py", "--op", "nowhere.*").exit_code == 1
    for arguments, words in [
        (["mixed.py", "--op", "tan"], "unknown op"),
        (["empty.py"], "has no function"),
        (["broken.py"], "failed at line 2"),
        (["absent.py"], "no Python file"),
        (["absent"], "No module named"),
    ]:
        done = command("dtype-functions", *arguments)
        assert (done.exit_code, words in done.output) == (2, True), done.output


def test_a_generator_loads_from_a_checkout_without_a_build_or_its_own_checks(command):
    write("tools/__init__.py", "import a_c_extension")
    write("tools/testing_framework.py", "def check_dtype_function(invocations): raise ValueError('first failure')")
    write("tools/library_generator.py", "from torch_mlir.jit_ir_importer import ModuleBuilder\nsame = lambda x: x[1]")
    write(
        "tools/generator.py",
        "from .testing_framework import check_dtype_function\nfrom .library_generator import same\n"
        "@check_dtype_function([])\ndef aten.neg|dtype(self_rank_dtype): return same(self_rank_dtype)",
    )
    done = command("dtype-functions", "tools/generator.py")
    assert (done.exit_code, "Judged 1 of 1" in done.output) == (0, True), done.output


def test_the_example_has_one_wrong_function_of_three(command):
    done = command("dtype-functions", ROOT / "examples" / "my_dtype_functions.py")
    assert done.output.startswith("aten.clamp_min.default: wrong dtype")
    assert "Judged 3 of 3 functions: 1 with a wrong dtype, 0 with other" in done.output


def test_the_library_in_the_wheel(command):
    command("dtype-functions", "torch-mlir", "--op", "clamp_min.default,sin,real,zero_,renorm", "--out", "run")
    results = dtconform.load("run")
    findings = results.findings.set_index("op")
    assert findings["kind"].to_dict() == {"aten.clamp_min.default": "dtype", "aten.real.default": "error"}
    assert list(findings.loc["aten.clamp_min.default", ["expected", "actual"]]) == ["float32", "int64"]
    assert results.table.query("status == 'pass'")["op"].nunique() == 5
    assert set(results.table[results.table["call"].str.contains("True")]["status"]) == {"not-run"}


@pytest.mark.parametrize("file", ["answers.json", "answers.json.gz"])
def test_recorded_answers_speak_for_a_device_that_is_absent(command, file):
    """Meta stands in for a device that has a kernel which the CPU lacks."""

    def no_halves(x, *rest):
        assert x[1] not in (torch.float16, torch.bfloat16)
        return x[1]

    op = "aten.avg_pool3d.default"
    assert command("record-dtypes", "meta", "--op", op, "--out", file).exit_code == 0
    assert dtconform.check_dtype_function(op, no_halves).ok
    informed = dtconform.check_dtype_function(op, no_halves, answers=file)
    assert informed.findings["dtypes"].item() == "bfloat16 or float16"
    assert informed.info["recorded_answers"]["recorded meta"]["calls"] == len(informed.table)
    assert "must be a new file" in command("record-dtypes", "meta", "--op", op, "--out", file).output


def test_bad_devices_and_records_are_refused(command):
    done = command("record-dtypes", "no-such-device", "--op", "neg", "--out", "answers.json")
    assert (done.exit_code, Path("answers.json").exists()) == (2, False)
    write("mixed.py", MIXED)
    for content, words in [({"format_version": 99}, "upgrade dtconform"), ([], "cannot read")]:
        write("answers.json", json.dumps(content))
        done = command("dtype-functions", "mixed.py", "--answers", "answers.json")
        assert (done.exit_code, words in done.output) == (2, True)
