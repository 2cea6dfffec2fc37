"""The value rule for a whole graph: no farther from a float64 run than a few times what eager loses.

docs/models.md explains it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dtconform.conformance.memory import replicate
from dtconform.conformance.models.readings import Function, in_float64, jittered
from dtconform.conformance.verdict import Verdict, describe_error
from dtconform.opdb.tensors import our_dtype, to_array
from dtconform.reference.accuracy import PROBES, Array, allowed_ulps, equal, round_to, ulp

LOSS_FACTOR = 2
"""A result may be this many times as far from float64 as the farthest of eager and the probes."""


class Loss(NamedTuple):
    largest: float
    rms: float

    @classmethod
    def of(cls, errors: Array) -> Loss:
        largest = float(errors.max(initial=0.0))
        scalable = 0 < largest < np.inf
        return cls(largest, largest * float(np.sqrt(np.mean((errors / largest) ** 2))) if scalable else largest)


def _same(first: Tensor, second: Tensor) -> bool:
    return first is second or bool(equal(to_array(first), to_array(second)).all())


class Reference:
    """What a function should give on these inputs. Runs beside eager's are made when they are first needed."""

    def __init__(
        self, fn: Function, inputs: Sequence[Tensor], eager: Sequence[Tensor], earlier: Sequence[Tensor]
    ) -> None:
        """`earlier` are the results of another run, if there was one. Where they are eager's, they save a run."""
        self._fn, self._inputs, self.eager = fn, inputs, eager
        repeated = self._fits(earlier) and all(map(_same, eager, earlier))
        # Now, since a back end that spoils the weights would later make the model look random.
        self._again = eager if repeated else fn(*replicate(inputs))
        self._probes: dict[int, Sequence[Tensor] | None] = {}

    @cached_property
    def wide(self) -> Sequence[Tensor] | str:
        """Or why there is none."""
        try:
            wide = in_float64(self._fn, self._inputs)
        except Exception as error:
            return f"it does not run in float64: {describe_error(error)}"
        return wide if self._fits(wide) else "in float64 its results have other shapes"

    def _fits(self, results: Sequence[Tensor]) -> bool:
        return [result.shape for result in results] == [result.shape for result in self.eager]

    @property
    def keeps_shapes(self) -> bool:
        return self._fits(self._again)

    def varies(self, index: int) -> bool:
        """Whether it is random, or depends on state other than buffers."""
        return not _same(self.eager[index], self._again[index])

    def rivals(self, index: int) -> Iterator[Tensor]:
        """Results that are right: eager's, and then the probes'."""
        yield self.eager[index]
        for seed in range(PROBES):
            if seed not in self._probes:
                self._probes[seed] = None
                with suppress(Exception):  # a probe may leave an op's domain
                    self._probes[seed] = jittered(self._fn, self._inputs, seed)
            if (results := self._probes[seed]) and self._fits(results):
                yield results[index]


def judge_outputs(outputs: Sequence[Tensor], names: Sequence[str], reference: Reference) -> Verdict:
    """The worst output's verdict."""
    verdicts = [
        _judge_output(output, name, index, reference)
        for index, (output, name) in enumerate(zip(outputs, names, strict=True))
    ]
    return min(verdicts, key=lambda verdict: verdict.rank)


@np.errstate(all="ignore")
def _judge_output(output: Tensor, name: str, index: int, reference: Reference) -> Verdict:
    dtype, actual, eager = our_dtype(output.dtype), to_array(output), to_array(reference.eager[index])
    if reference.varies(index):
        return Verdict("inconclusive", message=f"{name} differs between two runs in eager")
    if (as_eager := equal(actual, eager)).all():
        return Verdict("pass", message=f"{name} equals eager's")
    if isinstance(reference.wide, str):
        return Verdict("inconclusive", message=f"{name} differs from eager's, and {reference.wide}")
    wide = round_to(to_array(reference.wide[index]), dtype)
    # Where eager and float64 disagree on being finite, the precision is at fault and no answer is wrong.
    compared = (np.isfinite(wide) & np.isfinite(eager)) | equal(wide, eager)

    def errors(values: Array) -> Array:
        distance = np.nan_to_num(np.abs(values - wide), nan=np.inf, posinf=np.inf) if dtype.inexact else 1.0
        return np.where(compared & ~equal(values, wide), distance, 0.0)

    own = errors(actual)
    excess = np.maximum(own - np.nan_to_num(allowed_ulps(dtype) * ulp(wide, dtype)), 0) if dtype.inexact else own
    loss, allowed = Loss.of(excess), Loss(0.0, 0.0)
    for rival in reference.rivals(index):
        lost = Loss.of(errors(to_array(rival)))
        allowed = Loss(*(max(so_far, LOSS_FACTOR * part) for so_far, part in zip(allowed, lost, strict=True)))
        if within := loss.largest <= allowed.largest and loss.rms <= allowed.rms:
            break
    size = Loss.of(np.abs(wide[np.isfinite(wide)])).rms if dtype.inexact else 1.0
    message = f"the RMS error of {name} is {Loss.of(own).rms:.2g}, and eager's {Loss.of(errors(eager)).rms:.2g}"
    message += f", on values of {size:.2g}" * dtype.inexact
    if not within:
        element = int(np.argmax(excess))
        position = ", ".join(map(str, np.unravel_index(element, output.shape)))
        want, got = (f"{values[element].item():.6g}" for values in (eager, actual))
        symptom = "wrong value" if np.isfinite(loss.largest) else "wrong NaN or infinity"
        message += f"; at [{position}] it is {got}, and float64 gives {wide[element].item():.6g}"
        return Verdict("mismatch", "value", symptom, want, got, message, witness={"output": index, "element": element})
    if allowed.rms > size or 2 * (~compared & ~as_eager).sum() >= compared.size:
        return Verdict("inconclusive", message=f"eager loses too much at this precision: {message}")
    return Verdict("pass", message=message)
