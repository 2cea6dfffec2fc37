"""`check` and `assert_conforms`, on the real compilers."""

import os
import time

import psutil
import pytest
import torch
from helpers import case, run_python, tensor

import dtconform
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.kept_workers import kept_for
from dtconform.conformance.workers import describe


def test_a_correct_function_with_nested_arguments_and_gradients():
    def fn(x, options, scale):
        return {"sum": (x * options["y"] * scale).sum(), "none": None}

    x = torch.linspace(-1, 1, 12).reshape(3, 4).t().requires_grad_()
    results = dtconform.check(fn, x, {"y": torch.ones(3, dtype=torch.int32)}, 2.5, backend="inductor")
    assert results.ok and list(results.table["status"]) == ["pass"]
    assert results.table.loc[0, "call"] == "fn(float32[4,3]:strided, int32[3], 2.5)" and x.grad is None


def test_a_module():
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU(), torch.nn.LayerNorm(3))
    dtconform.assert_conforms(model, torch.linspace(-1, 1, 8).reshape(2, 4), backend="onnxruntime")


def test_a_fault_names_its_stage_and_fails_the_assertion():
    with pytest.raises(AssertionError, match=r"(?s)wrong value.*stage +code generation"):
        dtconform.assert_conforms(torch.eq, torch.tensor([2048.0]).half(), torch.tensor([2049]), backend="inductor")


def test_a_crash_is_a_row():
    divide = lambda a, b: torch.div(a, b, rounding_mode="trunc")  # noqa: E731
    results = dtconform.check(divide, torch.tensor([7]), torch.tensor([0]), backend="inductor")
    assert (results.table.loc[0, "kind"], results.table.loc[0, "actual"]) == ("crash", "killed by SIGFPE")


def test_fusion_that_keeps_an_intermediate_wide_is_no_fault():
    dtconform.assert_conforms(lambda x: x * x / x, torch.tensor([500.0, 2.0]).half(), backend="inductor")


def test_a_function_that_is_never_compiled_does_not_conform():
    with pytest.raises(AssertionError, match=r"nothing was judged on inductor.*fallback"):
        dtconform.assert_conforms(torch.compiler.disable(lambda x: x + 1), torch.ones(2), backend="inductor")


def test_a_broken_function_does_not_conform():
    with pytest.raises(AssertionError, match="the function itself fails: TypeError"):
        dtconform.assert_conforms(lambda x, y: x + y, torch.ones(2), backend="meta")


def test_what_meta_cannot_know_is_no_fault():
    for fn in (torch.nonzero, lambda x: x * x.sum().item(), torch.nn.Linear(2, 2)):
        assert list(dtconform.check(fn, torch.ones(2), backend="meta").table["status"]) == ["unsupported"]


def test_a_database_case():
    assert dtconform.check(case("mm", tensor("f16", 2, 3), tensor("f32", 3, 2)), backend="meta").findings.shape[0] == 1


def test_bad_arguments():
    with pytest.raises(dtconform.UsageError, match="function of tensors"):
        dtconform.check(torch.ones(2), torch.ones(2))
    with pytest.raises(dtconform.UsageError, match="sparse"):
        dtconform.check(torch.neg, torch.ones(2).to_sparse())


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch, dtconform\n"
        "SCALE = 3\n"
        "def fn(x): return torch.sin(x) * SCALE\n"
        "print(*dtconform.check(fn, torch.ones(3), backend='eager').table['status'])\n"
    )
    done = run_python(tmp_path, script)
    assert (done.stdout, done.stderr, done.returncode) == ("pass\n", "", 0)
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


_NOTING = """
import os

def backend(graph, examples):
    with open({log!r}, "a") as log:
        print(os.getppid(), file=log)
    return lambda *inputs: [result + {error} for result in graph(*inputs)]
"""


def test_a_second_check_reuses_the_worker_until_its_back_end_is_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    log, verdicts = tmp_path / "log", []
    for error, checks in ((0, 2), (1, 1)):
        (tmp_path / "noting.py").write_text(_NOTING.format(log=str(log), error=error))
        verdicts += [dtconform.check(torch.neg, torch.ones(3), backend="noting:backend").ok for _ in range(checks)]
    first, second, third, *_ = log.read_text().split()
    assert verdicts == [True, True, False] and first == second != third


def test_inductors_worker_is_kept_when_it_starts_with_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    ref, pids = BackendRef("inductor"), []
    for _ in range(2):
        with kept_for(ref) as workers:
            assert not workers.call(describe, ref).unavailable
            pids.append(workers.call(os.getpid))
    assert pids[0] == pids[1] and list(tmp_path.rglob("*.py"))


def test_an_interrupted_call_leaves_no_busy_worker():
    with pytest.raises(KeyboardInterrupt), kept_for(BackendRef("fake")) as workers:
        worker = psutil.Process(workers.call(os.getpid))
        workers.submit(time.sleep, 600)
        raise KeyboardInterrupt
    assert not worker.is_running()


def test_inputs_beyond_the_limit_are_refused_before_any_copy():
    with pytest.raises(dtconform.UsageError, match="1,000,000,000,000 elements, and the limit"):
        dtconform.check(torch.neg, torch.ones(1).expand(10**6, 10**6))
