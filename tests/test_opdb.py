import json
import runpy
from itertools import product
from operator import attrgetter

import numpy as np
import pytest
import torch
from helpers import ROOT, case, run_python, tensor
from hypothesis import given

import dtconform
from dtconform.conformance.expected import lacks_kernel
from dtconform.opdb.aten import RECORDED, aten_names, survey
from dtconform.opdb.case import Case
from dtconform.opdb.draws import draws
from dtconform.opdb.ops import BUILT_IN
from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.recipes import RECIPES
from dtconform.opdb.registry import find_op, select_ops
from dtconform.opdb.strategies import drawn_cases
from dtconform.opdb.tensors import LAYOUTS, TensorSpec, our_dtype, to_array
from dtconform.reference import dtypes as dt
from dtconform.reference.layouts import same_strides
from dtconform.reference.promotion import Form, Operand
from dtconform.reference.typing_rules import for_each_result

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OPS = select_ops([])
# What eager may hold against a call whose dtypes are valid.
NOT_ABOUT_DTYPES = (
    *("without overflow", "ZeroDivisionError", "Expected reduction dim", "negative integer powers"),
    "cannot compute the",  # the infinity norm of nothing
    "iter.ninputs() == traits::arity",  # an internal assertion of float16 index_reduce
)
# Eager takes these although its siblings and its own error messages call them invalid.
LAX = {
    "clamp": "a complex bound with no imaginary part",
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d", "linear"), "a bias of another dtype"),
    **dict.fromkeys(
        (
            *("cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss", "poisson_nll_loss"),
            *("triplet_margin_loss", "binary_cross_entropy_with_logits", "lp_pool2d", "local_response_norm"),
            "rms_norm",
        ),
        "a composite that never checks for floats",
    ),
    **dict.fromkeys(("nll_loss", "cross_entropy"), "uint8 classes on some paths"),
    "linalg.solve_triangular": "a right-hand side of another dtype",
    "linalg.matrix_exp": "16-bit floats, for which it returns garbage",
    "scaled_dot_product_attention": "a mask with is_causal",
    "arange": "fractional bounds with an integer dtype, where each width gives another length",
    "repeat_interleave.self_Tensor": "narrow counts, from torch 2.14 on",
    "nansum": "a complex dtype= for some real inputs",
    "interpolate": "uint8 in some modes",
    "adaptive_avg_pool2d": "complex numbers at an output size of 1",
}


def check_rules(case):
    if not case.follows_rules:
        return False
    try:
        results = case(*case.draw("plain"))
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        if case.target is not None and case.result_dtypes != case.functional.result_dtypes:
            return False  # some ops cast their result into a target, and some refuse to
        assert not case.declared_valid or lacks_kernel(error) or any(w in str(error) for w in NOT_ABOUT_DTYPES), case
        return False
    if not case.declared_valid:
        # Reductions compute in the dtype of an illegal out=.
        assert case.op.name in LAX or case.out or not all(spec.size for spec in case.tensors), case
        return False
    results = results if case.op.dtypes.several else [results]
    for result, dtype in zip(results, for_each_result(case.result_dtypes), strict=False):
        assert our_dtype(result.dtype) is dtype, case
        strides = case.declared_strides(tuple(result.shape))
        assert strides is None or same_strides(result.shape, strides, result.stride()), case
    return True


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_declared_rules_hold_on_every_case(op):
    quick, ci, full = (fixed_cases(op, profile) for profile in ("quick", "ci", "full"))
    assert [c.id for c in ci[: len(quick)]] == [c.id for c in quick]
    assert [c.id for c in full[: len(ci)]] == [c.id for c in ci]
    assert 0 < len(quick) < len(ci) <= 110 and len(full) <= 2400
    assert all(c.declared_valid for c in quick)
    assert sum(map(check_rules, full)) >= 10
    for place, letter in enumerate(op.inputs.forms[0]):
        seen = {o.dtype for c in ci for o in c.operands[place : place + 1] if isinstance(o, TensorSpec)}
        assert seen >= set(dt.STANDARD) or letter != "T"


@given(dtconform.cases())
def test_declared_rules_hold_on_drawn_cases(drawn):
    check_rules(drawn)
    assert Case.from_json(drawn.to_json(), find_op).id == drawn.id
    for _, tensors in draws(drawn):
        assert [(our_dtype(t.dtype), t.shape, t.stride(), t.storage_offset()) for t in tensors] == [
            (spec.dtype, spec.shape, spec.strides, spec.offset) for spec in drawn.tensors
        ]


def test_the_database_is_wide_enough():
    assert len({op.function for op in OPS}) >= 400


def test_every_core_aten_op_is_reached():
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    overloads = [attrgetter(name if "." in name else f"{name}.default")(torch.ops.aten) for name in names]
    core = {str(overload) for overload in overloads if torch.Tag.core in overload.tags}
    missed = core - {name for op in OPS for name in aten_names(op)}
    assert len(core) > 180 and all(name.startswith("aten.sym_") for name in missed), missed


def test_the_generated_lists_are_current():
    assert (ROOT / "docs/ops.md").read_text() == runpy.run_path(str(ROOT / "docs/generate.py"))["op_list"]()
    recorded = json.loads(RECORDED.read_text())
    assert set(recorded) == {op.name for op in BUILT_IN}
    # A survey of all takes a minute. What a backward reaches is shared out among all ops, so a few may have more.
    for name, reached in survey(BUILT_IN[::16]).items():
        assert set(recorded[name]) <= set(reached), name


def test_ci_has_each_geometry_of_a_reduction_and_the_risky_scalars():
    op = find_op("amin")
    assert {c.choices["geometry"] for c in fixed_cases(op, "ci")} == set(range(len(op.inputs.geometries)))
    seen = {(c.tensors[0].dtype, c.operands[1]) for c in fixed_cases(find_op("mul"), "ci") if len(c.tensors) == 1}
    assert seen >= {(dt.FLOAT64, 0.1), (dt.INT8, 300), (dt.FLOAT32, 0)}


def test_full_has_every_ordered_pair_in_every_form():
    seen = {tuple(c.typed.given) for c in fixed_cases(find_op("add"), "full")}
    tensors = [Operand(dtype, form) for dtype in dt.STANDARD for form in (Form.TENSOR, Form.ZERO_DIM)]
    scalars = [Operand(dt.of_scalar(value), Form.SCALAR) for value in (True, 1, 1.0, 1j)]
    assert seen >= {*product(tensors, tensors + scalars), *product(scalars, tensors[::2])}


@pytest.mark.parametrize("name", ["mul", "sum", "where"])
def test_in_full_each_dtype_meets_every_layout_and_geometry(name):
    op = find_op(name)
    cases = fixed_cases(op, "full")
    for dtype in dt.STANDARD:
        own = [c for c in cases if c.tensors[-1].dtype is dtype]
        assert {c.tensors[-1].layout for c in own} == set(LAYOUTS)
        assert {c.choices["geometry"] for c in own} == set(range(len(op.inputs.geometries)))


def test_in_full_each_argument_meets_mixed_dtypes():
    mixed = [c for c in fixed_cases(find_op("div"), "full") if len({s.dtype for s in c.tensors}) > 1]
    for mode in ("trunc", "floor"):
        assert len({c.signature for c in mixed if c.arguments.get("rounding_mode") == mode}) >= 20


def test_exhaustive_cases_hold_every_value_and_pair():
    unary = [c for c in fixed_cases(find_op("exp"), "full") if c.exhaustive]
    assert [c.tensors[0].dtype for c in unary] == [dt.FLOAT16, dt.BFLOAT16]
    for exhaustive in unary:
        (values,) = exhaustive.draw("exhaustive")
        numbers = values[~values.isnan()]
        assert numbers.view(torch.int16).unique().numel() == numbers.numel() > 63_000 and values.numel() == 2**16
    binary = [c for c in fixed_cases(find_op("mul"), "full") if c.exhaustive]
    assert [len(set(zip(*map(to_array, c.draw("exhaustive")), strict=True))) for c in binary] == [2**16] * 2


def test_a_case_meets_every_recipe_and_the_special_values():
    drawn = dict(draws(case("exp", tensor("float32", 67))))
    assert list(drawn) == list(RECIPES)
    values = np.concatenate([to_array(x) for (x,) in drawn.values()])
    assert np.isnan(values).any() and {np.inf, -np.inf} <= set(values)
    assert (np.signbit(values) & (values == 0)).any() and ((values > 0) & (values < 2.0**-126)).any()


def test_casts_meet_ties_and_limits_but_nothing_undefined():
    to_half = np.concatenate([to_array(d.tensors[0]) for d in draws(case("to", tensor("f32", 4099), dtype="f16"))])
    steps = to_half[(to_half >= 1) & (to_half < 2)] * 2**10
    assert (steps % 1 == 0.5).any() and 65504 in to_half
    to_byte = np.concatenate([to_array(d.tensors[0]) for d in draws(case("to", tensor("f32", 4099), dtype="u8"))])
    assert -1 < to_byte.min() < 0 and 255 < to_byte.max() < 256


def test_cases_and_values_are_the_same_in_another_process(tmp_path):
    program = (
        "from dtconform.opdb.profiles import fixed_cases; from dtconform.opdb.registry import find_op\n"
        "cases = fixed_cases(find_op('clamp'), 'ci')\n"
        "print([c.id for c in cases], cases[0].draw('normal')[0].sum().item())"
    )
    cases = fixed_cases(find_op("clamp"), "ci")
    printed = run_python(tmp_path, "-c", program, PYTHONHASHSEED="77").stdout
    assert printed == f"{[c.id for c in cases]} {cases[0].draw('normal')[0].sum().item()}\n"


def test_drawn_cases_follow_the_seed_and_the_dtypes():
    first, again, other = (drawn_cases([find_op("add")], [dt.FLOAT16], 10, seed) for seed in (1, 1, 2))
    assert [c.id for c in first] == [c.id for c in again] != [c.id for c in other]
    assert len(first) == 10 and {spec.dtype for c in first for spec in c.tensors} == {dt.FLOAT16}


@pytest.mark.parametrize("missing", ["accepts", "dtypes", "layout", "accuracy", "inputs"])
def test_no_entry_can_be_made_without_its_rules(missing):
    add = find_op("add")
    facts = {name: getattr(add, name) for name in ("function", "accepts", "dtypes", "layout", "accuracy", "inputs")}
    with pytest.raises(TypeError, match=missing):
        dtconform.Op(**{**facts, missing: None})
    del facts[missing]
    with pytest.raises(TypeError, match=missing):
        dtconform.Op(**facts)


def test_selection_by_glob_and_aten_name():
    assert [op.name for op in select_ops(["log1*", "torch.add"])] == ["add", "log10", "log1p"]
    assert [op.name for op in select_ops(["aten.add.Tensor"])] == ["add"]
    assert {"aten.softmax.int", "aten._softmax.default"} <= set(aten_names(find_op("softmax")))
    assert all(aten_names(op) for op in OPS)


def test_a_stored_case_cannot_smuggle_source_text():
    text = case("sum", tensor("f32", 2), dim=0).to_json().replace('"dim"', '"x=print(1),dim"')
    with pytest.raises(dtconform.UsageError, match="not a case"):
        Case.from_json(text, find_op)
