import pytest

from dtconform.reports.dtype_terms import describe_dtypes
from dtconform.reports.findings import group_findings
from dtconform.reports.schema import results_frame

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([["float16", name] for name in INTEGERS] + [["int8[]", "float16"]], "float16 with any integer"),
        ([["int64", "float16"], ["float16", "int32"]], "float16 with int32 or int64"),
        ([["float16"], ["bfloat16", "bfloat16"]], "bfloat16 or float16"),
        ([["float64", "Python float"], ["bool"]], "bool; float64 with Python float"),
        ([[], ["float8_e5m2", "uint16"]], "no operands; float8_e5m2 with uint16"),
    ],
)
def test_dtype_terms(calls, words):
    assert describe_dtypes(calls) == words


def row(number, **cells):
    plain = {"backend": "b", "op": "add", "status": "mismatch", "kind": "value", "symptom": "wrong value"}
    numbers = {"ulps": 0.0, "seconds": 0.0, "elements": number}
    return {**plain, **numbers, "case_id": str(number), "call": f"call {number}", "operands": "float16", **cells}


def test_one_cause_is_one_finding_and_another_is_another():
    rows = [
        *(row(n, causes="matches A; matches B" if n % 2 else "matches B", traits="alpha=") for n in (5, 4, 3)),
        row(6, operands="int8"),
        row(2, traits="alpha="),
        row(7, kind="dtype", symptom="wrong dtype"),
        row(8, op="sub", causes="matches B"),
        *(row(n, status="pass", kind="", symptom="") for n in range(9, 29)),
    ]
    table, findings = group_findings(results_frame(rows))
    assert [(f["op"], f["kind"], f["cause"], f["cases"], f["call"], f["dtypes"]) for f in findings] == [
        ("add", "value", "matches B", 4, "call 3", "float16; all with alpha="),
        ("add", "value", "", 1, "call 6", "int8"),
        ("add", "dtype", "", 1, "call 7", "float16"),
        ("sub", "value", "matches B", 1, "call 8", "float16"),
    ]
    assert list(table["finding"]) == [findings[i]["finding"] for i in (0, 0, 0, 1, 0, 2, 3)] + [""] * 20
