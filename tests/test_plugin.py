"""The plugin in a scratch repo that has packages named like ours. Its back end skips Dynamo, to be quick."""

import json
import random
import re
import shlex
import shutil
import sys
from xml.etree import ElementTree

import hypothesis
import loky.backend.resource_tracker  # noqa: F401
import numpy as np
import pandas as pd
import pytest
import torch._dynamo
from click.testing import CliRunner
from helpers import ROOT
from shared_worker import shared_worker

import dtconform
import dtconform.conformance.api
import dtconform.conformance.pytest_plugin.setup
import dtconform.conformance.repro
import dtconform.conformance.shrinking
from dtconform.conformance import engine, selection
from dtconform.conformance.cli import main
from dtconform.conformance.pytest_plugin import bench
from dtconform.conformance.pytest_plugin.collection import groups_of

# pytester forgets the modules that a run imports, and those of the plugin, torch, loky and Parquet must load only once.
pd.DataFrame().to_parquet()

BACKEND = """
import json
import os
from pathlib import Path
import torch
import dtconform
from dtconform.conformance.backend import each_alone

NOTES = Path(os.environ["PLUGIN_TEST_NOTES"])

class Mine(dtconform.Backend):
    promises = dtconform.Promises(rejects_invalid=False, gradients=False)

    def compile(self, pack):
        with (NOTES / "packs.log").open("a") as log:
            print(len({program.case.op for program in pack if program.case}), file=log)
        return each_alone([lambda *inputs, p=p: dtconform.Outcome.of(self.run, p, inputs) for p in pack])

    def run(self, program, inputs):
        op = program.case.op.name if program.case else "function"
        faults = json.loads((NOTES / "faults.json").read_text())
        fault = faults.get(f"{op} {inputs[0].dtype}") or faults.get("all")
        if fault == "refuse":
            raise dtconform.Unsupported("no kernel")
        if fault == "crash":
            os.abort()
        return [result.double() if fault else result for result in program.fn(*inputs)]
"""
NAME = "conformance.mine:Mine"
FILE = "dtconform-expectations.toml"
OWN_WORKERS = engine.workers_for


class Repo:
    def __init__(self, pytester, notes):
        self.pytester, self.path, self.notes = pytester, pytester.path, notes
        for package in ("reference", "reports", "conformance"):
            pytester.mkpydir(package)
        pytester.makepyfile(test_own="import reports\ndef test_own(): assert not hasattr(reports, 'store')")
        (self.path / "conformance" / "mine.py").write_text(BACKEND)
        self.configure('ops = ["abs", "neg"]\nprofile = "quick"\njobs = 1\nshrink-budget = 5')
        self.plant({})

    def configure(self, settings):
        self.pytester.makepyprojecttoml(f"[tool.pytest.ini_options]\n[tool.dtconform]\n{settings}")

    def plant(self, faults):
        (self.notes / "faults.json").write_text(json.dumps(faults))
        (self.notes / "packs.log").write_text("")

    def ops_in_packs(self):
        return [int(count) for count in (self.notes / "packs.log").read_text().split()]

    def gate(self, *arguments):
        return self.pytester.runpytest_inprocess("--dtconform", NAME, *arguments)


@pytest.fixture(scope="module")
def workers_for():
    with shared_worker() as stand_in:
        yield stand_in


@pytest.fixture
def repo(pytester, monkeypatch, tmp_path_factory, workers_for):
    (notes := tmp_path_factory.getbasetemp() / "plugin-notes").mkdir(exist_ok=True)
    monkeypatch.setenv("PLUGIN_TEST_NOTES", str(notes))
    for module in (bench, engine):
        monkeypatch.setattr(module, "workers_for", workers_for)
    pytester.syspathinsert()  # before this clone's own `conformance`, which `python -m pytest` puts on the path
    return Repo(pytester, notes)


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
    assert repo.ops_in_packs()[0] == 2, "both ops share a pack"
    failed = [test for test in ElementTree.parse(repo.path / "junit.xml").iter("testcase") if len(test)]
    assert [test.attrib["name"] for test in failed] == ["neg"]
    command = shlex.split(re.search(r"script +dtconform (.*)", red.stdout.str())[1])
    assert len(dtconform.load(command[1]).findings.query("finding == @command[2]")) == 1
    repo.gate("--lf", "--collect-only", "-q").stdout.fnmatch_lines([f"dtconform::{NAME}::neg", "1/* tests collected*"])

    repo.gate("--dtconform-update", "--nf").assert_outcomes(passed=2, xfailed=1)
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


def test_xdist_s_groups_share_packs_and_a_crashed_worker_leaves_a_gap(repo):
    repo.plant({"neg torch.float32": "widen"})
    repo.pytester.makeconftest("import os\ndef pytest_runtest_call(item):\n    item.name == 'sin' and os._exit(1)")
    xdist = "-n=2", "--dist=loadgroup", "--max-worker-restart=0"
    result = repo.gate(*xdist, "--dtconform-op=abs,neg,sin,sqrt", "--dtconform-update", "--dtconform-out=run")
    result.assert_outcomes(passed=2, xfailed=1, failed=1)
    assert max(repo.ops_in_packs()) == 2 and (repo.path / FILE).read_text().count("[[xfail]]") == 1
    stored = dtconform.load(repo.path / "run")
    assert set(stored.table["op"]) == {"abs", "neg"} and not stored.ok
    assert re.search(r"without any result, such as \S+::sin.*1 test not run", stored.explain(), re.DOTALL)


@pytest.mark.parametrize(
    ("dist", "ops", "sizes"),
    [("load", 3, [1, 1, 1]), ("loadscope", 3, [3]), ("loadgroup", 3, [1, 2]), ("loadgroup", 120, [30] * 4)],
)
def test_a_worker_runs_ahead_only_what_it_is_sure_to_get(dist, ops, sizes):
    assert list(map(len, groups_of(range(ops), dist, workers=2))) == sizes


def test_the_stored_run_is_not_ok_if_a_test_gave_no_results(repo):
    repo.gate("--dtconform=no_such:backend", "--dtconform-out=run", "-x").assert_outcomes(passed=3, failed=1)
    stored = dtconform.load(repo.path / "run")
    assert not stored.ok and stored.gaps() == [
        "1 test failed without any result, such as dtconform::no_such:backend::abs.",
        "pytest stopped with 1 test not run.",
    ]


def test_one_process_draws_the_examples_of_all_ops(repo, monkeypatch, workers_for):
    starts = []
    monkeypatch.setattr(selection, "Workers", lambda *given: starts.append(given) or workers_for(*given))
    repo.configure('ops = ["abs", "neg"]\nprofile = "quick"\nexamples = 2')
    repo.gate("--dtconform-out=run").assert_outcomes(passed=3)
    assert len(starts) == 1 and dtconform.load(repo.path / "run").table["op"].value_counts().tolist() == [8, 8]


def test_a_check_in_a_fixture_counts_for_its_test(repo):
    repo.plant({"function torch.float16": "widen"})
    repo.pytester.makepyfile(
        test_own="""
        import pytest, torch

        @pytest.fixture
        def checked(dtconform_check):
            dtconform_check(torch.relu, torch.ones(3).half())

        def test_it(checked): ...
        """
    )
    repo.gate("--dtconform-update", "-m", "not dtconform").assert_outcomes(xfailed=1, deselected=2)
    assert 'test = "test_own.py::test_it"' in (repo.path / FILE).read_text()


def test_a_back_end_that_judges_nothing_fails_and_is_not_recorded(repo):
    repo.plant({"all": "refuse"})
    result = repo.gate("--dtconform-update")
    result.assert_outcomes(passed=1, skipped=2, failed=1)
    assert result.ret == 1 and not (repo.path / FILE).exists()
    result.stdout.fnmatch_lines([f"nothing was judged on {NAME}*"])


def test_skips_declared_support_own_ops_and_own_functions(repo, monkeypatch):
    monkeypatch.setattr(bench, "workers_for", OWN_WORKERS)  # they must import the project's ops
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


def test_unused_it_imports_next_to_nothing(repo, monkeypatch):
    repo.configure(f"backends = ['{NAME}']")
    repo.pytester.makepyfile(
        test_own="""
        import sys

        def test_own(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("dtconform")
            assert not {"torch", "pandas", "numpy", "pydantic"} & set(sys.modules)
        """
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other packages' plugins take seconds to load
    repo.pytester.runpytest_subprocess("-p", "dtconform").assert_outcomes(passed=1)


def test_the_example_is_green_and_has_real_faults(pytester, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # one job
    monkeypatch.delitem(sys.modules, "test_models", raising=False)  # ours, and the example has one too
    shutil.copytree(ROOT / "examples" / "numpy_backend", pytester.path, dirs_exist_ok=True)
    assert pytester.runpytest_inprocess("--dtconform-run", "--dtconform-out=run").ret == 0
    table = dtconform.load(pytester.path / "run").table
    assert {"dtype", "value"} <= set(table.loc[table["status"] == "xfail", "kind"]) and "pass" in set(table["status"])
