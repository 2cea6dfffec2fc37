"""Any `torch.compile` back end. Built on Dynamo's private names."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate, pairwise
from typing import Any

import torch
import torch._dynamo
from torch import Tensor
from torch._dynamo.exc import RestartAnalysis
from torch.autograd import profiler

from dtconform.conformance.backend import (
    Backend,
    Coverage,
    Draw,
    Outcome,
    Program,
    Runner,
    StageError,
    Unsupported,
    tally,
)
from dtconform.conformance.memory import replicate
from dtconform.conformance.torch_private import call_on_fakes
from dtconform.opdb.case import Case
from dtconform.opdb.sizes import dynamic_dims

Compiler = Callable[[torch.fx.GraphModule, list[Tensor]], Callable[..., Any]]

_COMPILED_CODE = "dtconform: compiled code"
"""Its label in a profile, where the ops outside it are those that ran in eager."""
_BOOKKEEPING = ("item", "is_nonzero", "_local_scalar_dense", "detach", "resolve_conj", "resolve_neg")
"""How Python reads a tensor at a graph break. They compute nothing."""


def graph_breaks() -> str:
    """Why Dynamo has ended graphs early in this process."""
    reasons = [reason.strip().partition("\n")[0] for reason in torch._dynamo.utils.counters["graph_break"]]
    return f"Dynamo broke the graph: {'; '.join(reasons)}" if reasons else ""


def _is_eager_op(event: Any) -> bool:
    above = event
    while above := above.cpu_parent:
        if above.name == _COMPILED_CODE or above.name.startswith("aten::"):
            return False
    return event.name.startswith("aten::") and event.name.removeprefix("aten::") not in _BOOKKEEPING


def registered_compilers() -> list[str]:
    return torch.compiler.list_backends(exclude_tags=())


def registered_compiler(name: str) -> Compiler:
    return torch._dynamo.lookup_backend(name)


def spans(pack: Sequence[Program]) -> list[tuple[int, int]]:
    """Where each program's inputs lie among those of the whole pack."""
    return list(pairwise(accumulate((len(program.inputs) for program in pack), initial=0)))


def packed_function(pack: Sequence[Program]) -> Callable[..., list[Any]]:
    members = [(program.fn, start, end) for program, (start, end) in zip(pack, spans(pack), strict=True)]

    def packed(*inputs: Tensor) -> list[Any]:
        return [fn(*inputs[start:end]) for fn, start, end in members]

    # Dynamo keeps its compilations, and counts them, on the code object.
    packed.__code__ = packed.__code__.replace()
    return packed


def blame_by_node(error: BaseException, pack: Sequence[Program]) -> set[int]:
    """The program that owns the graph node which the compiler was working on, as its stack frames tell."""
    nodes: list[torch.fx.Node] = []
    cause: BaseException | None = error
    while cause is not None:
        frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
        nodes += [value for frame in frames for value in frame.f_locals.values() if type(value) is torch.fx.Node]
        cause = cause.__context__
    for node in reversed(nodes):
        inputs = list(node.graph.find_nodes(op="placeholder"))
        while node.all_input_nodes and node.op != "output":
            node = node.all_input_nodes[0]
        if node in inputs and len(inputs) == spans(pack)[-1][1]:
            return {place for place, (start, end) in enumerate(spans(pack)) if start <= inputs.index(node) < end}
    return set()


def warm_up(backend: Backend) -> None:
    """Fill the caches that every trial would otherwise fill anew."""
    # Dynamo times each frame's guards for a log line, flushing the CPU's caches for 50 ms to do so.
    torch._dynamo.guards.profile_guard_manager = lambda *arguments: 0.0
    if torch.cuda.is_available():
        return  # any compilation would start CUDA, which a fork cannot use
    inputs = torch.ones(37), torch.ones(37, dtype=torch.int32)
    backend.compile([Program(lambda x, y: (torch.add(x, y, alpha=2), torch.sum(x, dim=0)), inputs)])([inputs])
    torch.compiler.reset()


class _Watched:
    """A compiler that records whether it failed and whether its code ran."""

    def __init__(self, compiler: Compiler, around: AbstractContextManager[Any]) -> None:
        self._compiler, self._around = compiler, around
        self.ran = False
        self.error: Exception | None = None

    def __call__(self, graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        try:
            compiled = self._compiler(graph, examples)
        except RestartAnalysis:  # no failure: the compiler asks Dynamo to trace again
            raise
        except Exception as error:
            self.error = error
            raise
        if not callable(compiled):
            self.error = TypeError(f"the back end returned {type(compiled).__name__}, not a callable")
            raise self.error

        def run(*inputs: Any) -> Any:
            self.ran = True
            with torch.profiler.record_function(_COMPILED_CODE), self._around:
                return compiled(*inputs)

        return run


class TorchCompile(Backend):
    refusals: tuple[type[Exception], ...] = (Unsupported, NotImplementedError)
    """The errors by which the compiler says that it lacks a kernel or a translation."""
    dynamic_shapes = True

    def __init__(self, compiler: Compiler | str, name: str, options: Mapping[str, Any] | None = None) -> None:
        self._compiler, self.name, self._options = compiler, name, dict(options or {})

    def version(self) -> str:
        return f"torch {torch.__version__}"

    def prepare(self) -> None:
        warm_up(TorchCompile("aot_eager", "aot_eager"))

    def screen(self, program: Program) -> Outcome | None:
        if program.case is None:
            return None
        inputs = program.inputs if self.device == "cpu" else replicate(program.inputs)
        error = Outcome.of(call_on_fakes, program.fn, inputs, True).error
        return Outcome(error=error, stage="Dynamo", taken=False) if error else None

    def compile(self, pack: Sequence[Program]) -> Runner:
        return self._runner(pack, nullcontext())

    def _runner(self, pack: Sequence[Program], around: AbstractContextManager[Any]) -> Runner:
        """The compiler's code runs inside `around`, which Dynamo does not see."""
        compiler = self._compiler
        watched = _Watched(registered_compiler(compiler) if isinstance(compiler, str) else compiler, around)
        # Cases must be one graph, or a part of it could run eagerly unnoticed.
        whole = len(pack) > 1 or pack[0].case is not None
        compiled = torch.compile(packed_function(pack), backend=watched, dynamic=False, fullgraph=whole)
        dynamic = [(member, *where) for member, program in enumerate(pack) for where in dynamic_dims(program.case)]

        def run(draw: Draw) -> list[Outcome]:
            given = [p.inputs if d is None else d for p, d in zip(pack, draw, strict=True)]
            for member, place, dim in dynamic:
                torch._dynamo.maybe_mark_dynamic(given[member][place], dim)
            watched.ran = False
            try:
                results = compiled(*(tensor for inputs in given for tensor in inputs))
            except Exception as error:
                raise StageError(self._failure(error, watched)) from None
            if watched.error:  # Dynamo swallowed it and ran the call eagerly
                raise StageError(self._failure(watched.error, watched))
            return [Outcome(result, taken=watched.ran) for result in results]

        return run

    def _failure(self, error: Exception, watched: _Watched) -> Outcome:
        if not (watched.ran or watched.error):
            return Outcome(error=error, stage="Dynamo", taken=False)
        cause = watched.error or error
        while inner := getattr(cause, "inner_exception", None):
            cause = inner
        if isinstance(cause, self.refusals) and not isinstance(cause, Unsupported):
            cause = Unsupported(f"{type(cause).__name__}: {cause}")
        return Outcome(error=cause, stage="compile" if watched.error else "run")

    def coverage(self, run: Callable[[], Any]) -> Coverage:
        with profiler.profile() as profile:
            run()
        eager, breaks = tally(event.name for event in profile.function_events if _is_eager_op(event)), graph_breaks()
        if eager:
            return Coverage(False, ". ".join(filter(None, [f"these ops ran in eager: {eager}", breaks])))
        return Coverage(True, breaks and f"every op was compiled, but {breaks}")

    def suspects(self, error: BaseException, pack: Sequence[Program]) -> set[int]:
        return blame_by_node(error, pack)

    def stages(self) -> Sequence[tuple[str, Backend | None]]:
        return [("Dynamo", self._using("eager")), ("the back end", None)]

    def upstream(self) -> Backend | None:
        upstream = self._using("eager")
        upstream.name = "Dynamo"
        return upstream

    def _using(self, compiler: Compiler | str) -> TorchCompile:
        """Another compiler, held to this one's promises."""
        backend = TorchCompile(compiler, self.name)
        backend.device, backend.promises, backend.refusals = self.device, self.promises, self.refusals
        return backend

    def script(self, case: Case) -> str:
        module, colon, attribute = self.name.partition(":")
        imports, backend = (f"import {module}\n\n", f"{module}.{attribute}") if colon else ("", repr(self._named))
        backend += f", options={self._options!r}" if self._options else ""
        lines = [f"torch._dynamo.maybe_mark_dynamic(inputs[{place}], {dim})" for place, dim in dynamic_dims(case)]
        lines.append(f"return torch.compile(fn, backend={backend}, dynamic=False, fullgraph=True)(*inputs)")
        return f"{imports}def run(fn, *inputs):\n" + "".join(f"    {line}\n" for line in lines)

    @property
    def _named(self) -> str:
        return self._compiler if isinstance(self._compiler, str) else self.name
