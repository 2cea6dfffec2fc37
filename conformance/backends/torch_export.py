"""Exporting a pack once, and cutting out one program for each member. Built on some of torch's private names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._export import utils
from torch.export import ExportedProgram, ExportGraphSignature, ModuleCallEntry, ModuleCallSignature
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten_with_path, tree_structure

from dtconform.conformance.backend import Outcome, Program, StageError, Unsupported
from dtconform.conformance.backends.dense import dense
from dtconform.conformance.backends.dynamo import packed_function, spans
from dtconform.conformance.torch_private import NEEDS_VALUES, call_on_fakes
from dtconform.opdb.sizes import dynamic_dims

EXPORT = "torch.export"
NO_RESULTS = Outcome(error=Unsupported("the function returns nothing"), stage=EXPORT)

Decompositions = dict[Any, Callable[..., Any]] | None
"""None leaves the graph as it was traced."""


def export(
    fn: Callable[..., Any], inputs: Sequence[Tensor], dynamic: Iterable[tuple[int, int]], table: Decompositions = None
) -> ExportedProgram:
    """`dynamic` are the inputs and dimensions whose sizes may change."""
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, *inputs: fn(*inputs)})()
    sizes: list[dict[int, Any]] = [{} for _ in inputs]
    for place, dim in dynamic:
        sizes[place][dim] = torch.export.Dim.AUTO
    program = torch.export.export(module.eval(), tuple(inputs), dynamic_shapes=(tuple(sizes),) if any(sizes) else None)
    program.example_inputs = None  # they would cost input guards, in time quadratic in their number
    return program if table is None else program.run_decompositions(table)


def listing_ops_once() -> AbstractContextManager[Any]:
    """Each run of decompositions would look up all of the dispatcher's composite ops several times."""
    return patch.object(utils, "_materialize_cpp_cia_ops", cache(utils._materialize_cpp_cia_ops))


@contextmanager
def _before_any_compiler() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StageError(Outcome(error=error, stage=EXPORT, taken=False)) from None


def export_together(
    pack: Sequence[Program], table: Decompositions = None, channels_last: bool = False
) -> tuple[ExportedProgram, list[int]]:
    """The whole pack as one program, and how many results each member has."""
    packed, counts = packed_function(pack), list[int]()

    def counted(*inputs: Tensor) -> list[Any]:
        results = packed(*inputs)
        counts[:] = map(len, results)
        return results

    # A graph may rely on its examples' strides, so they are those that it will be run with.
    # They are copies, since one tensor given twice would become one input.
    inputs = [dense(tensor, channels_last).clone() for member in pack for tensor in member.inputs]
    starts = zip(pack, spans(pack), strict=True)
    dynamic = [(start + place, dim) for member, (start, _) in starts for place, dim in dynamic_dims(member.case)]
    with _before_any_compiler():
        return export(counted, inputs, dynamic, table), counts


def export_each(pack: Sequence[Program], table: Decompositions, channels_last: bool) -> list[ExportedProgram]:
    whole, counts = export_together(pack, table, channels_last)
    if len(pack) == 1:
        return [whole]
    signature, nodes = whole.graph_signature, {node.name: node for node in whole.graph.nodes}
    inputs = [spec.arg.name for spec in signature.input_specs if spec.kind is InputKind.USER_INPUT]
    outputs = (spec.arg.name for spec in signature.output_specs if spec.kind is OutputKind.USER_OUTPUT)
    ends = [
        [*inputs[start:end], *islice(outputs, count)] for (start, end), count in zip(spans(pack), counts, strict=True)
    ]
    with _before_any_compiler():
        return [_cut(whole, _connected([nodes[name] for name in names])) for names in ends]


def _connected(pending: list[Node]) -> set[Node]:
    """Users are followed too, since no result depends on an assertion or on a write to a view."""
    found: set[Node] = set()
    while pending:
        if (node := pending.pop()) not in found and node.op != "output":
            found.add(node)
            pending += [*node.all_input_nodes, *node.users]
    return found


def _cut(whole: ExportedProgram, nodes: set[Node]) -> ExportedProgram:
    graph, copies = torch.fx.Graph(), dict[Node, Node]()
    for node in sorted(nodes):
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].name = node.name  # the signature knows it by this
    named = {copy.name: copy for copy in copies.values()}
    inputs = [replace(spec) for spec in whole.graph_signature.input_specs if spec.arg.name in named]
    outputs = [replace(spec) for spec in whole.graph_signature.output_specs if spec.arg.name in named]
    graph.output(tuple(named[spec.arg.name] for spec in outputs))

    signature = ExportGraphSignature(inputs, outputs)
    arguments, results = tree_structure((signature.user_inputs, {})), tree_structure(signature.user_outputs)
    call = ModuleCallEntry("", ModuleCallSignature([], [], arguments, results))
    constants = {spec.target: whole.constants[spec.target] for spec in inputs if spec.target in whole.constants}
    root, ranges = whole.graph_module, whole.range_constraints
    return ExportedProgram(root, graph, signature, {}, ranges, [call], None, constants, verifiers=whole.verifiers)


def check_sizes(program: ExportedProgram, inputs: Sequence[Tensor]) -> None:
    """Raises if torch.export has ruled these sizes out, in which case no compiler need be right on them."""
    given = program.graph.find_nodes(op="placeholder")[-len(inputs) :]
    utils._check_input_constraints_for_graph(given, tree_flatten_with_path(inputs)[0], program.range_constraints)


class _StrideReaders(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if re.match(r"as_strided|stride$|storage_offset$|is_contiguous$", name := getattr(func, "__name__", "")):
            raise Unsupported(f"{name} depends on strides, and the back end takes dense tensors")
        return func(*args, **kwargs or {})


def screen_for_export(program: Program) -> Outcome | None:
    """Stops calls that cannot be traced, and those that would mean something else on dense inputs."""
    inputs = [dense(tensor) for tensor in program.inputs]
    rearranged = any(new is not old for new, old in zip(inputs, program.inputs, strict=True))

    def watched(*fakes: Tensor) -> Any:
        with _StrideReaders() if rearranged else nullcontext():
            return program.fn(*fakes)

    error = Outcome.of(call_on_fakes, watched, inputs).error
    if error is None or isinstance(error, NEEDS_VALUES):
        return None
    return Outcome(error=error, stage=EXPORT, taken=isinstance(error, Unsupported))
