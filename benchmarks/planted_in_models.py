"""torch.compile back ends with a fault in one op each, for whole models. The faults are model-labelled."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten


@dataclass(frozen=True)
class Fault:
    """A back end that calls `wrong(right, *args, **kwargs)` in the place of one target."""

    name: str
    op: str
    target: Any
    wrong: Callable[..., Any]

    def __call__(self, graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        if not str(self.target).startswith("aten."):
            return self._interpreter(graph, examples)
        from torch._dynamo.backends.common import aot_autograd

        return aot_autograd(fw_compiler=self._interpreter)(graph, examples)

    def _interpreter(self, graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        fault = self

        class Interpreter(torch.fx.Interpreter):
            def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
                return fault.wrong(target, *args, **kwargs) if target is fault.target else target(*args, **kwargs)

        return lambda *inputs: Interpreter(graph).run(*inputs)


def _in_bfloat16(right: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return right(x.bfloat16().to(x.dtype), *args, **kwargs)


def _loses_last_row(right: Callable[..., Tensor], x: Tensor, weight: Tensor, *args: Any) -> Tensor:
    """Only in strided 1×1 convolutions."""
    result = right(x, weight, *args)
    if weight.shape[-1] == 1:
        result[..., -1, :] = result[..., -2, :]
    return result


def _one_off_in_the_mean(right: Callable[..., Tensor], x: Tensor, *args: Any) -> Tensor:
    return right(x, *args) * (x[0, 0].numel() / (x[0, 0].numel() + 1))


def _chunked(right: Callable[..., Tensor], bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    for columns, rows in zip(x.split(16, dim=1), weight.split(16), strict=True):
        bias = right(bias, columns, rows)
    return bias


def _large_epsilon(right: Callable[..., Any], *args: Any) -> Any:
    return right(*args[:-1], 1e-3)


def _unmasked(right: Callable[..., Tensor], *args: Tensor, **kwargs: Any) -> Tensor:
    return right(*args, **kwargs | {"attn_mask": None})


def _clipped(right: Callable[..., Any], *args: Any) -> Any:
    result = right(*args)
    return result.clamp(-128, 128) if isinstance(result, Tensor) and result.is_floating_point() else result


FAULTS: list[tuple[str, str, Fault]] = [
    ("resnet18", "bfloat16", Fault("last row of 1x1 convolutions", "conv2d", torch.conv2d, _loses_last_row)),
    ("resnet18", "bfloat16", Fault("mean over n+1", "adaptive_avg_pool2d", aten.mean.dim, _one_off_in_the_mean)),
    ("resnet18", "float32", Fault("pooling in bfloat16", "max_pool2d", F.max_pool2d, _in_bfloat16)),
    (
        "resnet18",
        "bfloat16",
        Fault("epsilon of 1e-3", "batch_norm", aten._native_batch_norm_legit_no_training.default, _large_epsilon),
    ),
    ("distilbert", "float32", Fault("tanh for erf", "gelu", F.gelu, lambda right, x: right(x, approximate="tanh"))),
    ("distilbert", "bfloat16", Fault("epsilon of 1e-3", "layer_norm", aten.native_layer_norm.default, _large_epsilon)),
    (
        "distilbert",
        "bfloat16",
        Fault("mask ignored", "scaled_dot_product_attention", F.scaled_dot_product_attention, _unmasked),
    ),
    ("distilgpt2", "bfloat16", Fault("16-bit accumulator", "addmm", aten.addmm.default, _chunked)),
    ("distilgpt2", "float32", Fault("input through bfloat16", "tanh", aten.tanh.default, _in_bfloat16)),
    ("distilgpt2", "bfloat16", Fault("saturates at 128", "add", operator.add, _clipped)),
]
