"""The verdict on one case and back end."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from dtconform.conformance.backend import Unsupported
from dtconform.reference.calls import KINDS

_STATUSES_WORST_FIRST = ("mismatch", "not-run", "unsupported", "fallback", "by-design", "inconclusive", "pass")

ZERO_SIGN = "wrong sign of zero"
FLUSHED = "subnormals flushed to zero"
NARROW_STEPS = "error of the size of 16-bit intermediate steps"
_MILD_SYMPTOMS = (NARROW_STEPS, FLUSHED, ZERO_SIGN)


@dataclass
class Verdict:
    status: str
    kind: str = ""
    symptom: str = ""
    """What is wrong, in words that other cases with the same fault share."""
    expected: str = ""
    actual: str = ""
    message: str = ""
    stage: str = ""
    ulps: float | None = None
    witness: dict[str, Any] = field(default_factory=dict)
    """Where the fault shows, as a reproduction needs it: the draw's recipe, the result, the element."""
    causes: tuple[str, ...] = ()
    """Every explanation that fits, the likeliest first."""
    pack: tuple[str, ...] = ()
    """For a mismatch, the ids of the cases that it was compiled with."""
    state_changed: bool = False
    """Whether the back end changed torch's global settings while it ran that pack."""
    pack_stopped: bool = False
    """Whether a front end stopped the whole pack on this case's values, which may be another case's doing."""
    seconds: float = 0.0

    @property
    def rank(self) -> tuple[int, int, int]:
        """Lower is worse."""
        mild = _MILD_SYMPTOMS.index(self.symptom) + 1 if self.symptom in _MILD_SYMPTOMS else 0
        return (_STATUSES_WORST_FIRST.index(self.status), mild, KINDS.index(self.kind) if self.kind else 0)

    def same_fault(self, other: Verdict) -> bool:
        return self.status == "mismatch" and (self.kind, self.rank) == (other.kind, other.rank)


def describe_error(error: BaseException) -> str:
    """The error's type and its most telling line."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    compiler = [line.partition(": error: ")[2] for line in lines if ": error: " in line]
    kind = "" if isinstance(error, Unsupported) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(lines[:1] + compiler[:1])}"[:400].removesuffix(": ")


_PARTICULARS = re.compile(
    r"‘.*?’|'.*?'|\".*?\"|\(.*\)|\(.*|\[.*\]|<.*>|\S*\d\S*"  # noqa: RUF001
    r"|\b(?:torch\.|c10::|at::)?(?:(?:un)?signed|bool|half|float|double|long|int|short|char|byte|complex\w*)\b",
    re.IGNORECASE,
)


def generalise(text: str) -> str:
    """An error's text without the dtypes, sizes and names that differ between cases of one fault."""
    return re.sub(r"_(?:[\s,:]*_)+", "_", _PARTICULARS.sub("_", text))[:110].strip()
