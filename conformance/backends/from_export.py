"""What the compilers that start from `torch.export` have in common."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from dtconform.conformance.backend import Backend, Outcome, Program, Promises, Runner, Unsupported, each_alone
from dtconform.conformance.backends.dense import dense
from dtconform.conformance.backends.spoilt_graphs import in_parts
from dtconform.conformance.backends.standalone import source_of
from dtconform.conformance.backends.torch_export import (
    EXPORT,
    NO_RESULTS,
    Decompositions,
    check_sizes,
    export,
    export_each,
    listing_ops_once,
    screen_for_export,
)
from dtconform.conformance.isolation import enter_stage
from dtconform.conformance.torch_private import tree_leaves
from dtconform.opdb import source
from dtconform.opdb.case import Case
from dtconform.opdb.sizes import dynamic_dims

Steps = dict[str, Callable[[Any], Any]]
"""By stage, what leads from an exported program to a function of dense tensors. A `partial` may give keywords."""

ANY_REFUSAL = r"^NotImplementedError|^KeyError: '?torch\.\w+'?$"
"""For an error as `Type: text`. The second is a dtype that a front end's table lacks."""


def always(failure: Outcome) -> Callable[..., Outcome]:
    return lambda *inputs: failure


def as_traced() -> Decompositions:
    return None


class ExportingBackend(Backend):
    """Whatever hands a compiler a graph from `torch.export`, and dense tensors."""

    promises = Promises(strides=False, aliasing=False, rejects_invalid=False, zero_division=False, gradients=False)
    dynamic_shapes = True
    channels_last = False
    """Whether inputs in that layout are passed as they are."""

    def prepare(self) -> None:
        torch.hub.tqdm.monitor_interval = 0  # fx's unseen progress bars would start a thread

    def screen(self, program: Program) -> Outcome | None:
        return screen_for_export(program)

    @abstractmethod
    def compile_each(self, programs: Sequence[Program]) -> list[Callable[..., Outcome]]:
        """A function of its inputs for each. No two of them have the same graph."""

    def compile(self, pack: Sequence[Program]) -> Runner:
        if len(pack) == 1:
            return each_alone(self.compile_each(pack))
        # Cases that differ in layout alone are one program here.
        firsts: dict[Hashable, int] = {}
        originals = [firsts.setdefault(self._graph_key(program), place) for place, program in enumerate(pack)]
        runs: dict[int, Callable[..., Outcome]] = {}
        with listing_ops_once():
            parts = in_parts(self.compile_each, pack, list(firsts.values()))
        for members, built in parts:
            runs |= zip(members, [always(built)] if isinstance(built, Outcome) else built, strict=True)
        return each_alone([runs[place] for place in originals])

    def _graph_key(self, program: Program) -> Hashable:
        if (case := program.case) is None:
            return object()
        inputs = ((t.dtype, t.shape, dense(t, self.channels_last).stride()) for t in program.inputs)
        return case.op, case.mode, source.definition(case, source.callee_of(case)), *inputs


class StagedCompiler(ExportingBackend):
    """A pack is exported once, and each of its programs then goes through `steps` by itself.

    Scripts hold the source of `steps` and `decompositions`, which therefore use nothing of the engine.
    """

    distribution: str
    steps: Steps
    decompositions: Callable[[], Decompositions] = staticmethod(as_traced)
    refusal: str
    """A pattern for the errors, as `Type: text`, by which it says that it lacks a kernel or a translation."""
    noise = ""
    """A pattern for the parts of its messages that would hide the reason."""
    preamble = ""
    """What a script must do before its imports."""

    def version(self) -> str:
        return version(self.distribution)

    def prepare(self) -> None:
        super().prepare()
        example = torch.ones(2), torch.ones(2)
        (program,) = export_each([Program(lambda x, y: (x + y,), example)], self.decompositions(), False)
        # Loading may start a runtime's threads.
        if error := self.advance(Outcome(program), *list(self.steps)[:-1]).error:
            raise Unsupported(f"it cannot compile an addition: {error}")

    def compile_each(self, programs: Sequence[Program]) -> list[Callable[..., Outcome]]:
        exported = export_each(programs, self.decompositions(), self.channels_last)
        members = zip(programs, exported, self.loaders(exported), strict=True)
        return [self._runner(member, program, cache(load)) for member, program, load in members]

    def loaders(self, programs: Sequence[ExportedProgram]) -> list[Callable[[], Outcome]]:
        """Each is called when its program first runs, so that a crash is cornered without exporting again."""
        return [partial(self.advance, Outcome(program), *self.steps) for program in programs]

    def advance(self, reached: Outcome, *stages: str) -> Outcome:
        """Takes a program further. The outcome's `outputs` are the last stage's product."""
        for stage in stages:
            if reached.error is None:
                reached = self._attempt(stage, self.steps[stage], reached.outputs)
        return reached

    def failure(self, error: BaseException, stage: str) -> Outcome:
        name, reason = type(error).__name__, " ".join(re.sub(self.noise, "", str(error)).split())
        if re.search(f"{ANY_REFUSAL}|{self.refusal}", text := f"{name}: {reason}"):
            return Outcome(error=Unsupported(text), stage=stage)
        # Not every kind of error can be made from a message, so a namesake stands for it.
        return Outcome(error=type(name, (Exception,), {})(reason), stage=stage)

    def took(self, loaded: Any) -> bool:
        """Whether what was loaded is the work of the compiler under test."""
        return True

    def _attempt(self, stage: str, step: Callable[..., Any], *arguments: Any) -> Outcome:
        enter_stage(stage)
        outcome = Outcome.of(step, *arguments)
        return self.failure(outcome.error, stage) if outcome.error else outcome

    def _runner(self, member: Program, program: ExportedProgram, load: Callable[[], Outcome]) -> Callable[..., Outcome]:
        count, resized = len(program.graph_signature.user_outputs), bool(dynamic_dims(member.case))

        def run(*inputs: Tensor) -> Outcome:
            if not count:
                return NO_RESULTS
            if resized and (error := Outcome.of(check_sizes, program, inputs).error):
                return Outcome(error=error, stage=EXPORT, taken=False)
            if (loaded := load()).error:
                return loaded
            ran = self._attempt("run", loaded.outputs, *(dense(tensor, self.channels_last) for tensor in inputs))
            # Any changed inputs come before the function's own results.
            return ran if ran.error else Outcome(ran.outputs[-count:], taken=self.took(loaded.outputs))

        return run

    def stages(self) -> Sequence[tuple[str, Backend | None]]:
        return [(EXPORT, _Uncompiled(self)), ("the compiler", None)]

    def script(self, case: Case) -> str:
        steps = [step if isinstance(step, partial) else partial(step) for step in self.steps.values()]
        call = "program"
        for step in steps:
            call = f"{step.func.__name__}({', '.join([call, *(f'{k}={v!r}' for k, v in step.keywords.items())])})"
        return f"""\
{self.preamble}{source_of(dense, export, self.decompositions, *(step.func for step in steps))}
compiled = {{}}

def run(fn, *inputs):
    inputs = [dense(tensor, channels_last={self.channels_last}) for tensor in inputs]
    if fn not in compiled:
        program = export(fn, inputs, {dynamic_dims(case)}, {self.decompositions.__name__}())
        compiled[fn] = len(program.graph_signature.user_outputs), {call}
    count, loaded = compiled[fn]
    return loaded(*inputs)[{"-count:" if case.op.dtypes.several else "-count"}]
"""


def _interpret(program: ExportedProgram) -> Callable[..., Any]:
    module = program.module()
    return lambda *inputs: tree_leaves(module(*inputs))


class _Uncompiled(StagedCompiler):
    """The graph that a compiler is given, run by eager kernels."""

    refusal = "not implemented for"

    def __init__(self, compiler: StagedCompiler) -> None:
        self.steps = {"load": _interpret}
        self.decompositions, self.channels_last = compiler.decompositions, compiler.channels_last
