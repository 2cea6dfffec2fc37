"""The compilers that start from torch.export. The faults named here are those of the oldest releases we allow."""

from dataclasses import replace

import pytest
import torch
from helpers import case, expect, run_python, tensor

from dtconform.conformance.backend import Program, Unsupported
from dtconform.conformance.backends.torch_export import export_each, screen_for_export
from dtconform.conformance.repro import reproduce

F32, I32, I64, BF16 = (tensor(dtype, 37) for dtype in ("f32", "i32", "i64", "bf16"))
EVERYWHERE = {
    case("cat", tensor("i16", 3, 2, layout="transposed"), tensor("i16", 1, 2, layout="offset")): "pass",
    case("cat", tensor("u8", 3), tensor("u8", 5)): "pass",
    replace(case("bitwise_and", I32, I32), in_place=True): "pass",
    case("lgamma", F32): "unsupported",
}
# The first of each is the fault whose script is run.
OWN = {
    "torch-mlir": {
        case("sum", tensor("u8", 4)): "mismatch value",
        case("expm1", F32): "pass",
        case("mul", BF16, BF16): "pass",
        case("to", tensor("f64", 37), dtype="bf16"): "pass",
        case("matmul", tensor("i8", 2, 3), tensor("i8", 3, 2)): "mismatch crash",
    },
    "iree": {
        case("sum", tensor("u8", 4)): "mismatch value",
        case("neg", tensor("f64", 37)): "pass",
        case("log2", tensor("f64", 37)): "unsupported",
        case("tanh", tensor("c64", 37)): "mismatch error",
    },
    "openvino": {
        case("cat", I64, I64): "mismatch value",
        case("mm", tensor("f32", 5, 37), tensor("f32", 37, 5)): "pass",
        case("neg", tensor("c64", 37)): "unsupported",
        case("linalg.det", tensor("f32", 9, 9)): "unsupported",
        case("ones", size=(3,)): "pass",  # it drops the unused input
    },
    "tvm": {
        case("div", I32, I32): "mismatch dtype",
        case("sum", tensor("bf16", 1000)): "mismatch value",
        case("neg", tensor("f32", 3, 0)): "pass",
        case("sin", I32): "mismatch error",
    },
    "executorch": {
        case("ne", F32, tensor("f64", 37)): "mismatch value",
        case("neg", tensor("f32", 2, 5, 3, 7, layout="channels-last")): "pass",
        case("eq", tensor("c64", 37), tensor("c64", 37)): "unsupported",
    },
}


@pytest.mark.parametrize("backend", OWN)
def test_real_cases_and_the_script_of_a_real_fault(tmp_path, backend):
    results = expect(backend, OWN[backend] | EVERYWHERE)
    script = reproduce(results, next(iter(OWN[backend])).id)
    assert "dtconform" not in script
    if backend == "openvino":
        assert script.index("OPENVINO_TELEMETRY_OPTOUT") < script.index("import openvino")
    (tmp_path / "script.py").write_text(script)
    done = run_python(tmp_path, "script.py")
    assert done.returncode == 1 and "AssertionError" in done.stderr, done.stderr


def test_a_delegate_that_was_asked_for_and_not_used_is_a_fallback(tmp_path, monkeypatch):
    # Made in the worker, since importing ExecuTorch here would register its ops for every later test.
    source = "from dtconform.conformance.backends.executorch import ExecuTorch\nit = ExecuTorch(delegate='xnnpack')"
    (tmp_path / "delegating.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    expect("delegating:it", {case("abs", F32): "pass", case("abs", I64): "fallback"})


def test_each_program_cut_from_a_pack_does_what_its_function_does():
    def writes_to_a_view(x):
        y = torch.zeros(4)
        y[:2].add_(1)
        return (x + y,)

    functions = [writes_to_a_view, lambda x: (x * torch.tensor([1.0, 2, 3, 4]), x), lambda x: (x[x > 1],)]
    example = torch.arange(4.0)
    pack = [Program(fn, (example,)) for fn in functions]
    for fn, program in zip(functions, export_each(pack, None, False), strict=True):
        other = torch.tensor([5.0, 0, 7, 1])
        torch.testing.assert_close(program.module()(other), fn(other))


def test_a_call_that_reads_strides_is_refused_where_its_input_would_be_rearranged():
    def screened(tensor):
        return screen_for_export(Program(lambda x: (x.as_strided((2,), (1,)),), (tensor,)))

    assert screened(torch.ones(3, 2)) is None
    assert isinstance(screened(torch.ones(3, 2).T).error, Unsupported)
