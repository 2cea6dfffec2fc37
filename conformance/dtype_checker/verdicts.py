"""The verdict on what a dtype function said about one call."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import torch

from dtconform.conformance.dtype_checker.answers import Answer, Reply
from dtconform.conformance.dtype_checker.calls import Call, SlotType, type_name
from dtconform.conformance.dtype_checker.functions import Refusals
from dtconform.conformance.verdict import Verdict
from dtconform.reports.checker_results import DISAGREEMENT

WRONG_DTYPE = "wrong dtype"
REJECTS_VALID = "rejects a valid call"
ACCEPTS_INVALID = "accepts an invalid call"

WIDER: dict[SlotType, torch.dtype] = {
    **dict.fromkeys((torch.float16, torch.bfloat16), torch.float32),
    **dict.fromkeys((torch.uint8, torch.int8, torch.int16, torch.int32), torch.int64),
    **dict.fromkeys((torch.uint16, torch.uint32, torch.uint64), torch.int64),
    torch.complex32: torch.complex64,
}
"""The usual dtype of the same category. A kernel for it shows that a dtype without one is valid all the same."""


@dataclass
class Evidence:
    call: Call
    claim: Answer
    """The dtype function's."""
    cpu: Answer
    devices: Mapping[str, Answer] = field(default_factory=dict)
    """Recorded ones."""
    widened: Answer | None = None
    """The CPU's on wider dtypes, where it lacks a kernel."""
    meta: Answer | None = None
    """Slow, so asked only where `needs_meta`."""

    @property
    def kernel_missing(self) -> bool:
        """Whether the call may well be valid, though the CPU cannot make it."""
        return self.cpu.reply is Reply.OTHER_DEVICE or bool(self.widened and self.widened.accepts)

    @property
    def needs_meta(self) -> bool:
        disputed = self.cpu.accepts and not self.cpu.fits(self.claim)
        return (disputed or self.kernel_missing) and (self.claim.accepts or self.claim.refuses)

    @property
    def witnesses(self) -> dict[str, Answer]:
        """Everything that speaks for PyTorch, the highest authority first."""
        return {"cpu": self.cpu, **self.devices, **({"meta": self.meta} if self.meta else {})}

    @property
    def authority(self) -> tuple[str, Answer] | None:
        """Who gives the right dtypes, if anyone accepts the call."""
        return next(((name, answer) for name, answer in self.witnesses.items() if answer.accepts), None)


def widen(call: Call) -> Call:
    return Call(call.form, tuple(WIDER.get(kind, kind) for kind in call.types))


def judge(evidence: Evidence, refusals: Refusals, strict: bool) -> Verdict:
    claim, cpu, authority = evidence.claim, evidence.cpu, evidence.authority
    if claim.reply in (Reply.CRASH, Reply.TIMEOUT):
        verdict = Verdict("mismatch", claim.reply.value, "crashes" if claim.reply is Reply.CRASH else "hangs")
    elif claim.reply is Reply.UNASKED:
        verdict = Verdict("not-run", message=claim.reason)
    elif not (cpu.accepts or cpu.refuses):
        verdict = Verdict("not-run", message=f"torch gave no answer: {cpu}")
    elif claim.reply is Reply.NONSENSE and authority:
        verdict = Verdict("mismatch", "error", "returns no dtype")
    else:
        compare = _judge_rejection if claim.refuses else _judge_acceptance
        verdict = _judge_refusals(evidence, refusals) or compare(evidence)
    if strict and verdict.kind == "accepts-invalid":
        verdict.status = "mismatch"
    source, truth = authority or ("cpu", cpu)
    verdict.expected = verdict.expected or f"{truth}" + f" (from {source})" * (source != "cpu")
    verdict.actual = str(claim)
    return verdict


def _judge_refusals(evidence: Evidence, refusals: Refusals) -> Verdict | None:
    claim, authority = evidence.claim, evidence.authority
    inputs = [dtype for slot, dtype in evidence.call.typed_slots() if slot.is_tensor]
    results = (authority[1] if authority else claim).dtypes
    lists: list[tuple[str, Collection[SlotType], Collection[torch.dtype]]]
    lists = [("input", inputs, refusals.inputs), ("result", results, refusals.results)]
    for role, dtypes, refused in lists:
        if hit := next((dtype for dtype in dtypes if dtype in refused), None):
            declared = f"{type_name(hit)} is declared as a refused {role}"
            if claim.refuses:
                return Verdict("unsupported", message=declared)
            return Verdict("mismatch", "accepts-invalid", f"accepts a refused {role}", f"a refusal: {declared}")
    return None


def _judge_rejection(evidence: Evidence) -> Verdict:
    real = [evidence.cpu, *evidence.devices.values()]
    if not any(answer.accepts for answer in real):
        if evidence.kernel_missing and evidence.authority:
            return Verdict("inconclusive", message="the CPU has no kernel, and another device may have one")
        return Verdict("pass")
    for name, answer in evidence.witnesses.items():
        # A kernel that the CPU or meta lacks says nothing against the call, but a compiler may mirror its device.
        if answer.reply is Reply.REJECTED or (answer.refuses and name in evidence.devices):
            return _disagreement(name, answer)
    return Verdict("mismatch", "error", REJECTS_VALID)


def _judge_acceptance(evidence: Evidence) -> Verdict:
    claim = evidence.claim
    if not (authority := evidence.authority):
        if evidence.kernel_missing and not (evidence.meta and evidence.meta.reply is Reply.REJECTED):
            return Verdict("inconclusive", message="neither the CPU nor meta has a kernel")
        return Verdict("by-design", "accepts-invalid", ACCEPTS_INVALID)
    if authority[1].fits(claim):
        return _disagreement(*authority) if evidence.cpu.reply is Reply.REJECTED else Verdict("pass")
    for name, answer in evidence.witnesses.items():
        if answer.fits(claim):
            return _disagreement(name, answer)
    if authority[0] == "meta" and _narrowed(evidence).fits(claim):
        return _disagreement("the CPU's rule for wider dtypes", claim)
    return Verdict("mismatch", "dtype", WRONG_DTYPE)


def _narrowed(evidence: Evidence) -> Answer:
    """What the CPU would return if it treated the call's dtypes as it does the wider ones."""
    narrow = {WIDER[kind]: kind for kind in reversed(evidence.call.types) if kind in WIDER}
    widened = evidence.widened or evidence.cpu
    return widened._replace(dtypes=tuple(dtype and narrow.get(dtype, dtype) for dtype in widened.dtypes))


def _disagreement(name: str, answer: Answer) -> Verdict:
    return Verdict("inconclusive", symptom=DISAGREEMENT, message=f"the function agrees with {name}: {answer}")
