"""Sweeps on the real compilers. The faults named here are those of torch 2.13 and ONNX Runtime 1.32."""

from dataclasses import replace

import pytest
import torch
from helpers import case, expect, run_cli, run_python, tensor

import dtconform
from dtconform.conformance.backends.inductor_build import _blamed
from dtconform.conformance.trial import FEWEST_TO_GUARD

F32, I32, I64 = (tensor(dtype, 37) for dtype in ("f32", "i32", "i64"))


@pytest.mark.parametrize("pack", [True, False], ids=["packed", "alone"])
def test_inductor(pack):
    cases = {
        case("add", F32, I32): "pass",
        case("remainder", I64, tensor("bool", 37)): "mismatch error",
        case("sum", tensor("f16", 3), dtype="bool"): "mismatch error",
        case("softmax", tensor("bf16", 5, 67), dim=1): "pass",
        replace(case("add", F32, I32), out=tensor("f64", 37)): "pass",
        case("div", I64, I64, rounding_mode="trunc"): "mismatch crash",
        case("bitwise_and", F32, F32): "mismatch accepts-invalid",
        case("mm", tensor("f16", 2, 3), tensor("f32", 3, 2)): "pass",
        case("neg", tensor("bool", 37)): "not-run",
    }
    expect("inductor", cases, pack)


def test_a_crash_in_a_large_inductor_pack_costs_its_own_case():
    sound = {case("neg", tensor("i64", size)): "pass" for size in range(1, FEWEST_TO_GUARD + 1)}
    expect("inductor", sound | {case("div", I64, I64, rounding_mode="trunc"): "mismatch crash"})


def test_a_case_that_makes_dynamo_recompile_costs_its_neighbours_nothing():
    scalar = tensor("f64")
    expect("aot_eager", {case("item", scalar): "pass", case("div", F32, scalar): "pass"})


def test_a_warning_of_the_cpp_compiler_blames_no_kernel():
    output = """\
vec.h: In instantiation of 'T f(T) [with T = bool]':
kernel_1:12:30:   required from here
vec.h:40:3: warning: '~' on an expression of type 'bool'
vec.h: In instantiation of 'T g(T) [with T = bool]':
kernel_2:9:7:   required from here
vec.h:77:5: error: static assertion failed
kernel_3: In function 'void kernel_3(const bool*)':
kernel_3:14:21: error: no match for 'operator%'
"""
    assert set(_blamed(output)) == {2, 3}


@pytest.mark.parametrize("pack", [True, False], ids=["packed", "alone"])
def test_onnxruntime(pack):
    cases = {
        case("add", F32, I32): "pass",
        case("cat", tensor("bf16", 3, 2, layout="transposed"), tensor("bf16", 0, 2)): "pass",
        case("cat", tensor("bf16", 3, 2), tensor("bf16", 0, 2)): "pass",  # the same model in a pack
        case("neg", tensor("c64", 37)): "pass",
        replace(case("add", F32, I32), in_place=True): "pass",
        case("add", tensor("bf16", 37), tensor("bf16", 37)): "unsupported",
        case("lgamma", F32): "unsupported",
        case("unique_consecutive", F32, return_inverse=True): "unsupported",  # by an assertion
        case("empty", dtype="c64", size=(3,)): "unsupported",  # when the session opens
        case("index_add", tensor("f16", 5), tensor("i64", 3), tensor("f16", 3), dim=0): "unsupported",  # when it runs
        case("rsub", tensor("i32"), 0.1): "mismatch error",
        case("nan_to_num", tensor("c64", 37)): "mismatch error",  # it spoils the export of a whole pack
        case("nan_to_num", F32): "pass",
        case("sum", tensor("bf16", 37)): "mismatch dtype",
        case("mul", tensor("f64", 37), 0.1): "mismatch value",
        case("neg", tensor("bool", 37)): "not-run",
    }
    expect("onnxruntime", cases, pack)


def test_jax():
    cases = {
        case("neg", tensor("bf16", 3, 37, layout="transposed")): "pass",
        case("add", I64, I32): "pass",
        case("mul", I32, 2.5): "by-design",
        case("eq", tensor("f16", 37), tensor("f64")): "by-design",
        case("mul", F32, F32): "by-design",  # XLA flushes subnormals
        case("cumsum", tensor("f16", 4099), dim=0): "mismatch value",
        case("frac", F32): "unsupported",
    }
    expect("jax", cases)


def test_pytorch_is_held_to_the_wide_reference_and_to_itself():
    expect("cpu", {case("exp", F32): "pass", case("log_softmax", tensor("bf16", 2), dim=0): "mismatch value"})
    crossed = case("copysign", tensor("f32", 3, 4, layout="transposed"), tensor("f32", 3, 4))
    expect("fake", {case("exp", F32): "pass", crossed: "mismatch layout"})


@pytest.mark.parametrize(
    ("backend", "op", "dtypes"),
    [
        ("inductor", "remainder", "int64,bool"),
        ("onnxruntime", "amax", "float32"),
        ("jax", "log_softmax", "bfloat16"),
        ("meta", "pow", "bool"),
    ],
)
def test_a_sweep_meets_a_real_fault_and_its_script_shows_it(tmp_path, backend, op, dtypes):
    results = dtconform.run(backend, op, dtypes=dtypes, out=tmp_path / "run", shrink_budget=3, jobs=1)
    finding = results.findings.iloc[0]
    assert finding["confirmed"] == "alone"
    (tmp_path / "script.py").write_text(run_cli(tmp_path, "repro", "run", finding["finding"]).stdout)
    done = run_python(tmp_path, "script.py")
    last_words = "AssertionError" if finding["kind"] != "error" else finding["actual"].split()[1].rstrip(":")
    assert done.returncode == 1 and last_words in done.stderr, done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("backend", ["cuda", "inductor-cuda"])
def test_cuda(backend):
    expect(backend, {case("add", F32, I32): "pass", case("exp", tensor("f16", 3, 37, layout="transposed")): "pass"})
