"""The run itself: schedule batches of subjects on each back end's workers, and gather the table."""

from __future__ import annotations

import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pandas as pd
import torch
from rich.progress import Progress

from dtconform.conformance import tasks
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.packing import kinship, split
from dtconform.conformance.rows import describe_subject, describe_verdict
from dtconform.conformance.settings import Settings
from dtconform.conformance.subjects import Subject
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import BackendInfo, Workers, describe
from dtconform.reference.errors import UsageError
from dtconform.reports import schema
from dtconform.reports.findings import group_findings
from dtconform.reports.results import Results

_PACKS_IN_A_BATCH = 4
"""Cases that eager rejects are packed apart, and a larger batch fills those packs better."""


def refs_of(settings: Settings) -> list[BackendRef]:
    refs: dict[str, BackendRef] = {}
    for ref in map(BackendRef.of, settings.backends):
        if refs.setdefault(ref.name, ref) != ref:
            raise UsageError(f"two back ends are named {ref.name}; give each a `name` attribute of its own")
    return list(refs.values())


def run_subjects(
    subjects: Sequence[Subject],
    refs: Sequence[BackendRef],
    settings: Settings,
    progress: Progress,
    shared: Workers | None = None,
) -> Results:
    """`shared` workers serve every back end and stay open."""
    started = datetime.now(UTC)
    columns = [describe_subject(subject) for subject in subjects]
    tables, findings = [], list[dict[str, Any]]()
    budget = settings.shrink_budget
    with ExitStack() as stack:
        teams = [shared or stack.enter_context(Workers(settings.jobs)) for _ in refs]
        infos = _check_available(refs, teams, progress)
        for done, (ref, info, workers) in enumerate(zip(refs, infos, teams, strict=True)):
            bar = progress.add_task(ref.name, total=len(subjects))
            verdicts = _sweep(ref, info, workers, subjects, settings, lambda n: progress.advance(bar, n))  # noqa: B023
            rows = [{**row, **describe_verdict(verdicts[row["case_id"]]), "backend": ref.name} for row in columns]
            table, found = group_findings(schema.results_frame(rows))
            if settings.shrink and found:
                begun = time.monotonic()
                _investigate(
                    found, ref, workers, subjects, verdicts, settings, begun + budget / (len(refs) - done), progress
                )
                budget -= time.monotonic() - begun
            tables.append(table)
            findings += found
            if not shared:
                workers.close()
    info_of_run = _run_info(settings, infos, started)
    return Results(pd.concat(tables, ignore_index=True), schema.findings_frame(findings), info_of_run)


def _check_available(refs: Sequence[BackendRef], teams: Sequence[Workers], progress: Progress) -> list[BackendInfo]:
    bar = progress.add_task("starting", total=len(refs))
    futures = [workers.submit(describe, ref) for ref, workers in zip(refs, teams, strict=True)]
    infos = [future.result() for future in progress.track(futures, task_id=bar)]
    progress.remove_task(bar)
    if problems := [f"the back end {info.name} cannot run: {info.unavailable}" for info in infos if info.unavailable]:
        raise UsageError("\n".join(problems))
    return infos


def _sweep(
    ref: BackendRef,
    info: BackendInfo,
    workers: Workers,
    subjects: Sequence[Subject],
    settings: Settings,
    advance: Callable[[int], None],
) -> dict[str, Verdict]:
    pack_size = max(info.pack_size, 1) if settings.pack else 1
    packs = -(-len(subjects) // pack_size)
    # Several batches for each worker even out their loads.
    batches = max(-(-packs // _PACKS_IN_A_BATCH), min(packs, 3 * workers.jobs if workers.jobs > 1 else 1))

    def judge(batch: Sequence[Subject]) -> dict[str, Verdict]:
        verdicts = workers.call(tasks.judge_batch, ref, batch, pack_size, settings.timeout)
        return {subject.id: verdict for subject, verdict in zip(batch, verdicts, strict=True)}

    verdicts: dict[str, Verdict] = {}
    for judged in workers.each(judge, split(sorted(subjects, key=kinship), batches)):
        verdicts |= judged
        advance(len(judged))
    return verdicts


def _investigate(
    findings: list[dict[str, Any]],
    ref: BackendRef,
    workers: Workers,
    subjects: Sequence[Subject],
    verdicts: dict[str, Verdict],
    settings: Settings,
    deadline: float,
    progress: Progress,
) -> None:
    from dtconform.conformance.investigation import Investigation  # loads hypothesis

    bar = progress.add_task(f"{ref.name}: shrinking", total=2 * len(findings))
    by_id = {subject.id: subject for subject in subjects}
    Investigation(ref, workers, by_id, verdicts, settings.timeout, deadline).run(
        findings, lambda: progress.advance(bar)
    )
    progress.remove_task(bar)


def _run_info(settings: Settings, infos: Sequence[BackendInfo], started: datetime) -> dict[str, Any]:
    on_gpu = any(info.device.startswith("cuda") for info in infos)
    return {
        "format_version": schema.FORMAT_VERSION,
        "started": started.isoformat(timespec="seconds"),
        "seconds": round((datetime.now(UTC) - started).total_seconds(), 1),
        "selection": {
            "backends": [info.name for info in infos],
            "dtypes": [str(dtype) for dtype in settings.dtypes],
            **settings.model_dump(include={"ops", "profile", "examples", "pack", "shrink", "timeout"}),
        },
        "seed": settings.seed,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in ("dtconform", "torch", "numpy")},
        "backends": {
            info.name: {
                "version": info.version,
                "device": info.device,
                "promises": info.promises and asdict(info.promises),
            }
            for info in infos
        },
        "cpu": {"machine": platform.machine(), "instruction_set": torch.backends.cpu.get_cpu_capability()},
        "gpu": torch.cuda.get_device_name() if on_gpu else None,
    }
