"""What the value rule may ask about one draw, for all of a call's results at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from dtconform.opdb.tensors import our_dtype, to_array
from dtconform.reference.accuracy import PERTURBATION, Accuracy, Array, ulp
from dtconform.reference.dtypes import FLOAT32, FLOAT64, DType

Results = Sequence[Array]
"""One flat array for each result of the call."""


class DrawEvidence(ABC):
    """See `reference.accuracy.Evidence`, which `ResultEvidence` makes of this."""

    def __init__(self, tensors: Sequence[Tensor], eager: Sequence[Tensor]) -> None:
        self.tensors = tensors
        self.dtypes = [our_dtype(result.dtype) for result in eager]
        self._eager = eager

    @cached_property
    def eager(self) -> Results:
        return [to_array(result) for result in self._eager]

    @property
    @abstractmethod
    def wide(self) -> Results:
        """The main reading of the call."""

    @abstractmethod
    def other_wides(self, of_eager: bool) -> Iterable[Results]:
        """The other legal readings, each computed when it is reached. Eager itself has further ones."""

    @property
    def other_answers(self) -> Sequence[Results]:
        return ()

    @abstractmethod
    def accuracy(self, index: int) -> Accuracy: ...

    @abstractmethod
    def deviations(self, step: float | None) -> Iterable[Results]:
        """With `step`, the probes perturb by that much and not by the rule's amount."""

    @abstractmethod
    def out_of_range(self, index: int) -> Array | bool: ...

    @abstractmethod
    def selection(self, index: int) -> tuple[Array, int | None] | None:
        """For a result that holds indices: the shaped values that they index, and along which dimension."""

    @abstractmethod
    def on(self, tensors: Sequence[Tensor]) -> DrawEvidence:
        """The evidence for other inputs, with the same eager results."""

    def undefined(self, index: int) -> Array | bool:
        return False

    def step_by_step(self) -> DrawEvidence | None:
        """For an op that torch composes of others: the evidence by those, which are all that a compiler sees."""
        return None

    @abstractmethod
    def _in_single_and_double(self, index: int) -> tuple[Array, Array]:
        """The result in float32 and in float64, on the same inputs."""

    def _operand_scale(self) -> Array | float:
        return largest_finite(map(to_array, self.tensors))

    @np.errstate(all="ignore")
    def cancellation(self, index: int) -> Array | float:
        cancels = (self.wide[index] == 0) & (self.eager[index] == 0)
        if self.dtypes[index].real is FLOAT64:
            single, double = self._in_single_and_double(index)
            cancels = cancels | (np.abs(single - double) > PERTURBATION * ulp(double, FLOAT32))
        return np.where(cancels, PERTURBATION * FLOAT64.unit_roundoff * self._operand_scale(), 0.0)

    def per_element(self, index: int) -> Sequence[Array] | None:
        """Each tensor's value at each element of the result, if the call is elementwise."""
        return None


@dataclass
class ResultEvidence:
    """The evidence on one result."""

    draw: DrawEvidence
    index: int
    trust_eager: bool = True
    step: float | None = None

    @property
    def accuracy(self) -> Accuracy:
        return self.draw.accuracy(self.index)

    @property
    def dtype(self) -> DType:
        return self.draw.dtypes[self.index]

    @property
    def eager(self) -> Array | None:
        return self.draw.eager[self.index] if self.trust_eager else None

    def wides(self) -> Iterator[Array]:
        yield self.draw.wide[self.index]
        yield from (results[self.index] for results in self.draw.other_wides(not self.trust_eager))

    def other_answers(self) -> Iterable[Array]:
        return [results[self.index] for results in self.draw.other_answers] if self.trust_eager else ()

    def deviations(self) -> Iterator[Array]:
        return (results[self.index] for results in self.draw.deviations(self.step))

    def undefined(self) -> Array | bool:
        return self.draw.undefined(self.index)

    def out_of_range(self) -> Array | bool:
        return self.draw.out_of_range(self.index)

    def cancellation(self) -> Array | float:
        return self.draw.cancellation(self.index)


@np.errstate(all="ignore")
def differences(results: Results, others: Results) -> Results:
    return [a - b for a, b in zip(results, others, strict=True)]


def largest_finite(arrays: Iterable[Array]) -> float:
    return max((float(np.max(np.abs(a), initial=0, where=np.isfinite(a))) for a in arrays), default=0.0)
