"""`check_model` on small models, with real compilers and with faults planted in a torch.compile back end."""

import copy
import operator
from contextlib import nullcontext
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from planted_in_models import Fault
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

import dtconform
from dtconform.conformance.cli import main
from dtconform.conformance.models import api, pipelines
from dtconform.conformance.workers import Workers


@pytest.fixture(scope="module", autouse=True)
def one_worker():
    """For every back end, since starting a worker costs more than any of these checks."""
    with Workers(1) as workers, pytest.MonkeyPatch.context() as patch:
        for module in (api, pipelines):
            patch.setattr(module, "kept_for", lambda *arguments: nullcontext(workers))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Wrapped(nn.Module):
    def __init__(self, fn, **modules):
        super().__init__()
        self.fn = fn
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, *args, **kwargs):
        return self.fn(self, *args, **kwargs)


class Counting(nn.Module):
    """With state that is no buffer."""

    def __init__(self, fn):
        super().__init__()
        self.fn, self.calls = fn, 0

    def forward(self, x):
        self.calls += 1
        return self.fn(x, self.calls)


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 16), nn.GELU(), nn.LayerNorm(16))


def cnn():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(288, 4))


@dataclass
class Answer:
    logits: torch.Tensor
    extras: dict


class Language(nn.Module):
    """With tied weights, dropout, a buffer that it changes, an in-place op and an output object."""

    def __init__(self):
        super().__init__()
        self.embed, self.head, self.drop = nn.Embedding(20, 8), nn.Linear(8, 20, bias=False), nn.Dropout(0.5)
        self.head.weight = self.embed.weight
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, ids, options):
        self.calls += 1
        hidden = self.drop(self.embed(ids)) * options["scales"][0] + self.calls
        hidden[:, 0] = 1 - hidden[:, 1]
        logits = self.head(hidden)
        return Answer(logits, {"best": logits.argmax(-1), "nothing": None})


def language_inputs():
    return {"ids": torch.randint(20, (2, 5)), "options": {"scales": [torch.rand(8).half()]}}


def row(results, op="model"):
    return results.table[results.table["op"] == op].iloc[0]


def blamed(results):
    return list(zip(results.findings["op"], results.findings["kind"], results.findings["modules"], strict=True))


@pytest.mark.parametrize(
    ("backend", "precision", "lowering"),
    [("inductor", "bf16", "conversion"), ("onnxruntime", torch.half, "conversion"), ("aot_eager", "bf16", "autocast")],
)
def test_an_awkward_model_passes_and_is_left_alone(backend, precision, lowering):
    model = Language()
    before = copy.deepcopy(model.state_dict())
    results = dtconform.check_model(
        model, language_inputs(), backend=backend, precision=precision, output_precision="float32", lowering=lowering
    )
    assert results.ok and set(results.table["status"]) == {"pass"}, results.explain()
    assert row(results)["actual"] == "float32[2,5,20], int64[2,5]" and row(results)["call"].startswith("model(int64")
    assert {"embedding", "mul", "add", "sub", "linear", "argmax", "to"} <= set(results.table["op"])
    assert all(seconds > 0 for seconds in results.timing.values()) and len(results.timing) == 2
    assert model.training and model.head.weight.requires_grad
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_onednn_shows_what_it_fused_and_does_not_pass_what_it_left():
    fused = dtconform.check_model(cnn(), torch.randn(2, 3, 8, 8), backend="onednn", precision="float32")
    assert fused.ok and "fusion groups: 2, with _convolution, relu, linear" in fused.explain()
    assert row(fused, "flatten")["status"] == "fallback"
    unfused = dtconform.check_model(cnn(), torch.randn(2, 3, 8, 8), backend="onednn", precision="float16")
    assert not unfused.ok and row(unfused)["status"] == "fallback" and unfused.findings.empty


def test_a_back_end_says_which_dtype_a_part_of_a_pipeline_cannot_run():
    pipeline = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.ReLU())).half()
    results = dtconform.check_pipeline(pipeline, torch.randn(2, 4).half(), {"1": "onednn"})
    assert list(results.findings["symptom"]) == ["1 is given float16, which onednn cannot run"]
    assert set(results.table.loc[results.table["op"] == "linear", "modules"]) == {"1.0"}


def test_a_model_that_the_back_end_declines_is_not_ok_even_when_it_is_loaded_again(tmp_path):
    model, x = nn.Sequential(nn.Conv2d(1, 1, 1), nn.Flatten()), torch.randn(1, 1, 2, 2)
    results = dtconform.check_model(model, x, backend="onnxruntime", precision="float64", out=tmp_path / "run")
    assert (row(results)["status"], row(results, "conv2d")["status"]) == ("unsupported", "unsupported")
    assert "pass" in set(results.table["status"]) and not results.ok and not dtconform.load(results.path).ok


def partly_hidden():
    return Wrapped(lambda self, x: torch.compiler.disable(torch.cumsum)(x.sin(), 0))


def test_ops_that_dynamo_leaves_to_eager_are_no_pass():
    results = dtconform.check_model(partly_hidden(), torch.randn(4), backend="eager")
    assert not results.ok and "ran in eager: cumsum" in row(results)["message"]
    branching = Wrapped(lambda self, x: x.sin() if x.sum() > 0 else x.cos())
    results = dtconform.check_model(branching, torch.randn(4), backend="eager")
    assert results.ok and "every op was compiled, but Dynamo broke the graph" in row(results)["message"]


class Own(dtconform.Backend):
    """Runs what `how` makes of each program."""

    name = "own"

    def __init__(self, how, told=None):
        self.how, self.told = how, told

    def compile(self, pack):
        runs = [self.how(program.fn, program.inputs) for program in pack]
        return lambda draw: [xs and dtconform.Outcome.of(run, *xs) for run, xs in zip(runs, draw, strict=True)]

    def coverage(self, run):
        return self.told


def replayed(fn, inputs):
    return make_fx(fn)(*inputs)


class Passing(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **kwargs or {})


def under(make_mode):
    def how(fn, inputs):
        def run(*tensors):
            with make_mode():
                return fn(*tensors)

        return run

    return how


@pytest.mark.parametrize(
    ("backend", "status", "words"),
    [
        (Own(replayed), "pass", "equals eager's"),
        (Own(replayed, (False, "half of it")), "fallback", "half of it"),
        (Own(lambda fn, inputs: fn), "fallback", "own code ran in eager: Wrapped.forward"),
        (Own(under(Passing)), "pass", "equals eager's"),
        (Own(under(lambda: torch.device("cpu"))), "fallback", "own code ran in eager"),
        (Own(lambda fn, inputs: torch.compile(fn, backend="eager")), "fallback", "Dynamo broke the graph"),
    ],
    ids=["traced", "tells", "eager", "under its mode", "under torch's mode", "graph break"],
)
def test_a_users_back_end_does_not_pass_for_what_it_leaves_to_eager(backend, status, words):
    model = row(dtconform.check_model(partly_hidden(), torch.randn(4), backend=backend))
    assert model["status"] == status and words in model["message"]


class WithItsOwnMode(nn.Module):
    def forward(self, x):
        with Passing():
            return x.sin()


def test_a_mode_of_the_model_is_not_the_back_ends_work():
    model = row(dtconform.check_model(WithItsOwnMode(), torch.randn(4), backend=Own(lambda fn, inputs: fn)))
    assert model["status"] == "fallback"


def test_a_parametrized_module_in_a_transformer_layer_with_padding():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    nn.utils.parametrizations.weight_norm(layer.linear1)
    padding = {"src_key_padding_mask": torch.tensor([[False, False, True]])}
    results = dtconform.check_model(
        layer, torch.randn(1, 3, 8), kwargs=padding, backend="torchscript", precision="bf16"
    )
    assert results.ok and row(results, "scaled_dot_product_attention")["modules"] == "self_attn"


@pytest.mark.parametrize(
    "model", [Wrapped(lambda self, x: F.dropout(x, 0.5, training=True)), Counting(torch.mul)], ids=["random", "state"]
)
def test_outputs_that_eager_does_not_repeat_are_inconclusive(model):
    assert row(dtconform.check_model(model, torch.randn(64), backend="cpu"))["status"] == "inconclusive"


def test_the_models_own_hooks_survive_and_belong_to_their_module():
    model = nn.Sequential(nn.Identity())
    # Under every number that the worker might give a hook of its own.
    model[0]._forward_pre_hooks.update(dict.fromkeys(range(4), lambda module, args: args[0].cos()))
    model._forward_pre_hooks[0] = lambda module, args: args[0].sin()
    results = dtconform.check_model(model, torch.randn(4), backend="cpu")
    assert row(results, "sin")["status"] == "pass" and row(results, "cos")["modules"] == "0"


class Switching(nn.Module):
    def train(self, mode=True):
        self.fn = torch.sin if mode else torch.cos
        return super().train(mode)

    def forward(self, x):
        return self.fn(x)


@torch.inference_mode()
def written_to(self, x):
    y = x * 2
    y[0] = 1
    return y


def with_a_sparse_buffer():
    model = Wrapped(lambda self, x: torch.sparse.mm(self.edges, x).relu())
    model.register_buffer("edges", torch.eye(4).to_sparse())
    return model


@pytest.mark.parametrize(
    ("model", "ops"),
    [
        (Switching().train(), {"cos"}),
        (Wrapped(written_to), {"mul", "index_put"}),
        (with_a_sparse_buffer(), {"relu"}),
        (Wrapped(lambda self, x: torch.vmap(torch.func.grad(lambda y: y.sin().sum()))(x).relu()), {"relu"}),
        (Wrapped(lambda self, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))), {"sum", "gt"}),
    ],
    ids=["eval", "inference mode", "sparse", "vmap", "cond"],
)
def test_torchs_less_usual_features(model, ops):
    results = dtconform.check_model(model, torch.randn(4, 4), backend="cpu", precision="bf16")
    assert results.ok and set(results.table["op"]) == {"model", *ops}, results.explain()


def test_a_model_that_is_compiled_already_is_judged_against_eager():
    model = torch.compile(nn.Linear(4, 4), backend=lambda graph, examples: lambda *xs: [graph(*xs)[0] + 1])
    assert row(dtconform.check_model(model, torch.randn(4), backend="eager"))["status"] == "pass"
    assert row(dtconform.check_model(model, torch.randn(4), backend="torchscript"))["status"] == "unsupported"


@pytest.mark.parametrize("target", [F.gelu, torch.ops.aten.gelu.default], ids=["dynamo", "aten"])
def test_a_fault_too_small_to_see_at_the_output_is_named(target):
    fault = Fault("tanh", "gelu", target, lambda right, x, **_: right(x, approximate="tanh"))
    model = Wrapped(lambda self, x: self.net(x) * 1e-6 + 1, net=mlp())
    results = dtconform.check_model(model, torch.randn(4, 8), backend=fault, precision="float32")
    assert blamed(results) == [("gelu", "value", "net.1; net.3")] and row(results)["status"] == "pass"


def test_a_fault_in_an_operator_spoils_the_model_and_is_one_finding():
    fault = Fault("wide", "add", operator.add, lambda right, x, y: right(x, y).float())
    model = Wrapped(lambda self, x: x + self.fc(x), fc=nn.Linear(8, 8))
    results = dtconform.check_model(model, [torch.randn(4, 8)], backend=fault, precision="bf16")
    assert blamed(results) == [("add", "dtype", "(top level)")]
    assert row(results)["finding"] == row(results, "add")["finding"] and "output has dtype float32" in results.explain()


def drops_relu_after_batch_norm(graph, examples):
    for node in graph.graph.find_nodes(op="call_function", target=F.relu):
        if node.args[0].target is F.batch_norm:
            node.replace_all_uses_with(node.args[0])
            graph.graph.erase_node(node)
    graph.recompile()
    return graph.forward


def test_a_fault_of_fusion_is_bisected_to_its_subgraph():
    results = dtconform.check_model(
        cnn(), torch.randn(2, 3, 8, 8), backend=drops_relu_after_batch_norm, precision="bf16"
    )
    assert blamed(results) == [("batch_norm+relu", "value", "1; 2")] and row(results)["status"] == "mismatch"


def test_the_first_overflow_is_laid_on_the_precision_and_not_on_the_compiler():
    norm = Wrapped(lambda self, x: x * torch.rsqrt((x * x).mean(-1, keepdim=True)))
    model, x = nn.Sequential(nn.Identity(), norm), torch.tensor([[300.0, 1.0, -2.0]])
    results = dtconform.check_model(model, x, backend="eager", precision="float16")
    assert blamed(results) == [("mul", "value", "1")] and list(results.findings["backend"]) == ["cpu"]
    assert results.findings.loc[0, "expected"] == "90000"
    assert dtconform.check_model(model, x, backend="eager", precision="bfloat16").ok
    masked = Wrapped(lambda self, x: (x + (x < 0) * -1e9).half().softmax(-1))
    results = dtconform.check_model(masked, x, backend="eager")
    assert results.ok and "First overflow: half(" in results.explain()


def test_a_model_that_fails_only_once_it_is_lowered():
    model = Wrapped(lambda self, x: self.fc(x.float()), fc=nn.Linear(8, 8))
    assert blamed(dtconform.check_model(model, torch.randn(2, 8), backend="eager", precision="half")) == [
        ("linear", "error", "fc")
    ]


def exported():
    def forward(self, x):
        masked = x.masked_fill(x < -1, torch.finfo(x.dtype).min).softmax(-1)
        return self.net(masked + torch.arange(8).to(x.dtype))

    model = Wrapped(forward, net=mlp())
    return torch.export.export(model.eval(), (torch.randn(4, 8),))


def test_an_exported_program_keeps_its_module_paths():
    fault = Fault("relu", "gelu", torch.ops.aten.gelu.default, lambda right, x: x.relu())
    results = dtconform.check_model(exported(), backend=fault, precision="bfloat16")
    assert blamed(results) == [("gelu", "value", "net.1; net.3")]


def test_the_command(tmp_path):
    torch.export.save(exported(), tmp_path / "model.pt2")
    options = ["--backend", "torchscript", "--precision", "bf16", "--output-precision", "half"]
    done = CliRunner().invoke(main, ["model", str(tmp_path / "model.pt2"), *options], catch_exceptions=False)
    assert done.exit_code == 0 and "The model on torchscript: pass" in done.output, done.output


@pytest.mark.parametrize(
    ("model", "inputs", "options", "words"),
    [
        (mlp(), torch.ones(2, 5), {}, r"does not run on these inputs: linear\(float32\[2,5\].* in 0 raises .*shapes"),
        (mlp(), {"x": torch.ones(2, 8)}, {}, "unexpected keyword argument 'x'"),
        (
            Wrapped(lambda self, x: x.sin() if x.sum() > 0 else x),
            torch.ones(2),
            {"backend": "onnxruntime"},
            r"torch.export cannot take the model .*data-dependent.* at test_models.py",
        ),
        (Wrapped(lambda self, x: None), torch.ones(2), {}, "returns no tensor"),
        (nn.LazyLinear(2), torch.ones(2), {}, "run it once first"),
        (Counting(torch.Tensor.repeat), torch.ones(1), {}, "other shapes on each run"),
        (mlp(), None, {}, "needs inputs"),
        (torch.sin, torch.ones(2), {}, "must be a torch.nn.Module"),
        (__file__, None, {}, "not an archive"),
        (mlp(), torch.ones(2, 8), {"precision": "int8"}, "precision must be one of"),
        (mlp(), torch.ones(2, 8), {"lowering": "autocast"}, "autocast needs a precision"),
        (mlp(), torch.ones(2, 8), {"backend": "meta"}, "compute values"),
    ],
)
def test_bad_input_names_its_cause(model, inputs, options, words):
    with pytest.raises(dtconform.UsageError, match=words):
        dtconform.check_model(model, inputs, **{"backend": "cpu", **options})
