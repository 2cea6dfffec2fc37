"""Verdicts on stand-ins for a compiler: right ones that differ from eager, and wrong ones."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import case, tensor, verdict_on

from dtconform import Unsupported
from dtconform.conformance import trial
from dtconform.conformance.verdict import FLUSHED, NARROW_STEPS, ZERO_SIGN, generalise
from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.registry import select_ops
from dtconform.opdb.varying import results_of
from dtconform.reference.accuracy import Accuracy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

F32, F16, I32, I64 = (tensor(dtype, 67) for dtype in ("f32", "f16", "i32", "i64"))


def fail(error):
    def raising(*inputs):
        raise error

    return raising


def flush(x):
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, x * 0, x)


def stepwise_cosh(x):
    root = (x.abs() / 4).exp().square()
    return root * (root / 2) + (-x.abs()).exp() / 2


def sequential_sum(x):
    total = torch.zeros((), dtype=x.dtype)
    for term in x:
        total = total + term
    return total


@pytest.mark.parametrize(
    ("subject", "instead"),
    [
        (case("exp", F32), lambda x: x.double().exp().float()),
        (replace(case("exp", F32), in_place=True), lambda x: x.copy_(x.double().exp())),
        (replace(case("exp", F32), out=tensor("f64", 67)), lambda x, out: out.copy_(x.double().exp())),
        (case("sub", tensor("i8", 4099), tensor("f64", 4099), alpha=0.3), lambda x, y: x - y * 0.3),
        (case("sub", F32, F32, alpha=-3), lambda x, y: x - y * -3),
        (case("pow", *[tensor("c64", 67)] * 2), lambda x, y: torch.where((x == 0) & (y == 0), 1, x**y)),
        (case("tan", F32), lambda x: x.sin() / x.cos()),
        (case("erf", tensor("bf16", 67)), lambda x: x.double().erf().bfloat16()),
        (case("sum", F32), lambda x: sequential_sum(x.flip(0))),
        (case("prod", F32), lambda x: x.flip(0).prod()),
        (case("std", F32), lambda x: ((x - x.mean()).square().sum() / 66).sqrt()),
        (case("argmax", F32), lambda x: 66 - x.flip(0).argmax()),
        (case("minimum", F32, F32), lambda x, y: torch.minimum(y, x)),
        (case("mul", F16, 1e5), lambda x: (x.float() * 1e5).half()),
        (case("fmod", F32, F32), lambda x, y: torch.stack(list(map(torch.fmod, x, y)))),
        (case("div", tensor("c64", 67), tensor("c64", 67)), lambda x, y: (x.cdouble() / y).cfloat()),
        (case("neg", tensor("f32", 1, 67)), lambda x: (-x).as_strided((1, 67), (1, 1))),
        (case("to", tensor("f64", 67), dtype="f16"), lambda x: torch.from_numpy(x.numpy().astype("float16"))),
    ],
    ids=lambda value: repr(value) if hasattr(value, "op") else "",
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_right_answers_pass(subject, instead):
    verdict = verdict_on(subject, instead)
    assert verdict.status == "pass", verdict


@pytest.mark.parametrize(
    ("subject", "instead", "kind", "cause"),
    [
        (case("add", F16, I32), lambda x, y: x.float() + y, "dtype", None),
        (case("sum", F32), lambda x: x.sum(0, keepdim=True), "shape", None),
        (case("neg", tensor("f32", 3, 37, layout="transposed")), lambda x: (-x).contiguous(), "layout", None),
        (case("clone", F32), lambda x: x, "alias", None),
        (case("flatten", F32), torch.clone, "alias", None),
        (case("neg", F32), lambda x: x.neg_().clone(), "mutation", None),
        (replace(case("add", F32, F32), in_place=True), torch.add, "mutation", None),
        (replace(case("add", F16, F32), in_place=True), lambda x, y: x.add_(y.half()), "value", None),
        (replace(case("add", F32, F32), out=I32), lambda x, y, out: out.copy_(x + y), "accepts-invalid", None),
        (case("neg", F32), fail(ValueError("no")), "error", None),
        (case("neg", F32), lambda x: (-x, -x), "error", None),
        (case("neg", F32), lambda x: (-x).tolist(), "error", None),
        (case("bitwise_not", F32), torch.neg, "accepts-invalid", None),
        (case("fmod", I32, I32), lambda x, y: x.fmod(y.masked_fill(y == 0, 1)), "accepts-invalid", None),
        (case("log1p", F32), lambda x: (1 + x).log(), "value", None),
        (case("eq", F16, I32), lambda x, y: x.double() == y, "value", "computing in float64"),
        (case("add", I64, I64), lambda x, y: (x.int() + y.int()).long(), "value", "computing in int32"),
        (case("add", F32, F32, alpha=2), torch.add, "value", "ignoring alpha="),
        (case("sum", tensor("f16", 300)), sequential_sum, "value", "a float16 accumulator"),
        (case("amax", F32), lambda x: x[~x.isnan()].amax(), "value", "ignoring NaNs"),
        (case("argmax", F32), lambda x: x[:64].argmax(), "value", None),
        (
            case("to", F32, dtype="bf16"),
            lambda x: (x.view(torch.int32) >> 16).short().view(torch.bfloat16),
            "value",
            "rounding toward zero",
        ),
        (
            case("mul", tensor("f64", 67), 0.1),
            lambda x: x * torch.tensor(0.1).item(),
            "value",
            "rounding Python scalars to float32",
        ),
        (
            case("neg", tensor("f32", 67, layout="offset")),
            lambda x: -x.as_strided((67,), (1,), 0),
            "value",
            "ignoring storage offsets",
        ),
        (case("polygamma", F32, n=1), lambda x: torch.polygamma(2, x), "value", None),  # it has no call without `n`
        (case("logspace", dtype="c128", start=0.1, end=1.9, steps=9), lambda x: x.new_ones(9), "value", None),
    ],
    ids=lambda value: repr(value) if hasattr(value, "op") else "",
)
def test_faults_get_their_kind_and_cause(subject, instead, kind, cause):
    verdict = verdict_on(subject, instead)
    assert (verdict.status, verdict.kind) == ("mismatch", kind)
    assert cause is None or f"matches {cause}" in verdict.causes


@pytest.mark.parametrize(
    ("subject", "instead", "symptom", "promise"),
    [
        (case("neg", F32), lambda x: 0 - x, ZERO_SIGN, "signed_zeros"),
        (case("mul", F32, F32), lambda x, y: flush(flush(x) * flush(y)), FLUSHED, "subnormals"),
        (case("cosh", F16), stepwise_cosh, NARROW_STEPS, "wide_steps"),
    ],
    ids=["zero", "flush", "steps"],
)
def test_declared_behaviour_is_by_design(subject, instead, symptom, promise):
    assert verdict_on(subject, instead).symptom == symptom
    assert verdict_on(subject, instead, **{promise: False}).status == "by-design"


def spoilt(result):
    if result.dtype is torch.bool:
        return ~result
    wide = torch.complex128 if result.is_complex() else torch.float64 if result.is_floating_point() else torch.int64
    return (result.to(wide).nan_to_num(0, 0, 0) * 2 + 3).to(result.dtype)


@pytest.mark.parametrize(
    "op", [op for op in select_ops([]) if op.accuracy is not Accuracy.RANDOM], ids=lambda op: op.name
)
def test_a_wrong_result_of_any_op_is_judged_and_does_not_pass(op, monkeypatch):
    """Most of the value rule, and every explanation, runs only for a result that differs from eager's."""

    def passes(c):
        return verdict_on(c, lambda *inputs: tuple(map(spoilt, c.function()(*inputs)))).status == "pass"

    usable = (c for c in fixed_cases(op, "ci")[::-1] if c.declared_valid and c.target is None and results_of(c))
    kinds = {(c.computation.category, c.mode, c.chain_kind): c for c in usable if any(r.size for r in results_of(c))}
    with monkeypatch.context() as patch:  # one draw is quick, and nearly always enough
        patch.setattr(trial, "_draws_needed", lambda subject, backend: 1)
        unsettled = list(filter(passes, kinds.values()))
    assert kinds and not list(filter(passes, unsettled))


def test_a_declaration_excuses_nothing_else():
    verdict = verdict_on(case("mul", F32, F32), lambda x, y: flush(x * y * 1.001), subnormals=False)
    assert (verdict.status, verdict.symptom) == ("mismatch", "wrong value")


def test_other_promotion_rules_excuse_the_dtype_but_not_the_values():
    subject = case("mul", I32, 2.5)
    assert verdict_on(subject, lambda x: x.double() * 2.5, promotion="jax").status == "by-design"
    assert verdict_on(subject, lambda x: x.double() * 2.6, promotion="jax").kind == "value"
    assert verdict_on(subject, lambda x: x.half() * 2.5, promotion="jax").kind == "dtype"


def test_a_valid_call_without_a_kernel_is_judged_by_the_rules():
    subject = case("conv_transpose2d", tensor("i32", 1, 2, 3, 3), tensor("i32", 2, 2, 2, 2), None)
    assert verdict_on(subject, subject).status == "unsupported"
    assert verdict_on(subject, lambda x, w: F.conv_transpose2d(x.long(), w.long()).int()).status == "pass"
    assert verdict_on(subject, lambda x, w: F.conv_transpose2d(x.long(), w.long()).int() + 1).kind == "value"


def test_refusals_and_rejections():
    assert verdict_on(case("neg", F32), fail(Unsupported("no kernel"))).status == "unsupported"
    assert verdict_on(case("bitwise_not", F32), fail(RuntimeError("floats"))).status == "pass"


def test_the_error_is_recorded_in_ulps():
    def three_up(x):
        result = x.exp()
        return torch.where(result.isfinite() & (result > 0), (result.view(torch.int32) + 3).view(torch.float32), result)

    verdict = verdict_on(case("exp", F32), three_up)
    # Three steps up are six of the smaller ones just below a power of two.
    assert verdict.status == "pass" and 2 <= verdict.ulps <= 6


def test_errors_of_one_fault_share_a_symptom():
    first = generalise("RuntimeError: expected m1 and m2 to have the same dtype, but got: c10::Half != float")
    assert first == generalise(
        "RuntimeError: expected m1 and m2 to have the same dtype, but got: signed char != long int"
    )
    assert first != generalise("RuntimeError: Subtraction with a bool tensor is not supported")
