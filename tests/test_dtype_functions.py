import os
import signal
import time
from functools import partial
from unittest.mock import patch

import pytest
import torch

import dtconform
from dtconform import check_dtype_function

aten = torch.ops.aten
check_plain = partial(check_dtype_function, convention="plain")
HALVES = (torch.float16, torch.bfloat16)


def stand_in(rank_dtype):
    return torch.empty((1,) * rank_dtype[0], dtype=rank_dtype[1])


def promote(a, b, alpha=1):
    return torch.result_type(stand_in(a), stand_in(b))


def same(x):
    return x[1]


def rows(results, text):
    found = results.table[results.table["call"].str.contains(text, regex=False)]
    assert len(found)
    return found


@pytest.fixture(scope="module")
def odd():
    """Ops with the faults and gaps that torch's own have now and then."""

    def no_halves(x):
        if x.dtype in HALVES or not x.is_floating_point():
            raise RuntimeError(f"\"kernel\" not implemented for '{x.dtype}'")
        return x.clone()

    def fussy(x, size):
        assert (x.shape, size) == ((7, 3), 11)
        return x.clone()

    library = torch.library.Library("odd", "DEF")
    kernels = {
        "no_halves(Tensor x)": no_halves,
        "cuda_only(Tensor x)": None,
        "two_minds(Tensor x)": lambda x: torch.ones(1, dtype=torch.float64),
        "fragile(Tensor x)": lambda x: os.abort() if x.dtype == torch.int16 and x.ndim == 1 else x.clone(),
        "fussy(Tensor x, int size)": fussy,
    }
    for schema, kernel in kernels.items():
        name = library.define(f"{schema} -> Tensor")
        library.impl(name, kernel or torch.clone, "CPU" if kernel else "CUDA")
        library.impl(name, lambda x, *rest: torch.empty_like(x), "Meta")
    yield torch.ops.odd


def test_a_correct_function_passes_on_every_pair_and_rank():
    results = check_dtype_function(aten.mul.Tensor, promote, strict=True)
    assert results.ok, results.explain()
    assert results.table["operands"].nunique() == 4 * 144
    assert results.table["case_id"].is_unique


def test_a_wrong_pair_is_one_finding_with_its_call_grid_and_rule():
    def wrong(a, b, alpha=1):
        return torch.float16 if {a[1], b[1]} == set(HALVES) and a[0] and b[0] else promote(a, b)

    results = check_dtype_function("aten.add.Tensor", wrong)
    (finding,) = results.findings.itertuples()
    assert (finding.kind, finding.expected, finding.actual) == ("dtype", "float32", "float16")
    assert finding.dtypes == "bfloat16 with float16"
    assert "'promote' over the tensors" in finding.cause
    assert [line.split()[0] for line in finding.message.splitlines()[2:] if "f32" in line.split()[1:]] == [
        "f16",
        "bf16",
    ]
    with pytest.raises(AssertionError, match=r"smallest  aten.add.Tensor\(b?float16"):
        dtconform.assert_dtype_function(aten.add.Tensor, wrong)


def cat(tensors, dim=0):
    return torch.cat([torch.empty(1, dtype=tensor.dtype) for tensor in tensors]).dtype


def total(x, dtype=None):
    return dtype or (x.dtype if x.is_floating_point() or x.is_complex() else torch.int64)


def divide(a, b, *, rounding_mode):
    common = torch.result_type(a, b)
    return common if rounding_mode or common.is_floating_point or common.is_complex else torch.float32


def bins(x, weights=None):
    return torch.int64 if weights is None else torch.float32 if weights.dtype == torch.float32 else torch.float64


@pytest.mark.parametrize(
    ("op", "right", "wrong"),
    [
        (aten.mul.Tensor, lambda a, b: torch.result_type(a, b), lambda a, b: torch.promote_types(a.dtype, b.dtype)),
        (aten.mul.Scalar, lambda a, b: torch.result_type(a, b), lambda a, b: torch.result_type(a, b.real)),
        (aten.cat, cat, lambda tensors: cat(tensors[:2])),
        (aten.sum, total, lambda x: total(x)),
        (aten.div.Tensor_mode, divide, lambda a, b, mode: divide(a, b, rounding_mode=None)),
        (aten.bincount, bins, lambda x: torch.int64),
        (aten.max.dim, lambda x, dim: (x.dtype, "int64"), lambda x, dim: (x.dtype, x.dtype)),
        (aten.max.dim, lambda x, dim: (x.dtype, "int64"), lambda x, dim: x.dtype),
        (aten.neg, lambda x: x.dtype, lambda x: x.dtype if x.ndim < 4 else torch.float32),
        (aten.unbind.int, lambda x: x.dtype, lambda x: [torch.float32]),
        (aten.ones.default, lambda size, dtype: dtype or torch.float32, lambda size, dtype: dtype or torch.float64),
    ],
    ids=["0-d", "scalar", "list", "dtype=", "mode", "optional", "second", "count", "rank", "list result", "factory"],
)
def test_each_part_of_a_signature_is_swept(op, right, wrong):
    dtconform.assert_dtype_function(op, right, convention="plain")
    assert list(check_plain(op, wrong).findings["kind"]) == ["dtype"]


def test_torch_mlir_functions_may_return_a_dtype_by_number():
    assert check_dtype_function(aten.argmax, lambda x, dim=None, keepdim=False: 4).ok
    assert not check_dtype_function(aten.argmax, lambda x, dim=None, keepdim=False: 3).ok


def no_int8(x):
    assert x[1] not in (torch.int8, torch.bool)
    return x[1]


def test_rejecting_a_valid_call_fails_and_accepting_an_invalid_one_only_on_request():
    assert set(check_dtype_function(aten.neg, no_int8).findings["kind"]) == {"error"}
    lax = check_dtype_function(aten.bitwise_not, same)
    assert lax.ok
    assert set(rows(lax, "float16")["kind"]) == {"accepts-invalid"}
    assert "torch rejects" in lax.explain()
    assert list(check_dtype_function(aten.bitwise_not, same, strict=True).findings["kind"]) == ["accepts-invalid"]


def test_refused_inputs_and_results_are_each_checked_in_both_directions():
    def absolute(refuses):
        def function(x):
            assert x[1] not in refuses
            return x[1].to_real()

        return function

    check = partial(check_dtype_function, aten.abs)
    assert check(absolute({torch.float32}), refused_inputs="f32").ok
    assert check(absolute({torch.float32, torch.complex64}), refused_results=[torch.float32]).ok
    by_input = check(absolute({torch.float32}), refused_results="f32").findings
    assert by_input["symptom"].str.startswith("accepts a refused result").all()
    assert by_input["dtypes"].item() == "complex64"
    by_result = check(absolute({torch.float32, torch.complex64}), refused_inputs="f32").findings
    assert by_result["symptom"].item().startswith("rejects a valid call")
    rare = check(absolute(set()), refused_inputs="float8_e5m2").findings
    assert rare["symptom"].item().startswith("accepts a refused input")


def test_a_missing_cpu_kernel_does_not_make_a_dtype_invalid(odd):
    def floats(x):
        assert x[1].is_floating_point
        return x[1]

    results = check_dtype_function(odd.no_halves, floats, strict=True)
    assert set(results.table["status"]) == {"pass"}
    assert check_dtype_function(odd.no_halves, lambda x: torch.promote_types(x[1], torch.float32)).findings.size
    assert set(check_dtype_function(odd.cuda_only, same).table["status"]) == {"pass"}
    assert not check_dtype_function(odd.cuda_only, lambda x: torch.bool).ok


def test_siding_with_either_half_of_pytorch_is_no_fault(odd):
    like_meta = check_dtype_function(odd.two_minds, same)
    assert like_meta.ok
    assert set(rows(like_meta, "int8")["symptom"]) == {"PyTorch disagrees with itself"}
    assert check_dtype_function(odd.two_minds, lambda x: torch.float64).ok
    assert not check_dtype_function(odd.two_minds, lambda x: torch.bool).ok


def test_meta_kernels_and_custom_ops_run_without_dynamo():
    """In the checker's children, that is. They would each import it."""

    def function(x):
        with patch.dict("sys.modules", {"torch._dynamo": None}):
            return torch._disable_dynamo(lambda: x.dtype)()

    assert check_plain(aten.clone, function).ok


def test_an_op_without_a_valid_call_is_not_run_until_it_has_an_example(odd):
    def first(x, size):
        return x[1]

    unfound = check_dtype_function(odd.fussy, first)
    assert list(unfound.table["status"]) == ["not-run"]
    with pytest.raises(AssertionError, match="give an example"):
        dtconform.assert_dtype_function(odd.fussy, first)
    assert (
        len(check_dtype_function(odd.fussy, first, example=(torch.randn(7, 3), 11)).table.query("status == 'pass'"))
        == 12
    )
    assert "rejects the example" in check_dtype_function(odd.fussy, first, example=(torch.ones(1), 11)).explain()
    assert "lacks size" in check_dtype_function(odd.fussy, first, example={"x": torch.ones(1)}).explain()


def test_a_crash_of_torch_costs_one_call_and_is_not_the_functions_fault(odd):
    results = check_dtype_function(odd.fragile, same)
    assert results.ok
    assert results.table.query("status != 'pass'")[["status", "operands"]].to_numpy().tolist() == [["not-run", "int16"]]


@pytest.mark.parametrize(
    ("misdeed", "kind", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), "crash", "SIGSEGV"),
        (lambda: time.sleep(60), "timeout", "no answer in 1 s"),
        (lambda: exit(3), "error", "SystemExit"),
        (lambda: None, "error", "None, which is not a dtype"),
        (lambda: True, "error", "not a dtype"),
        (lambda: 999, "error", "not a dtype"),
    ],
)
def test_a_function_that_misbehaves_gets_a_row(misdeed, kind, words):
    results = check_dtype_function(aten.clone, lambda x: misdeed() if x == (0, torch.int8) else x[1], timeout=1)
    (row,) = results.table.query("status == 'mismatch'").itertuples()
    assert (row.kind, row.call) == (kind, "aten.clone(int8[])")
    assert words in row.actual
    assert (results.table["status"] == "pass").sum() > 12


@pytest.mark.parametrize(("fn", "words"), [(lambda a: 0, "lacks other_rank_dtype"), (lambda a, b, c: 0, "pass as c")])
def test_wrong_parameters_are_named(fn, words):
    results = check_dtype_function(aten.mul.Tensor, fn)
    assert not results.ok
    assert words in results.explain()


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [
        (aten.add, {}, "several overloads"),
        (torch.add, {}, "torch.ops.aten.add.Tensor"),
        ("aten.nge", {}, "unknown op"),
        (aten.neg, {"convention": "plane"}, "Nearest: plain"),
        (aten.neg, {"refused_inputs": "flaot"}, "unknown dtype"),
        (aten.neg, {"scalars": ["int"]}, "scalars"),
        (aten.neg, {"answers": "nowhere.json"}, "cannot read nowhere.json"),
    ],
)
def test_wrong_use_is_refused(op, options, words):
    with pytest.raises(dtconform.UsageError, match=words):
        check_dtype_function(op, same, **options)
