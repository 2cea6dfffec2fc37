"""What the engine asks of a worker. Arguments and results cross between processes."""

from collections.abc import Sequence

from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.packing import Packer
from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import warm
from dtconform.opdb.case import Case


def judge_batch(ref: BackendRef, subjects: Sequence[Subject], pack_size: int, timeout: float) -> list[Verdict]:
    return Packer(warm(ref)[1], pack_size, timeout).judge(subjects)


def script_of(ref: BackendRef, case: Case) -> str | None:
    return ref.make().script(case)
