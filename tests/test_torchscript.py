"""TorchScript and oneDNN Graph. The faults named here are torch 2.13's."""

import pytest
import torch
from helpers import case, run_cases, run_script, tensor, verdicts

import dtconform
from dtconform.conformance import repro
from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.registry import find_op


def fails_as_a_script(results, failed, folder):
    script = repro.reproduce(results, failed.id)
    return "dtconform" not in script and "AssertionError" in run_script(folder, script)[1]


def test_onednn_passes_only_what_it_fused_and_judges_the_calls_after_the_first(tmp_path):
    fused = next(c for c in fixed_cases(find_op("conv2d"), "ci") if repr(c).startswith("mul(conv2d(") and not c.mode)
    fused = fused.with_tensors(lambda spec: tensor("f32", *spec.shape))
    scaled = case("mul", tensor("i32", 37), 2.5)
    results = run_cases([fused, case("sin", tensor("f32", 37)), scaled], "onednn")
    assert verdicts(results) == ["pass", "fallback", "mismatch dtype"]
    assert fails_as_a_script(results, scaled, tmp_path)


def test_full_meets_the_gradient_that_torchscript_derives_for_ties(tmp_path):
    cases = [c for c in fixed_cases(find_op("max.other"), "full") if c.mode == "backward" and c.chain][:1]
    results = run_cases(
        [*cases, case("max.other", *[tensor("f32", 37)] * 2), case("item", tensor("f32"))], "torchscript"
    )
    assert verdicts(results) == ["mismatch value", "pass", "unsupported"]
    assert fails_as_a_script(results, cases[0], tmp_path)


@pytest.mark.parametrize(("backend", "kind"), [("onednn", "dtype"), ("torchscript", "")])
def test_check_goes_past_the_warm_up(backend, kind):
    results = dtconform.check(lambda x: x * 0.5, torch.tensor([1, 2, 3], dtype=torch.int32), backend=backend)
    assert list(results.table["kind"]) == [kind] and results.ok == (not kind)
