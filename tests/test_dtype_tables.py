import ctypes
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from onnx import TensorProto

import dtconform
from dtconform import check_dtype_table, promotion_table
from dtconform.conformance.cli import main

Row = namedtuple("Row", "name c torch")


def test_a_right_table_is_ok():
    table = {
        "half": (torch.float16, np.float16, ctypes.c_uint16, TensorProto.FLOAT16, "f16", "at::kHalf"),
        "bf16": [torch.bfloat16, ml_dtypes.bfloat16, np.uint16, "DT_BFLOAT16"],
        "float": {"torch": torch.float32, "numpy": np.dtype("<f4"), "c": "ctypes.c_float", "code": "f4"},
        "double": (float, ctypes.c_double, "tensor(double)"),
        "char": (torch.bool, ctypes.c_char),
        "index64": Row("int64_t", ctypes.c_longlong, None),
        "complex64": (np.complex64, ctypes.c_float * 2, "c10::ComplexFloat"),
        "qint8": torch.qint8,
        "int4": TensorProto.INT4,
        "string": (TensorProto.STRING, object),
        torch.int8: "i8",
        "MyReal": torch.float32,
    }
    results = check_dtype_table(table, emitted=["half", "char"], aliases={"MyReal": "float32"})
    assert results.ok, results.explain()
    assert set(results.table["status"]) == {"pass", "by-design"}


@pytest.mark.parametrize(
    ("name", "row", "symptom"),
    [
        ("uint16", Row("uint8", ctypes.c_ushort, None), "members of different widths"),
        ("half", (torch.float16, ctypes.c_float), "members of different widths"),
        ("half", (torch.float16, ctypes.c_uint32), "members of different widths"),
        ("double", (torch.float32, np.float32), "members of different widths"),
        ("float", (torch.float32, np.float64), "members of different widths"),
        ("int32", (torch.int32, ctypes.c_uint32), "members of different types"),
        ("bfloat16", (torch.bfloat16, np.float16), "members of different types"),
        ("float16", np.uint16, "members of different types"),
        ("float16", TensorProto.BFLOAT16, "members of different types"),
        ("flaot16", torch.float16, "unknown name"),
        ("float16", (torch.float16, "hlaf"), "unknown name"),
        ("float16", (torch.float16, 999), "unknown name"),
        ("float16", (torch.float16, Row), "unknown name"),
    ],
)
def test_a_wrong_row_is_reported_alone(name, row, symptom):
    results = check_dtype_table({"int8": torch.int8, name: row})
    assert not results.ok
    assert results.findings[["op", "symptom"]].to_numpy().tolist() == [[name, symptom]]


def test_an_emitted_name_that_the_table_lacks():
    results = check_dtype_table({"float16": torch.float16}, emitted=["float16", "half"])
    assert (
        results.explain()
        == "'half': the compiler emits it, and the table lacks it, though it has that type as 'float16'"
    )


def test_nothing_to_compare_is_no_pass():
    assert not check_dtype_table({"float16": None}).ok
    assert list(check_dtype_table({"float": np.float64}).table["status"]) == ["inconclusive"]
    with pytest.raises(dtconform.UsageError, match="at least one row"):
        check_dtype_table({})


def test_promotion_tables_side_by_side():
    table = promotion_table().set_index(["left", "right"])
    assert list(table.loc["int64", "float32"]) == ["float32", "float32", "float64", "", True]
    assert list(table.loc["int8", "int64[]"]) == ["int8", "int64", "int64", "int64", True]
    assert list(table.loc["float32", "Python float"]) == ["float32"] * 4 + [False]


def test_an_ops_promotion_table():
    table = promotion_table("div", ["torch", "numpy"]).set_index(["left", "right"])
    assert list(table.loc["int32", "int32"]) == ["float32", "float64", True]
    assert promotion_table("where", "torch").set_index(["left", "right"]).loc[("int8", "uint8"), "torch"] == "int16"


def test_the_promotion_command():
    done = CliRunner().invoke(main, ["promotion", "--op", "sin", "--rules", "torch", "--rules", "numpy"])
    assert done.exit_code == 0
    assert ["int64", "float32", "float64"] in [line.split() for line in done.output.splitlines()]
    assert CliRunner().invoke(main, ["promotion", "--op", "sine"]).exit_code == 2
