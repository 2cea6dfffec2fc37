"""Compiling one graph, a whole model or a part of it, in a child process, and judging what it returns."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType
from typing import Any

from torch import Tensor

from dtconform.conformance.backend import Backend, Coverage, Outcome, Program
from dtconform.conformance.evidence import DrawEvidence
from dtconform.conformance.expected import Expected
from dtconform.conformance.isolation import Death, enter_stage, in_child
from dtconform.conformance.judge import call_of, judge, judge_error, summarise
from dtconform.conformance.memory import replicate
from dtconform.conformance.models.blame import line_of
from dtconform.conformance.models.coverage import coverage_of
from dtconform.conformance.models.graph_values import Reference, judge_outputs
from dtconform.conformance.models.readings import Function
from dtconform.conformance.subjects import Subject
from dtconform.conformance.torch_private import without_compiling
from dtconform.conformance.torch_state import TorchState
from dtconform.conformance.traced_evidence import TracedEvidence
from dtconform.conformance.trial import REFERENCE_STAGE, outcome_of_error, verdict_of_death
from dtconform.conformance.verdict import Verdict, describe_error
from dtconform.opdb.draws import Draw
from dtconform.reference.accuracy import Accuracy

_MOST_TIMED_CALLS, _TIMING_SECONDS = 10, 0.2
_FATAL = ("error", "dtype", "shape")
"""After these there are no values to compare."""


class _ValuesLeftOpen(TracedEvidence):
    """The engine's rule is no method for a whole graph, so the engine is left to judge all else."""

    @property
    def wide(self) -> Any:
        return self.eager

    def other_wides(self, of_eager: bool) -> Iterator[Any]:
        return iter(())

    def deviations(self, step: float | None) -> Iterator[Any]:
        return iter(())

    other_answers = ()

    def accuracy(self, index: int) -> Accuracy:
        return Accuracy.SELECTION

    def selection(self, index: int) -> None:
        return None

    def undefined(self, index: int) -> bool:
        return True


@dataclass(eq=False)
class Graph(Subject):
    fn: Function
    inputs: Sequence[Tensor]
    names: Sequence[str]
    """Of its outputs."""
    own_code: Collection[CodeType] = ()
    """What runs only where the graph is not compiled."""
    recorded: Sequence[Tensor] = ()
    """Its outputs on an earlier run in eager."""

    def function(self) -> Callable[..., Any]:
        return self.fn

    def draws(self) -> Iterator[Draw]:
        yield Draw("given", tuple(self.inputs))

    def evidence(self, tensors: Sequence[Tensor], eager: Sequence[Tensor]) -> DrawEvidence:
        return _ValuesLeftOpen(self.fn, tensors, eager)


@dataclass
class Tried:
    verdict: Verdict
    coverage: str = ""
    """What the compiler took and what it left, where that is known."""
    seconds: float | None = None
    """Of one call."""


def try_graph(load: Callable[[], Backend], graph: Graph, timeout: float, measured: bool = False) -> Tried:
    """Coverage and time are taken only if it is `measured`."""
    start = time.perf_counter()
    result = in_child(lambda: _try(load(), graph, measured), timeout)
    tried = Tried(verdict_of_death(result)) if isinstance(result, Death) else result
    tried.verdict.seconds = time.perf_counter() - start
    return tried


def seconds_of(call: Callable[..., Any], inputs: Sequence[Tensor]) -> float:
    """The shortest of a few calls, which is the least disturbed."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < _MOST_TIMED_CALLS and sum(times) < _TIMING_SECONDS):
        given, start = replicate(inputs), time.perf_counter()
        call(*given)
        times.append(time.perf_counter() - start)
    return min(times)


def _try(backend: Backend, graph: Graph, measured: bool) -> Tried:
    enter_stage(REFERENCE_STAGE)
    settings = TorchState()
    with without_compiling():
        expected = Expected.of(graph, next(graph.draws()), gradients=False)
        if expected.error:
            return _no_reference(f"eager fails: {describe_error(expected.error)}")
        reference = Reference(graph.fn, graph.inputs, expected.results[: expected.outputs], graph.recorded)
    if not reference.keeps_shapes:
        return _no_reference("its outputs have other shapes on each run")
    enter_stage("compile")
    program = Program(graph.fn, replicate(graph.inputs))
    # On dense copies of these inputs, a model that reads strides would mean something else.
    stopped = None if all(tensor.is_contiguous() for tensor in graph.inputs) else backend.screen(program)
    compiled = (
        stopped if stopped and stopped.taken else _attempt("compile", lambda: Outcome(backend.compile([program])))
    )
    if compiled.error:
        return Tried(_failure(expected, compiled))

    def run(*inputs: Tensor) -> Outcome:
        return _attempt("run", lambda: compiled.outputs([inputs])[0])

    calls = []
    enter_stage("run")
    for _ in range(1 + backend.warm_up_calls):
        outcome = run(*(given := replicate(graph.inputs)))
        if outcome.error:
            return Tried(_failure(expected, outcome))
        with settings.in_force():
            verdict = judge(None, expected, outcome, given, backend).verdict
            # A later call may reuse their memory.
            outputs = [] if verdict.kind in _FATAL else [output.clone() for output in call_of(outcome, given)[0]]
        calls.append((verdict, outputs))
    coverage, seconds = Coverage(), None
    if measured:
        again, in_eager = (partial(call, *replicate(graph.inputs)) for call in (run, graph.fn))
        coverage, seconds = coverage_of(backend, again, in_eager, graph.own_code), seconds_of(run, graph.inputs)

    enter_stage(REFERENCE_STAGE)
    settings.restore()
    with without_compiling():
        # The last call runs the final code, so it speaks for equals.
        verdict = min((_with_values(*call, graph, reference) for call in reversed(calls)), key=lambda v: v.rank)
    if verdict.status != "mismatch":
        verdict.expected = verdict.actual = summarise(reference.eager)
        if not coverage.whole and verdict.status != "fallback":
            verdict = replace(
                verdict, status="fallback", message="the result is right, but the compiler took a part only"
            )
    verdict.message = "; ".join(filter(None, [verdict.message, coverage.note]))
    return Tried(verdict, coverage.note, seconds)


def _no_reference(why: str) -> Tried:
    return Tried(Verdict("not-run", message=why, stage=REFERENCE_STAGE))


def _attempt(stage: str, work: Callable[[], Outcome]) -> Outcome:
    try:
        if not isinstance(outcome := work(), Outcome):
            raise TypeError("the runner must return one Outcome for each program")
    except Exception as error:
        return outcome_of_error(error, stage)
    return outcome


def _failure(expected: Expected, outcome: Outcome) -> Verdict:
    verdict = judge_error(expected, outcome)
    if not outcome.taken and outcome.error:
        verdict.message = describe_error(outcome.error) + line_of(outcome.error)
    return verdict


def _with_values(verdict: Verdict, outputs: Sequence[Tensor], graph: Graph, reference: Reference) -> Verdict:
    if (index := verdict.witness.get("output", len(graph.names))) < len(graph.names):
        verdict.message = verdict.message.replace(f"result {index}", graph.names[index])
    if verdict.kind in _FATAL:
        return verdict
    return min(judge_outputs(outputs, graph.names, reference), verdict, key=lambda v: v.rank)
