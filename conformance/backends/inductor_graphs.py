"""Compiling an Inductor pack as few graphs as its failures allow, without running any of them.

An error while a graph is traced or lowered spoils the graph. Splitting the pack in new processes would run the C++
compiler for each part; here the graphs that survive share one run of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from dtconform.conformance.backend import Draw, Outcome, Program, Runner, StageError
from dtconform.conformance.backends.dynamo import blame_by_node
from dtconform.conformance.backends.inductor_kernels import KernelBatch, Postponed

Members = Sequence[int]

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
            self._graphs = [graph for members in groups for graph in self._compiled(members)]

    def _compiled(self, members: Members) -> Iterator[tuple[Members, Runner | Outcome]]:
        programs = [self._pack[place] for place in members]
        runner = self._runner_of(programs, self._batch)
        try:
            runner([None] * len(members))
        except StageError as raised:
            error = raised.outcome.error
            if not isinstance(error, Postponed):
                if len(members) == 1:
                    yield members, raised.outcome
                    return
                assert error is not None
                for part in self._parts(members, {members[index] for index in blame_by_node(error, programs)}):
                    yield from self._compiled(part)
                return
        yield members, runner

    def _parts(self, members: Members, suspects: set[int]) -> list[Members]:
        """A suspect's op probably fails again, so each of its cases goes alone."""
        ops = {place: case and case.op for place in members for case in [self._pack[place].case]}
        rest = [place for place in members if suspects and ops[place] not in {ops[suspect] for suspect in suspects}]
        return [part for part in (rest, *([place] for place in members if place not in rest)) if part]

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
