"""The plugin in a scratch repo that has packages named like ours. Its back end skips Dynamo, to be quick."""

import random
import re
import shlex
import shutil
from xml.etree import ElementTree

import hypothesis
import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from helpers import ROOT, run_python

import dtconform
import dtconform.conformance.api
import dtconform.conformance.pytest_plugin.setup
import dtconform.conformance.repro
import dtconform.conformance.shrinking
from dtconform.conformance.cli import main

# pytester forgets the modules that a run imports, and those of the plugin and of Parquet must load only once.
pd.DataFrame().to_parquet()

BACKEND = """
import os
import torch
import dtconform
from dtconform.conformance.backend import each_alone

class Mine(dtconform.Backend):
    promises = dtconform.Promises(rejects_invalid=False, gradients=False)

    def compile(self, pack):
        with open("packs.log", "a") as log:
            print(len({program.case.op for program in pack if program.case}), file=log)
        return each_alone([lambda *inputs, p=p: dtconform.Outcome.of(self.run, p, inputs) for p in pack])

    def run(self, program, inputs):
        op = program.case.op.name if program.case else "function"
        fault = FAULTS.get(f"{op} {inputs[0].dtype}") or FAULTS.get("all")
        if fault == "refuse":
            raise dtconform.Unsupported("no kernel")
        if fault == "crash":
            os.abort()
        return [result.double() if fault else result for result in program.fn(*inputs)]
"""
NAME = "conformance.mine:Mine"
FILE = "dtconform-expectations.toml"


class Repo:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path
        for package in ("reference", "reports", "conformance"):
            pytester.mkpydir(package)
        pytester.makepyfile(test_own="import reports\ndef test_own(): assert not hasattr(reports, 'store')")
        self.configure('ops = ["abs", "neg"]\nprofile = "quick"\njobs = 1\nshrink-budget = 5')

    def configure(self, settings):
        self.pytester.makepyprojecttoml(f"[tool.pytest.ini_options]\n[tool.dtconform]\n{settings}")

    def plant(self, faults):
        (self.path / "conformance" / "mine.py").write_text(f"{BACKEND}\nFAULTS = {faults!r}\n")

    def gate(self, *arguments):
        return self.pytester.runpytest_inprocess("--dtconform", NAME, *arguments)


@pytest.fixture
def repo(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # a fault may be planted within the same second
    return Repo(pytester)


def host_state():
    flags = torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    return flags, states, repr(hypothesis.settings.default)


def test_red_update_green_and_red_again(repo):
    fault = {"neg torch.float32": "widen"}
    repo.plant(fault)
    before = host_state()
    red = repo.gate("--junitxml=junit.xml", "-W", "error")
    assert host_state() == before
    red.assert_outcomes(passed=2, failed=1)
    red.stdout.re_match_lines([rf"neg on {NAME}: wrong dtype in \d+ cases? \(float32\)", r" +smallest +neg\(float32"])
    assert (repo.path / "packs.log").read_text().split()[0] == "2", "both ops share a pack"
    failed = [test for test in ElementTree.parse(repo.path / "junit.xml").iter("testcase") if len(test)]
    assert [test.attrib["name"] for test in failed] == ["neg"]
    command = shlex.split(re.search(r"script +dtconform (.*)", red.stdout.str())[1])
    assert len(dtconform.load(command[1]).findings.query("finding == @command[2]")) == 1
    repo.gate("--lf", "--collect-only", "-q").stdout.fnmatch_lines([f"dtconform::{NAME}::neg", "1/* tests collected*"])

    updated = repo.pytester.runpytest_subprocess("--dtconform", NAME, "--dtconform-update", "-n", "2")
    updated.assert_outcomes(passed=2, xfailed=1)
    assert (repo.path / FILE).read_text().count("[[xfail]]") == 1

    green = repo.gate("--dtconform-out=green")
    green.assert_outcomes(passed=2, xfailed=1)
    stored = dtconform.load(repo.path / "green")
    assert stored.ok and set(stored.table["op"]) == {"abs", "neg"} and not stored.info["shrink_seconds"]

    repo.plant({"abs torch.float32": "refuse"})
    fixed = CliRunner().invoke(main, ["run", "--backend", NAME])
    assert fixed.exit_code == 1 and "entry for neg is stale" in fixed.stdout and "abs on " in fixed.stdout, fixed.output
    assert "lost coverage" in fixed.stdout

    repo.plant({**fault, "neg torch.float16": "widen"})
    second = repo.gate("-k", "neg")
    second.assert_outcomes(failed=1, deselected=2)
    second.stdout.fnmatch_lines(["neg on *: wrong dtype in * (float16)"])


def test_a_back_end_that_judges_nothing_fails_and_is_not_recorded(repo):
    repo.plant({"all": "refuse"})
    result = repo.gate("--dtconform-update")
    result.assert_outcomes(passed=1, skipped=2, failed=1)
    assert result.ret == 1 and not (repo.path / FILE).exists()
    result.stdout.fnmatch_lines([f"nothing was judged on {NAME}*"])


def test_skips_declared_support_own_ops_and_own_functions(repo):
    repo.plant({"neg torch.float32": "crash", "abs torch.float32": "crash", "function torch.float16": "widen"})
    repo.pytester.makepyfile(
        my_ops="""
        import torch, dtconform
        from dtconform.opdb.families.pointwise import unary
        from dtconform.reference.typing_rules import INT_TO_FLOAT

        def twice_sine(x):
            return torch.sin(torch.sin(x))

        dtconform.register_op(unary(twice_sine, INT_TO_FLOAT))
        """,
        test_own_functions="""
        import torch

        def test_two(dtconform_check):
            dtconform_check(torch.relu, torch.ones(3))
            dtconform_check(torch.relu, torch.ones(3).half())
        """,
    )
    repo.configure(
        f'imports = "my_ops"\nops = "abs,neg,twice_sine"\nprofile = "quick"\njobs = 1\n'
        f'[tool.dtconform.supports."{NAME}"]\nops = ["aten.neg.default", "twice_sine", "aten._fused_adam"]\n'
        'dtypes = ["float", "half"]'
    )
    (repo.path / FILE).write_text(f'[[skip]]\nbackend = "{NAME}"\nop = "neg"\ndtypes = "f32"\nreason = "aborts"\n')
    try:
        repo.gate("--dtconform-update", "--dtconform-out=run").assert_outcomes(passed=3, skipped=1, xfailed=1)
    finally:
        dtconform.opdb.registry._OPS.pop("twice_sine", None)
    run = dtconform.load(repo.path / "run")
    statuses = run.table.groupby("op")["status"].agg(set)
    assert statuses["abs"] == {"unsupported"} and statuses["twice_sine"] == {"pass", "unsupported"}
    assert "skipped: aborts" in set(run.table["message"]) and run.info["selection"]["imports"] == ["my_ops"]
    written = (repo.path / FILE).read_text()
    assert 'test = "test_own_functions.py::test_two #2"' in written and '"abs"' not in written


@pytest.mark.parametrize(
    ("settings", "option", "complaint"),
    [
        ("profil = 'ci'", "-q", r"pyproject.toml: \[tool.dtconform\]: unknown key 'profil'. Nearest: profile"),
        ("ops = ['sofmax']", "-q", "pyproject.toml.*Nearest: softmax"),
        ("[tool.dtconform.supports.b]\ndtypes = 'flaot16'", "-q", "pyproject.toml.*Nearest: float16"),
        ("", "--dtconform-profile=fulll", "Nearest: full"),
        ("", "--dtconform-import=nowhere", "cannot import nowhere"),
        ("", "--dtconform-expectations=typo.toml", "no expectations file .*typo.toml"),
    ],
)
def test_wrong_use_stops_pytest_and_names_the_cause(repo, settings, option, complaint):
    repo.configure(settings)
    result = repo.gate(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR and re.search(complaint, result.stderr.str())


def test_a_selection_without_cases_fails(repo):
    repo.gate("--dtconform-dtype=uint32").assert_outcomes(passed=1, skipped=2, failed=1)


def test_unused_it_imports_next_to_nothing(repo):
    repo.configure(f"backends = ['{NAME}']")
    repo.pytester.makepyfile(
        test_own="""
        import sys

        def test_own(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("dtconform")
            assert not {"torch", "pandas", "numpy", "pydantic"} & set(sys.modules)
        """
    )
    repo.pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_the_example_is_green_and_has_real_faults(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "numpy_backend", tmp_path / "project")
    done = run_python(project, "-m", "pytest", "--dtconform-run", "--dtconform-out=run")
    assert done.returncode == 0, done.stdout
    table = dtconform.load(project / "run").table
    assert {"dtype", "value"} <= set(table.loc[table["status"] == "xfail", "kind"]) and "pass" in set(table["status"])
