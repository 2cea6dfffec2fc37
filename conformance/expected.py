"""What a call ought to give on one draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from dtconform.conformance.case_evidence import CaseEvidence
from dtconform.conformance.evidence import DrawEvidence
from dtconform.conformance.gradients import with_gradients
from dtconform.conformance.memory import aliases, changed, replicate
from dtconform.conformance.subjects import Subject
from dtconform.opdb.case import Case
from dtconform.opdb.draws import Draw
from dtconform.reference.promotion import TORCH, Promotion

_NO_KERNEL = ("not implemented for", "Could not run")


def lacks_kernel(error: BaseException) -> bool:
    """Whether torch raised for want of a kernel for some dtype or device."""
    return any(words in str(error) for words in _NO_KERNEL)


@dataclass
class Expected:
    draw: Draw
    error: Exception | None = None
    """Set if the call is invalid on this draw."""
    results: Sequence[Tensor] = ()
    """The outputs, then any gradients, then the inputs if a user's function changes any."""
    outputs: int = 0
    evidence: DrawEvidence = field(init=False)
    from_eager: bool = True
    """False if the results come from the declared rules and the wide reference."""
    aliases: Sequence[int | None] = ()
    changes: Sequence[bool] = ()

    @classmethod
    def of(cls, subject: Subject, draw: Draw, gradients: bool, pure: bool = False) -> Expected:
        """`pure` says that the call is known to leave its inputs alone, which saves copying them."""
        if not gradients and any(tensor.requires_grad for tensor in draw.tensors):
            draw = Draw(draw.recipe, replicate(draw.tensors, gradients=False))
        fn, inputs = subject.function(), draw.tensors if pure else replicate(draw.tensors)
        try:
            outputs = fn(*inputs)
            results = with_gradients(outputs, inputs)
        except Exception as error:
            case = subject.case
            if case and case.follows_rules and case.declared_valid and case.target is None and lacks_kernel(error):
                return cls.by_rules(case, draw, TORCH)
            return cls(draw, error.with_traceback(None))
        changes = [not pure and changed(before, after) for before, after in zip(draw.tensors, inputs, strict=True)]
        # A case that writes into a tensor returns that tensor, which is judged as its output.
        results += inputs if any(changes) and not subject.case else ()
        expected = cls(draw, None, results, len(outputs), aliases=aliases(outputs, inputs), changes=changes)
        expected.evidence = subject.evidence(draw.tensors, results)
        return expected

    @classmethod
    def by_rules(cls, case: Case, draw: Draw, rules: Promotion) -> Expected:
        try:
            evidence, results = CaseEvidence.without_eager(case, draw.tensors, rules)
        except RuntimeError as error:
            return cls(draw, error.with_traceback(None))
        expected = cls(draw, None, results, len(results), from_eager=False, changes=[False] * len(draw.tensors))
        expected.evidence = evidence
        return expected
