"""Exported programs: reading them, finding their module paths, and changing the dtypes in their graphs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from dtconform.conformance.models.tape import Locator
from dtconform.conformance.torch_private import DTYPE_ASSERTION, container_types
from dtconform.conformance.verdict import describe_error
from dtconform.reference.errors import UsageError


@dataclass(frozen=True)
class Saved:
    """A program on its way to a worker, since pickle cannot carry one."""

    source: Path | bytes
    containers: tuple[type, ...] = ()
    """The classes of its inputs and outputs. Unpickling them imports the modules that make them known to torch."""

    @classmethod
    def of(cls, program: ExportedProgram) -> Saved:
        buffer = BytesIO()
        try:
            torch.export.save(program, buffer)
        except Exception as error:
            raise UsageError(f"the program cannot be sent to a worker process: {describe_error(error)}") from error
        return cls(buffer.getvalue(), tuple(kind for spec in program.call_spec for kind in container_types(spec)))

    def load(self) -> ExportedProgram:
        try:
            return torch.export.load(BytesIO(self.source) if isinstance(self.source, bytes) else self.source)
        except Exception as error:
            what = self.source if isinstance(self.source, Path) else "the program"
            raise UsageError(f"torch.export cannot load {what}: {describe_error(error)}") from None


def calls_aten(module: GraphModule) -> bool:
    return any(str(node.target).startswith("aten.") for node in module.graph.nodes)


def _graphs(module: torch.nn.Module) -> list[GraphModule]:
    return [inner for inner in module.modules() if isinstance(inner, GraphModule)]


def retype(module: GraphModule, dtype: torch.dtype | None) -> None:
    """Free the graph of the dtypes that it was traced with. With `dtype`, its float constants and casts take that."""

    given = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    floats = [t for t in (*module.parameters(), *given) if isinstance(t, torch.Tensor) and t.is_floating_point()]
    swaps: dict[Any, Any] = {}
    for traced in {tensor.dtype for tensor in floats} or {torch.float32}:
        # Masks are filled with the lowest number of the dtype that the model had.
        old, new = torch.finfo(traced), torch.finfo(dtype or traced)
        swaps |= {traced: dtype or traced, old.min: new.min, old.max: new.max}

    def swap(item: Any) -> Any:
        return swaps.get(item, item) if isinstance(item, torch.dtype | float) else item

    for graph in _graphs(module):
        for node in graph.graph.find_nodes(op="call_function", target=DTYPE_ASSERTION):
            graph.graph.erase_node(node)
        for node in graph.graph.nodes:
            node.args, node.kwargs = tuple(map(swap, node.args)), {name: swap(a) for name, a in node.kwargs.items()}
        graph.recompile()
    for owner in module.modules():
        for name, constant in list(vars(owner).items()):
            if isinstance(constant, torch.Tensor):
                setattr(owner, name, constant.to(swap(constant.dtype)))


def _calls(module: GraphModule) -> Iterator[Node]:
    for node in module.graph.nodes:
        if node.op == "call_function":
            for inner in (n.target for n in node.all_input_nodes if n.op == "get_attr"):
                if isinstance(subgraph := getattr(module, str(inner), None), GraphModule):
                    yield from _calls(subgraph)
            yield node


def node_paths(module: GraphModule) -> Locator:
    """The graph has no submodules left, but makes its calls in order, and each node knows where it came from."""
    waiting = list(_calls(module))

    def locate(func: Any) -> str:
        for place, node in enumerate(waiting):
            if node.target is func:
                del waiting[: place + 1]
                return [("",), *node.meta.get("nn_module_stack", {}).values()][-1][0]
        return ""

    return locate
