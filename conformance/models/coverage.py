"""How much of a graph the compiler really took."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd import profiler

from dtconform.conformance.backend import Backend
from dtconform.conformance.backends.dynamo import COMPILED_CODE, TorchCompile, graph_breaks
from dtconform.conformance.backends.torchscript import FUSION_GROUP, OneDnn

_BOOKKEEPING = ("item", "is_nonzero", "_local_scalar_dense", "detach", "resolve_conj", "resolve_neg")
"""How Python reads a tensor at a graph break. They compute nothing."""


@dataclass(frozen=True)
class Coverage:
    note: str = ""
    whole: bool = True
    """False if ops ran that the compiler never saw."""


def _tally(names: Iterable[str]) -> str:
    counts = Counter(name.removeprefix("aten::") for name in names)
    return ", ".join(name + f" ×{count}" * (count > 1) for name, count in counts.most_common())


def coverage_of(backend: Backend, run: Callable[[], Any]) -> Coverage:
    """Straight after a call of the compiled graph. `run` calls it again."""
    if isinstance(backend, OneDnn):
        return _fusion()
    if not isinstance(backend, TorchCompile):
        return Coverage()
    with profiler.profile() as profile:
        run()
    eager = [event.name for event in profile.function_events if _is_eager_op(event)]
    breaks = f"Dynamo broke the graph: {'; '.join(reasons)}" if (reasons := graph_breaks()) else ""
    if eager:
        return Coverage(". ".join(filter(None, [f"these ops ran in eager: {_tally(eager)}", breaks])), whole=False)
    return Coverage(breaks and f"every op was compiled, but {breaks}")


def _is_eager_op(event: Any) -> bool:
    above = event
    while above := above.cpu_parent:
        if above.name == COMPILED_CODE or above.name.startswith("aten::"):
            return False
    return event.name.startswith("aten::") and event.name.removeprefix("aten::") not in _BOOKKEEPING


def _fusion() -> Coverage:
    graph: Any = torch.jit.last_executed_optimized_graph()
    if not (groups := graph.findAllNodes(FUSION_GROUP)):
        return Coverage("oneDNN fused nothing")

    def ops(nodes: Iterable[Any]) -> str:
        return _tally(node.kind() for node in nodes if node.kind().startswith("aten::"))

    fused = ops(node for group in groups for node in group.g("Subgraph").nodes())
    return Coverage(
        f"oneDNN fusion groups: {len(groups)}, with {fused}; left to eager: {ops(graph.nodes()) or 'nothing'}"
    )
