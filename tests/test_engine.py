"""Whole runs on back ends that misbehave. Each costs its own cases, and is reported truthfully."""

import time

import psutil
import pytest
import torch
import unruly

import dtconform
from dtconform.opdb.ops import BUILT_IN


def outcomes(results):
    """The set of statuses and kinds for each first operand's dtype."""
    table = results.table
    dtype = table["operands"].str.removesuffix("[]")
    return (table["status"] + " " + table["kind"]).str.strip().groupby(dtype).agg(set).to_dict()


def test_a_correct_compiler_is_never_blamed():
    ops = [op.name for op in BUILT_IN[::5]]
    results = dtconform.run(["unruly:honest"], [*ops, "addcdiv"], profile="quick", jobs=1)
    assert results.ok and (results.table["status"] == "pass").mean() > 0.9
    # Dynamo splits it into steps that each round to bfloat16.
    assert "Dynamo" in set(results.table.query("op == 'addcdiv' and status == 'not-run'")["stage"])


def test_crashes_refusals_and_errors_cost_only_their_own_cases():
    dtypes = ["int8", "int16", "int32", "float16", "float64", "bool"]
    results = dtconform.run([unruly.unruly], ["neg"], dtypes=dtypes, jobs=2, shrink=False)
    assert outcomes(results) == {
        "int8": {"mismatch crash"},
        "int16": {"mismatch crash"},
        "int32": {"pass"},
        "float16": {"unsupported"},
        "float64": {"mismatch error"},
        "bool": {"not-run"},  # Dynamo rejects it before the back end sees it
    }
    symptoms = set(results.findings["symptom"])
    assert {"killed by SIGSEGV", "exited with status 0"} < symptoms and len(symptoms) == 3
    assert "\x1b" not in results.explain() and "[red]internal" in results.explain()


def test_a_hang_is_a_row_and_leaves_no_process():
    before = set(psutil.Process().children(recursive=True))
    results = dtconform.run("unruly:hanging", "neg", profile="quick", timeout=4, jobs=1)
    assert outcomes(results).pop("int64") == {"mismatch timeout"}
    assert results.counts.loc["unruly:hanging", "pass"] == len(results.table) - 1
    time.sleep(0.5)
    left = set(psutil.Process().children(recursive=True)) - before
    assert [process.cmdline() for process in left if "resource_tracker" not in str(process.cmdline())] == []


def test_values_that_make_a_pack_raise_are_traced_to_their_case():
    results = dtconform.run("unruly:raising_on_nan", "neg", profile="quick", jobs=1)
    assert {dtype: seen for dtype, seen in outcomes(results).items() if seen != {"pass"}} == {
        "float32": {"mismatch error"}
    }
    assert "nan" in results.findings.loc[0, "call"]


def test_a_fault_that_needs_company_is_reported_with_its_smallest_pack():
    results = dtconform.run("unruly:wrong_in_company", "neg", dtypes=["f32", "f64", "i32"], jobs=1)
    finding = results.findings.iloc[0]
    assert finding["confirmed"] == "only in a pack"
    assert [call[:11] for call in finding["pack"].splitlines()] == ["neg(float32", "neg(float64"]


def test_an_error_that_needs_company_is_not_lost():
    results = dtconform.run("unruly:failing_in_company", "neg", profile="quick", jobs=1)
    assert list(results.findings["confirmed"]) == ["only in a pack"]
    assert dtconform.run("unruly:failing_in_company", "neg", profile="quick", pack=False, jobs=1).ok


def test_a_back_end_that_ran_nothing_is_not_ok():
    results = dtconform.run("unruly:refusing", "neg", profile="quick", jobs=1)
    assert set(results.table["status"]) == {"unsupported"} and not results.ok
    assert "nothing was judged on unruly:refusing" in results.explain()


def test_what_dynamo_never_compiles_does_not_pass(monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    results = dtconform.run("unruly:honest", "neg", profile="quick", jobs=1)
    assert set(results.table["status"]) == {"fallback"} and not results.ok


def test_more_compilations_than_dynamos_recompile_limit_all_reach_the_compiler():
    results = dtconform.run("unruly:faulty", "sin", dtypes="half", profile="full", pack=False, shrink=False, jobs=1)
    planted = results.table.query("form == 'function' and chain == ''")
    assert len(planted) > 2 * torch._dynamo.config.recompile_limit
    assert set(planted["kind"]) == {"dtype"}


def test_a_back_end_with_threads_of_its_own_and_no_telemetry(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    results = dtconform.run("unruly:Threaded", "neg", profile="quick", timeout=20, jobs=1)
    assert set(results.table["status"]) == {"pass"}
    assert results.info["backends"]["unruly:Threaded"]["version"] == "telemetry 11"


def test_a_name_registered_in_this_process_and_a_user_op():
    torch._dynamo.register_backend(unruly.faulty, name="registered_here")
    from dtconform.opdb import registry
    from dtconform.opdb.families.pointwise import unary
    from dtconform.reference.typing_rules import INT_TO_FLOAT

    dtconform.register_op(unary(lambda x: torch.sin(x), INT_TO_FLOAT, name="my_sine"))
    try:
        results = dtconform.run("registered_here", "my_sine", profile="quick", jobs=1, shrink=False)
    finally:
        del registry._OPS["my_sine"]
    assert outcomes(results)["float16"] == {"mismatch dtype"} and outcomes(results)["float32"] == {"pass"}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"profile": "all"}, "profile='all'"),
        ({"jobs": 0}, "jobs=0"),
        ({"backends": [3]}, "neither"),
        ({"backends": []}, "backends"),
    ],
)
def test_bad_settings_name_themselves(settings, complaint):
    with pytest.raises(dtconform.UsageError, match=complaint):
        dtconform.run(ops="neg", **settings)
