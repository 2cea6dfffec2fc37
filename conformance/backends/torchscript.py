"""TorchScript through `torch.jit.trace`, alone and with oneDNN Graph's fuser. Built on some of its private names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import DataDependentOutputException

from dtconform.conformance.backend import (
    Backend,
    Coverage,
    Outcome,
    Program,
    Promises,
    Runner,
    Unsupported,
    each_alone,
    tally,
)
from dtconform.conformance.backends.standalone import source_of
from dtconform.conformance.torch_private import call_on_fakes
from dtconform.opdb.case import Case

_FUSION_GROUP = "prim::oneDNNFusionGroup"
_REFUSAL = (
    r"[Tt]racing .* (is|are) not supported|not supported (in|by|for) (the )?(JIT )?trac|unsupported .* JIT tracer"
    r"|cannot be understood by the tracer|trace a dynamo-optimized function"
)


def trace(fn: Callable[..., Any], inputs: Sequence[Tensor]) -> Any:
    torch._C._jit_set_autocast_mode(False)  # the tracer has recorded eager's own casts
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, *inputs: fn(*inputs)})()
    return torch.jit.trace(module.eval(), tuple(inputs), check_trace=False)


def trace_for_fusion(fn: Callable[..., Any], inputs: Sequence[Tensor]) -> Any:
    torch.jit.enable_onednn_fusion(True)
    return torch.jit.freeze(trace(fn, inputs))


class TorchScript(Backend):
    name = "torchscript"
    # Tracing runs eager, so no invalid call gets past it.
    promises = Promises(rejects_invalid=False)
    pack_size = 256
    warm_up_calls = 2
    compiler = staticmethod(trace)

    def version(self) -> str:
        return f"torch {torch.__version__}"

    def prepare(self) -> None:
        call_on_fakes(torch.neg, [torch.ones(2)])  # loads what the screen needs

    def screen(self, program: Program) -> Outcome | None:
        error = program.case and Outcome.of(call_on_fakes, program.fn, program.inputs).error
        if isinstance(error, DataDependentOutputException):
            return Outcome(error=Unsupported("a trace would keep a value of its example as a constant"), stage="trace")
        return None

    def compile(self, pack: Sequence[Program]) -> Runner:
        return each_alone([self._traced(program) for program in pack])

    def _traced(self, program: Program) -> Callable[..., Outcome]:
        try:
            module, calls = self.compiler(program.fn, program.inputs), count()
        except Exception as error:
            failure = Outcome(error=Unsupported(error) if re.search(_REFUSAL, str(error)) else error, stage="trace")
            return lambda *inputs: failure

        def run(*inputs: Tensor) -> Outcome:
            outcome, warm = Outcome.of(module, *inputs), next(calls) >= self.warm_up_calls
            if outcome.error:
                # The interpreter puts a traceback of its own before the cause.
                cause = str(outcome.error).strip().rpartition("\nRuntimeError: ")[2]
                return replace(outcome, error=RuntimeError(cause))
            return replace(outcome, taken=not warm or self._was_optimised())

        return run

    def _was_optimised(self) -> bool:
        return True

    def coverage(self, run: Callable[[], Any]) -> Coverage:
        return Coverage()

    def script(self, case: Case) -> str:
        return f"""\
{source_of(*dict.fromkeys([trace, self.compiler]))}
traced = {{}}

def run(fn, *inputs):
    if fn not in traced:
        traced[fn] = {self.compiler.__name__}(fn, inputs)
    return traced[fn](*inputs)
"""


class OneDnn(TorchScript):
    name = "onednn"
    promises = Promises(rejects_invalid=False, gradients=False)
    compiler = staticmethod(trace_for_fusion)

    def prepare(self) -> None:
        if not torch.backends.mkldnn.is_available():
            raise Unsupported(f"torch {torch.__version__} was built without oneDNN")
        super().prepare()

    def _was_optimised(self) -> bool:
        return _FUSION_GROUP in str(torch.jit.last_executed_optimized_graph())

    def coverage(self, run: Callable[[], Any]) -> Coverage:
        """What the fuser leaves to eager's kernels is its own choice."""
        graph: Any = torch.jit.last_executed_optimized_graph()
        if not (groups := graph.findAllNodes(_FUSION_GROUP)):
            return Coverage(False, "oneDNN fused nothing")
        fused, left = _ops(node for group in groups for node in group.g("Subgraph").nodes()), _ops(graph.nodes())
        return Coverage(True, f"oneDNN fusion groups: {len(groups)}, with {fused}; left to eager: {left or 'nothing'}")


def _ops(nodes: Iterable[Any]) -> str:
    return tally(node.kind() for node in nodes if node.kind().startswith("aten::"))
