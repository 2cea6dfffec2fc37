"""Before packing, inside a child process: which subjects need no compiling, and which belong together."""

from __future__ import annotations

from collections.abc import Sequence

from dtconform.conformance.backend import Backend
from dtconform.conformance.expected import Expected
from dtconform.conformance.isolation import enter_stage
from dtconform.conformance.judge import judge_error, unchecked_rejection
from dtconform.conformance.subjects import Subject
from dtconform.conformance.trial import REFERENCE_STAGE, program_of
from dtconform.conformance.verdict import Verdict, describe_error
from dtconform.opdb.source import AUTOCAST
from dtconform.opdb.tensors import default_dtype
from dtconform.reference.calls import BACKWARD, DYNAMIC


def triage(backend: Backend, subjects: Sequence[Subject]) -> list[Verdict | str]:
    """For each subject its verdict, if it has one without compiling; else the kind of pack it belongs in."""
    sorted_: list[Verdict | str] = []
    for subject in subjects:
        with default_dtype(subject.mode):
            sorted_.append(_sort(backend, subject))
    return sorted_


def _sort(backend: Backend, subject: Subject) -> Verdict | str:
    if reason := _beyond_reach(subject.mode, backend):
        return Verdict("unsupported", message=reason)
    enter_stage(REFERENCE_STAGE)
    expected = Expected.of(subject, next(subject.draws()), backend.promises.gradients)
    if subject.case is None and (problem := _unusable(expected)):
        return Verdict("not-run", message=problem, stage=REFERENCE_STAGE)
    if expected.error and (reason := unchecked_rejection(expected, backend)):
        return Verdict("not-run", expected=f"raises {describe_error(expected.error)}", message=reason)
    enter_stage("screen")
    stopped = backend.screen(program_of(subject, expected, backend))
    if stopped and (expected.error or stopped.taken):
        return judge_error(expected, stopped)
    # A valid call that the screen stops gets a real trial, since the screen only imitates one.
    return "alone" if stopped else "valid" if expected.from_eager and not expected.error else "risky"


def _beyond_reach(mode: str, backend: Backend) -> str | None:
    """Why the back end cannot take a mode. Running the call without it would be a pass for what never ran."""
    if mode == BACKWARD and not backend.promises.gradients:
        return "the back end does not promise gradients"
    if mode == DYNAMIC and not backend.dynamic_shapes:
        return "the back end does not take dynamic shapes"
    if mode in AUTOCAST and backend.device != "cpu":
        return "autocast differs between devices, and the reference is the CPU's"
    return None


def _unusable(expected: Expected) -> str | None:
    """Why a user's function cannot be judged. Only torch's own kinds of error make a call invalid."""
    if expected.error is None:
        return None if expected.results else "the function returns nothing and changes no input"
    if isinstance(expected.error, RuntimeError | IndexError | ValueError):
        return None
    return f"the function itself fails: {describe_error(expected.error)}"
