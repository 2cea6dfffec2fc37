"""Forms, modes, chains and rare dtypes: that they are generated, reach the compiler, and are judged."""

from functools import cache
from itertools import product

import pytest
import torch
from helpers import run_cases, run_python, run_script

import dtconform
from dtconform.conformance.repro import reproduce
from dtconform.opdb.case import Case
from dtconform.opdb.draws import draws
from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.registry import find_op
from dtconform.reference import dtypes as dt
from dtconform.reference.calls import CHAINS, FORMS, MODES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FAULTY = "faulty_by_mode:backend"


@cache
def full(name):
    return fixed_cases(find_op(name), "full")


def some(name, wanted, most=3):
    cases = [case for case in full(name) if wanted(case)][:most]
    assert cases
    return cases


def test_every_form_mode_and_chain_is_derived_and_shows_in_the_call():
    cases = full("add") + full("linear")
    assert {case.form for case in cases} == set(FORMS)
    assert {case.mode for case in cases} == {"", *MODES}
    assert {case.chain_kind for case in cases} == {"", *CHAINS}
    varied = [case for case in cases if case.form != "function" or case.mode or case.chain]
    assert len({repr(case) for case in varied}) == len(varied)
    for case in varied:
        again = Case.from_json(case.to_json(), find_op)
        assert (again.id, repr(again)) == (case.id, repr(case))


def test_out_and_in_place_forms_have_legal_and_illegal_dtypes():
    for name in ("add", "sum", "mm"):
        outs = {case.out.dtype for case in full(name) if case.out and case.computation is dt.FLOAT32}
        assert outs >= {dt.FLOAT32, dt.FLOAT64, dt.INT32}
    assert {case.declared_valid for case in full("add") if case.in_place} == {True, False}
    assert not any(case.out for case in full("relu"))
    assert "inplace=True" in repr(some("silu", lambda case: case.in_place)[0])


def test_every_cast_pair_comes_in_every_memory_format():
    seen = {(c.tensors[0].dtype, c.computation, c.arguments.get("memory_format")) for c in full("to")}
    formats = ("preserve_format", "contiguous_format", "channels_last", "channels_last_3d")
    assert seen >= set(product(dt.ALL, dt.ALL, formats))


def test_rare_dtypes_come_only_where_torch_defines_the_op():
    rare = {
        name: {spec.dtype for case in full(name) for spec in case.tensors} & set(dt.RARE) for name in ("cat", "gelu")
    }
    assert rare == {"cat": set(dt.RARE), "gelu": set()}


def test_a_cast_chain_comes_in_each_layout():
    layouts = {case.tensors[0].layout for case in full("exp") if case.chain_kind == "cast"}
    assert layouts >= {"channels-last", "transposed", "permuted", "sliced", "contiguous"}


def test_a_dynamic_case_is_drawn_at_several_sizes():
    for name in ("add", "sum", "conv2d"):
        (case,) = some(name, lambda case: case.mode == "dynamic", 1)
        assert len({draw.tensors[0].shape for draw in draws(case)}) == 3


def test_listing_cases_leaves_torch_as_it_was():
    state = torch.get_rng_state()
    with torch.no_grad():
        cases = fixed_cases(find_op("dropout"), "ci") + fixed_cases(find_op("sin"), "ci")
    assert torch.equal(state, torch.get_rng_state()) and torch.get_default_dtype() is torch.float32
    assert {"backward", "default-float64"} <= {case.mode for case in cases}


PLANTED = {
    "reflected": ("sub", lambda c: c.form == "operator" and c.operands[0] in (2, 3, 2.5, 0.1), "value"),
    "cast": ("exp", lambda c: c.chain_kind == "cast" and c.tensors[0].layout == "channels-last", "layout"),
    "widen": ("neg", lambda c: repr(c).startswith("sum(neg(uint8"), "value"),
    "autocast": ("linear", lambda c: c.mode == "autocast-bfloat16" and repr(c).startswith("linear(float32"), "dtype"),
    "backward": ("sin", lambda c: c.mode == "backward", "value"),
    "dynamic": ("sin", lambda c: c.mode == "dynamic", "value"),
    "default": ("sin", lambda c: c.mode == "default-float64", "dtype"),
    "uint16": ("sin", lambda c: c.tensors[0].dtype is dt.UINT16 and not c.mode, "value"),
}


@pytest.fixture(scope="module")
def planted():
    cases = {name: some(op, wanted) for name, (op, wanted, _) in PLANTED.items()}
    plain = [case for op in ("sub", "exp", "neg", "linear", "sin") for case in fixed_cases(find_op(op), "quick")]
    return cases, run_cases([*plain, *(case for group in cases.values() for case in group)], FAULTY)


@pytest.mark.parametrize("name", PLANTED)
def test_a_fault_that_needs_a_variation_is_found_there_alone(planted, name):
    cases, results = planted
    table = results.table.set_index("case_id")
    assert set(table.loc[[case.id for case in cases[name]], "kind"]) == {PLANTED[name][2]}
    assert (table["status"] == "pass").sum() == len(table) - sum(map(len, cases.values())) > 20


@pytest.mark.parametrize("name", ["autocast", "backward", "dynamic", "default"])
def test_the_script_of_a_mode_fails_only_while_the_fault_is_there(planted, name, tmp_path):
    cases, results = planted
    script = reproduce(results, cases[name][0].id)
    mended = script.replace("backend=faulty_by_mode.backend", "backend='eager'")
    (passed, _), (failed, said) = run_script(tmp_path, mended), run_script(tmp_path, script)
    assert (passed, failed) == (0, 1) and "AssertionError" in said, said


def test_shrinking_keeps_the_variation(planted):
    cases, _ = planted
    findings = run_cases([cases["backward"][0], cases["widen"][0]], FAULTY, shrink=True).findings
    smallest = [Case.from_json(text, find_op) for text in findings["case"]]
    assert sorted(case.mode + case.chain_kind for case in smallest) == ["backward", "widen"]
    assert all(case.tensors[0].size <= 2 for case in smallest)


def test_real_compilers_take_each_mode_or_say_that_they_cannot():
    def wanted(mode):
        return lambda case: case.mode == mode and case.computation is (dt.FLOAT64 if "default" in mode else dt.FLOAT32)

    ops = {"autocast-float16": "mm", "backward": "sin", "dynamic": "mul", "default-float64": "sqrt"}
    cases = [case for mode, op in ops.items() for case in some(op, wanted(mode), 2)]
    table = run_cases(cases, "inductor", "onnxruntime", "meta").table
    table["mode"] = table["case_id"].map({case.id: case.mode for case in cases})
    unsupported = table[table["status"] == "unsupported"]
    assert set(zip(unsupported["backend"], unsupported["mode"], strict=True)) == {
        ("onnxruntime", "backward"),
        ("meta", "autocast-float16"),
    }
    assert set(table.loc[table["backend"] == "inductor", "status"]) == {"pass"}
    assert set(table["status"]) <= {"pass", "unsupported", "mismatch"}


_OWN_OPS = """
import torch, dtconform, custom_op
from dtconform.opdb.families.pointwise import unary
from dtconform.reference.typing_rules import INT_TO_FLOAT

@torch.library.custom_op("script::squash", mutates_args=())
def squash(x: torch.Tensor) -> torch.Tensor:
    return torch.atan(x)

squash.register_fake(lambda x: torch.empty_like(torch.atan(x)))
dtconform.register_op(unary(torch.ops.script.squash.default, INT_TO_FLOAT))
dtconform.register_op(unary(torch.sinc, INT_TO_FLOAT))
results = dtconform.run(backends="fake", ops=["squash", "soft_clip", "sinc"], profile="quick", shrink=False, jobs=1)
print(results.findings[["op", "kind"]].values.tolist(), sorted(set(results.table.query("status == 'pass'").op)))
"""


def test_library_ops_run_from_a_module_or_a_script_and_may_replace_a_built_in_one(tmp_path):
    ran = run_python(tmp_path, "-c", _OWN_OPS)
    assert ran.stdout == "[['soft_clip', 'dtype']] ['sinc', 'soft_clip', 'squash']\n", ran.stderr


def test_a_stored_chain_cannot_smuggle_source_text():
    (case,) = some("neg", lambda case: repr(case).startswith("sum(neg("), 1)
    with pytest.raises(dtconform.UsageError, match="unknown step"):
        Case.from_json(case.to_json().replace('"sum"', '"print(1)"'), find_op)
