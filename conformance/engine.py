"""The run itself: schedule batches of subjects on each back end's workers, and gather the table."""

from __future__ import annotations

import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Any

import pandas as pd
import torch
from rich.progress import Progress

from dtconform.conformance import tasks
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.expectations.document import Document
from dtconform.conformance.expectations.gate import Gate
from dtconform.conformance.expectations.update import update_expectations
from dtconform.conformance.packing import kinship, split
from dtconform.conformance.rows import describe_subject, describe_verdict
from dtconform.conformance.settings import Settings, Supported, names_of
from dtconform.conformance.subjects import Subject
from dtconform.conformance.support import Support
from dtconform.conformance.toml_input import located
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import BackendInfo, Workers, describe
from dtconform.reference.errors import UsageError
from dtconform.reports import schema, store
from dtconform.reports.findings import group_findings
from dtconform.reports.results import Remark, Results

_PACKS_IN_A_BATCH = 4
"""Cases that eager rejects are packed apart, and a larger batch fills those packs better."""


def refs_of(settings: Settings) -> list[BackendRef]:
    refs: dict[str, BackendRef] = {}
    for ref in map(BackendRef.of, settings.backends):
        if refs.setdefault(ref.name, ref) != ref:
            raise UsageError(f"two back ends are named {ref.name}; give each a `name` attribute of its own")
    return list(refs.values())


def expectations_of(settings: Settings) -> Document | None:
    if settings.expectations:
        return Document.read(settings.expectations, missing_ok=settings.update_expectations)
    if settings.update_expectations:
        raise UsageError("an update needs an expectations file to write to")
    return None


def conclude(results: Results, settings: Settings) -> Results:
    """Update the expectations and store the run, as far as the settings ask. A failed update loses no results."""
    try:
        if settings.update_expectations and settings.expectations:
            results = update_expectations(results, settings.expectations, settings.usual)
    finally:
        if settings.out:
            results = store.save(results, settings.out)
    return results


def run_subjects(
    subjects: Sequence[Subject],
    refs: Sequence[BackendRef],
    settings: Settings,
    progress: Progress,
    shared: Workers | None = None,
    expectations: Document | None = None,
) -> Results:
    """`shared` workers serve every back end and stay open."""
    started = datetime.now(UTC)
    columns = [describe_subject(subject) for subject in subjects]
    tables, findings, remarks = [], list[dict[str, Any]](), list[Remark]()
    budget = settings.shrink_budget
    with ExitStack() as stack:
        teams = [shared or stack.enter_context(Workers(settings.jobs, settings.imports)) for _ in refs]
        infos = _check_available(refs, teams, progress)
        run_info = _run_info(settings, infos, started)
        gate = expectations and Gate(expectations, run_info, settings.usual)
        supports = [_support(info, settings) for info in infos]
        for done, (ref, info, workers, support) in enumerate(zip(refs, infos, teams, supports, strict=True)):
            verdicts = (gate.skipped(ref.name, columns) if gate else {}) | support.refusals(subjects)
            wanted = [subject for subject in subjects if subject.id not in verdicts]
            bar = progress.add_task(ref.name, total=len(wanted))
            verdicts |= _sweep(ref, info, workers, wanted, settings, partial(progress.advance, bar))
            rows = [{**row, **describe_verdict(verdicts[row["case_id"]]), "backend": ref.name} for row in columns]
            table = schema.results_frame(rows)
            if gate:
                table, said = gate.apply(table)
                remarks += said
            table, found = group_findings(table)
            # An update is about to make every finding an expected one.
            if settings.shrink and found and not settings.update_expectations:
                begun = time.monotonic()
                _investigate(
                    found, ref, workers, subjects, verdicts, settings, begun + budget / (len(refs) - done), progress
                )
                budget -= time.monotonic() - begun
            tables.append(table)
            findings += found
            if not shared:
                workers.close()
    run_info["seconds"] = round((datetime.now(UTC) - started).total_seconds(), 1)
    run_info["shrink_seconds"] = round(settings.shrink_budget - budget, 1)
    if expectations:
        run_info["expectations"] = {"file": str(expectations.path), "remarks": remarks}
    return Results(pd.concat(tables, ignore_index=True), schema.findings_frame(findings), run_info)


def _support(info: BackendInfo, settings: Settings) -> Support:
    """The settings' lists take the place of the back end's own."""
    listed = next((v for name, v in settings.supports.items() if name.casefold() == info.name.casefold()), Supported())
    with located(f"what {info.name} supports"):
        return Support.of(
            info.supported_ops if listed.ops is None else listed.ops,
            info.supported_dtypes if listed.dtypes is None else listed.dtypes,
        )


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
        "selection": {
            "backends": [info.name for info in infos],
            "dtypes": names_of(settings.dtypes),
            **settings.model_dump(include={"ops", "profile", "examples", "pack", "shrink", "timeout", "imports"}),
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
