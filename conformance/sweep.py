"""Scheduling one back end's subjects on its workers, pack by pack."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

from dtconform.conformance import tasks
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.packing import Pack, kinship, plan, split
from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import Workers

Done = tuple[dict[str, Verdict], list[Callable[[], "Done"]]]
"""A step's verdicts, and the steps that follow from it."""

_PACKS_IN_A_BATCH = 8
"""Cases that eager rejects are packed apart, and a larger batch fills those packs better."""
_MOST_IN_A_BATCH = 2048
_FEWEST_TO_SHARE = 48
"""Fewer cases are not worth starting another worker for."""


def sweep(
    ref: BackendRef,
    workers: Workers,
    subjects: Sequence[Subject],
    pack_size: int,
    timeout: float,
    record: Callable[[dict[str, Verdict]], None],
) -> None:
    """`record` gets verdicts as they come, in this thread."""
    batch_size = min(max(pack_size * _PACKS_IN_A_BATCH, 256), _MOST_IN_A_BATCH)
    shares = min(workers.jobs, len(subjects) // _FEWEST_TO_SHARE) if pack_size > 1 else workers.jobs
    batches = split(sorted(subjects, key=kinship), max(-(-len(subjects) // batch_size), shares, 1))

    def triage(batch: Pack) -> Done:
        verdicts, packs = plan(batch, workers.call(tasks.triage_batch, ref, batch, timeout), pack_size)
        # The largest first, so that no worker is left with one at the end.
        return verdicts, [partial(judge, *each) for each in sorted(packs, key=lambda each: -len(each[0]))]

    def judge(pack: Pack, valid: bool) -> Done:
        return workers.call(tasks.judge_pack, ref, pack, valid, timeout), []

    waiting: deque[Callable[[], Done]] = deque(partial(triage, batch) for batch in batches)
    running: set[Future[Done]] = set()
    while waiting or running:
        while waiting and len(running) < workers.jobs:
            running.add(workers.start(waiting.popleft()))
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        for verdicts, packs in (future.result() for future in finished):
            record(verdicts)
            waiting.extendleft(reversed(packs))
