"""`check_pipeline` and `check_signature`, and the three faults of the examples."""

import json
from types import SimpleNamespace

import cast_drops_layout
import declared_half
import kept_sample_inputs
import numpy as np
import onnx
import pytest
import torch
from torch import nn

import dtconform
from dtconform import Part


class Apply(nn.Module):
    def __init__(self, fn, inner=None):
        super().__init__()
        self.fn, self.inner = fn, inner

    def forward(self, x):
        return self.inner(self.fn(x)) if self.inner else self.fn(x)


def faults(results):
    return sorted(zip(results.findings["op"], results.findings["kind"], strict=True))


@pytest.mark.parametrize(
    ("example", "found"),
    [
        (kept_sample_inputs, [("edge", "dtype"), ("input", "dtype")]),
        (cast_drops_layout, [("edge", "layout"), ("to", "layout")]),
        (declared_half, [("half", "error")]),
    ],
)
def test_each_example_is_caught_and_passes_once_mended(example, found):
    assert faults(example.check(mended=False)) == found
    assert example.check(mended=True).ok


def test_half_and_float16_are_one_type_though_a_caller_may_not_know():
    assert declared_half.check_tensors(torch.float16).ok
    with pytest.raises(TypeError, match="takes half"):
        declared_half.feed(torch.ones(1, 8).half(), declared_half.types_of(mended=False))
    declared_half.feed(torch.ones(1, 8).half(), declared_half.types_of(mended=True))


def test_every_wrong_edge_and_output_is_found_without_naming_the_parts():
    pipeline = nn.Sequential(nn.Linear(4, 4).bfloat16(), nn.Linear(4, 4).half(), nn.Linear(4, 4))
    results = dtconform.check_pipeline(pipeline, torch.ones(2, 4).bfloat16(), output_precision="half")
    assert list(results.findings["symptom"]) == [
        "0 gives bfloat16, and 1 takes float16",
        "1 gives float16, and 2 takes float32",
        "an output is float32, and should be float16",
    ]
    assert "forward" not in vars(pipeline[0])


def test_a_part_may_cast_for_itself_but_not_promote_silently():
    x = torch.randn(2, 4).half()
    casting = nn.Sequential(Apply(torch.Tensor.bfloat16, nn.Linear(4, 4).bfloat16()))
    assert dtconform.check_pipeline(casting, x, {"0": "bf16"}).ok
    promoting = nn.Sequential(Apply(lambda x: x * torch.ones(4, dtype=torch.bfloat16)))
    assert faults(dtconform.check_pipeline(promoting, x, {"0": "bf16"})) == [("edge", "dtype")]


@pytest.mark.parametrize(
    "cast",
    [
        lambda x: x.to(torch.float16, memory_format=torch.contiguous_format),
        lambda x: x.half().contiguous(),
        lambda x: torch.from_numpy(x.numpy().astype(np.float16, order="C")),
    ],
)
def test_a_cast_that_drops_a_layout_is_found_unless_its_consumer_asks_for_that(cast):
    x = torch.randn(2, 3, 4, 4).to(memory_format=torch.channels_last)
    pipeline = nn.Sequential(Apply(cast), nn.Conv2d(3, 3, 1).half())
    assert faults(dtconform.check_pipeline(pipeline, x)) == [("to", "layout")]
    assert faults(dtconform.check_pipeline(nn.Sequential(pipeline), x)) == [("to", "layout")]
    assert dtconform.check_pipeline(pipeline, x, {"1": Part(layout="contiguous")}).ok


def test_a_fault_between_the_parts_is_named_by_its_op():
    pipeline = Apply(lambda x: x @ torch.ones(4, 4), nn.Linear(4, 4))
    assert faults(dtconform.check_pipeline(pipeline, torch.ones(2, 4).half())) == [("matmul", "error")]


@pytest.mark.parametrize(
    ("parts", "size", "words"),
    [
        (None, 5, "does not run on these inputs"),
        ({"head": "half"}, 4, "unknown submodule 'head'"),
        ({"0": Part(layout="NWCH")}, 4, "unknown layout"),
        ({"0": "half", "0.0": "half"}, 4, "lies inside"),
    ],
)
def test_a_bad_pipeline_names_its_cause(parts, size, words):
    with pytest.raises(dtconform.UsageError, match=words):
        dtconform.check_pipeline(nn.Sequential(nn.Sequential(nn.Linear(4, 4))), torch.ones(2, size), parts)


def para_info(half, single, long):
    def entry(kind, side, place, *shape):
        return {"name": f"tensor_{place}", "id": f"(({kind}*)({side}[{place}]))", "shape": shape}

    inputs = {"ids": entry(long, "inputs", 2, 3), "x": entry(half, "inputs", 1, 3, 4)}
    outputs = {"y": entry(single, "outputs", 0, 3)}
    return {"input": inputs, "weight": {"w": entry(half, "inputs", 0, 4)}, "output": outputs}


@pytest.mark.parametrize("dialect", [("half", "float", "int64_t"), ("float16", "float32", "int64")])
def test_both_dialects_of_nnfusion(dialect, tmp_path):
    (tmp_path / "para_info.json").write_text(json.dumps(para_info(*dialect)))
    x, ids, y = SimpleNamespace(dtype="float16", shape=(3, 4)), np.arange(3), torch.ones(3)
    assert dtconform.check_signature(tmp_path, [x, ids], y).ok
    assert dtconform.check_signature(tmp_path / "para_info.json", [torch.ones(4).half(), x, ids]).ok
    wrong = dtconform.check_signature(tmp_path, {"x": torch.ones(3, 4).bfloat16(), "z": ids}, y.double())
    assert faults(wrong) == [("input", "dtype"), ("input", "error"), ("input", "error"), ("output", "dtype")]


def test_onnx_with_a_named_size(tmp_path):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.BFLOAT16, ["n", 2]) for name in "xy")
    model = onnx.helper.make_model(onnx.helper.make_graph([onnx.helper.make_node("Neg", "x", "y")], "g", [x], [y]))
    onnx.save(model, tmp_path / "model.onnx")
    fed = torch.ones(3, 2).bfloat16()
    assert dtconform.check_signature(tmp_path / "model.onnx", fed, fed).ok
    assert faults(dtconform.check_signature(model, fed, fed[:2])) == [("output", "shape")]
    assert faults(dtconform.check_signature(model, fed.half())) == [("input", "dtype")]
    assert list(dtconform.check_signature(model, np.ones((3, 2), np.uint16)).table["status"]) == ["by-design"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", "null", "has no output"),
        ("a.json", '{"output": {"y": {"id": "half"}}}', "the output y .* is not of the form"),
        ("a.onnx", "not a model", "cannot read"),
    ],
)
def test_a_bad_artefact_names_its_cause(name, content, words, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(dtconform.UsageError, match=words):
        dtconform.check_signature(tmp_path / name, torch.ones(2))
