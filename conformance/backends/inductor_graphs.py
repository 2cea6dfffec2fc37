"""Compiling an Inductor pack as few graphs as its failures allow, without running any of them.

An error while a graph is traced or lowered spoils the graph. Those that survive share one run of the C++ compiler.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dtconform.conformance.backend import Draw, Outcome, Program, Runner, StageError
from dtconform.conformance.backends.inductor_kernels import KernelBatch, Postponed
from dtconform.conformance.backends.spoilt_graphs import in_parts

_MOST_IN_A_GRAPH = 96
"""One that is spoilt is traced again."""


class Graphs:
    """A runner. `runner_of` makes one for some of the programs, whose compiled code runs inside `batch`."""

    def __init__(self, pack: Sequence[Program], runner_of: Callable[[Sequence[Program], KernelBatch], Runner]) -> None:
        self._pack, self._runner_of, self._batch = pack, runner_of, KernelBatch(pack)
        # Calls that the op declares invalid fail too often to share a graph.
        doubtful = [place for place, program in enumerate(pack) if program.case and not program.case.declared_valid]
        sound = [place for place in range(len(pack)) if place not in doubtful]
        groups = [sound[start : start + _MOST_IN_A_GRAPH] for start in range(0, len(sound), _MOST_IN_A_GRAPH)]
        groups += [[place] for place in doubtful]
        with self._batch.collecting():
            self._graphs = [graph for members in groups for graph in in_parts(self._compiled, pack, members)]

    def _compiled(self, programs: Sequence[Program]) -> Runner:
        runner = self._runner_of(programs, self._batch)
        try:
            runner([None] * len(programs))
        except StageError as raised:
            if not isinstance(raised.outcome.error, Postponed):
                raise
        return runner

    def __call__(self, draw: Draw) -> list[Outcome | None]:
        outcomes: dict[int, Outcome | None] = {}
        with self._batch.running(draw) as failures:
            for members, runner in self._graphs:
                if any(draw[place] is not None for place in members):
                    outcomes |= zip(members, self._run(runner, [draw[place] for place in members]), strict=True)
        return [failures.get(place, outcomes.get(place)) for place in range(len(self._pack))]

    def _run(self, runner: Runner | Outcome, draw: Draw) -> Sequence[Outcome | None]:
        try:
            return [runner] if isinstance(runner, Outcome) else runner(draw)
        except StageError as raised:
            if len(draw) > 1:
                raise
            return [raised.outcome]
