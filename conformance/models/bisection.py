"""The smallest run of a model's steps that a back end gets wrong, where it gets each of them right alone."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dtconform.conformance.memory import replicate
from dtconform.conformance.models.graph_trial import Graph
from dtconform.conformance.models.replay import function_of, results_of
from dtconform.conformance.models.tape import Step, Tape, Value
from dtconform.conformance.verdict import Verdict

_MOST_TO_THIN = 12
"""From a run of up to this many steps, those that play no part are dropped one by one."""


@dataclass
class Bisection:
    tape: Tape
    inputs: Sequence[Tensor]
    outputs: Collection[Value]
    fault: Verdict
    judge: Callable[[Graph], Verdict]

    def smallest(self) -> tuple[Sequence[Step], Verdict] | None:
        """None if the steps are right when they are replayed, which the model is not."""
        steps, verdicts = self.tape.steps, dict[tuple[Step, ...], Verdict]()

        def fails(part: Sequence[Step]) -> bool:
            if tuple(part) not in verdicts:
                verdicts[tuple(part)] = self.judge(self._graph_of(part))
            return verdicts[tuple(part)].same_fault(self.fault)

        end = bisect_left(range(1, len(steps)), True, key=lambda end: fails(steps[:end])) + 1
        length = bisect_left(range(1, end), True, key=lambda length: fails(steps[end - length : end])) + 1
        kept = steps[end - length : end]
        if not (kept and fails(kept)):
            return None
        for step in kept[1:-1] if len(kept) <= _MOST_TO_THIN else ():
            if fails(fewer := [other for other in kept if other is not step]):
                kept = fewer
        return kept, verdicts[tuple(kept)]

    def _graph_of(self, part: Sequence[Step]) -> Graph:
        """Its inputs are what eager computes for them, and its weights stay constants."""
        made = results_of(part)
        used = dict.fromkeys(value for step in part for value in step.operands)
        inputs = [value for value in used if value.constant is None and value not in made]
        needed = {*self.outputs, *(value for step in self.tape.steps if step not in part for value in step.operands)}
        outputs = [value for value in made if value in needed or value not in used]
        # Steps that are left out of the middle may make inputs too.
        steps, wanted = self.tape.steps, set(inputs)
        end = max([steps.index(part[0]), *(place + 1 for place, step in enumerate(steps) if wanted & {*step.results})])
        given = function_of(steps[:end], self.tape.inputs, inputs)(*replicate(self.inputs))
        names = [f"the result of {step.op}" for value in outputs for step in part if value in step.results]
        return Graph(function_of(part, inputs, outputs), given or (torch.zeros(1),), names)
