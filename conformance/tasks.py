"""What the engine asks of a worker. Arguments and results cross between processes."""

from collections.abc import Mapping, Sequence
from typing import Any

from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.isolation import Death, in_child
from dtconform.conformance.packing import Packer
from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import warm
from dtconform.opdb.case import Case


def triage_batch(ref: BackendRef, subjects: Sequence[Subject], timeout: float) -> list[Verdict | str]:
    return Packer(warm(ref)[1], len(subjects), timeout).triage(subjects)


def judge_pack(ref: BackendRef, pack: Sequence[Subject], valid: bool, timeout: float) -> dict[str, Verdict]:
    return Packer(warm(ref)[1], len(pack), timeout).judge_pack(pack, valid)


def judge_batch(ref: BackendRef, subjects: Sequence[Subject], pack_size: int, timeout: float) -> list[Verdict]:
    return Packer(warm(ref)[1], pack_size, timeout).judge(subjects)


def scripts_of(
    ref: BackendRef, faults: Sequence[tuple[Case, Mapping[str, Any]]], info: Mapping[str, Any], timeout: float
) -> list[str]:
    """Empty ones if the back end fails to give its part."""
    from dtconform.conformance.repro import script_for

    def write() -> list[str]:
        backend = load()
        return [script_for(case, row, backend, info) for case, row in faults]

    load = warm(ref)[1]
    scripts = in_child(write, timeout)
    return [""] * len(faults) if isinstance(scripts, Death) else scripts
