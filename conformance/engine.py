"""The run itself: sweep each back end, hold the verdicts against the expectations, and look into the findings."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from rich.progress import Progress

from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.expectations.document import Document
from dtconform.conformance.expectations.gate import Gate
from dtconform.conformance.expectations.update import ONLY_WHOLE_RUNS, update_expectations
from dtconform.conformance.investigation import Investigation
from dtconform.conformance.kept_workers import started_ahead
from dtconform.conformance.record import Record
from dtconform.conformance.rows import describe_subject, describe_verdict
from dtconform.conformance.run_info import describe_run
from dtconform.conformance.settings import Settings, Supported
from dtconform.conformance.subjects import Subject
from dtconform.conformance.support import Support
from dtconform.conformance.sweep import sweep
from dtconform.conformance.toml_input import located
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import BackendInfo, Workers, describe
from dtconform.reference.errors import UsageError
from dtconform.reports import schema, store
from dtconform.reports.results import Results, grouped, with_remarks


def refs_of(settings: Settings) -> list[BackendRef]:
    refs: dict[str, BackendRef] = {}
    for ref in map(BackendRef.of, settings.backends):
        if refs.setdefault(ref.name, ref) != ref:
            raise UsageError(f"two back ends are named {ref.name}; give each a `name` attribute of its own")
    return list(refs.values())


def expectations_of(settings: Settings) -> Document | None:
    if settings.update_expectations and settings.shard:
        raise UsageError(ONLY_WHOLE_RUNS)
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
    record: Record | None = None,
) -> Results:
    """`shared` workers serve every back end and stay open. What `record` already holds is not done again."""
    started, record, by_id = datetime.now(UTC), record or Record(), {subject.id: subject for subject in subjects}
    parts, findings = list[Results](), list[dict[str, Any]]()
    budget = settings.shrink_budget
    with ExitStack() as stack:
        teams = [shared or stack.enter_context(workers_for(ref, settings)) for ref in refs]
        loading = [workers.submit(describe, ref) for ref, workers in zip(refs, teams, strict=True)]
        columns = [describe_subject(subject) for subject in subjects]
        bar = progress.add_task("starting", total=len(refs))
        infos = _available([future.result() for future in progress.track(loading, task_id=bar)])
        progress.remove_task(bar)
        run_info = describe_run(settings, infos, started)
        gate = expectations and Gate(expectations, run_info, settings.usual)
        supports = [_support(info, settings) for info in infos]
        record.open(run_info, columns)
        for done, (ref, info, workers, support) in enumerate(zip(refs, infos, teams, supports, strict=True)):
            left_out = (gate.skipped(ref.name, columns) if gate else {}) | support.refusals(subjects)
            known = record.verdicts[ref.name]
            wanted = [subject for subject in subjects if subject.id not in left_out and subject.id not in known]
            bar = progress.add_task(ref.name, total=len(subjects), completed=len(subjects) - len(wanted))

            def take(verdicts: dict[str, Verdict]) -> None:
                record.add_verdicts(ref.name, verdicts)  # noqa: B023
                progress.advance(bar, len(verdicts))  # noqa: B023

            sweep(ref, workers, wanted, max(info.pack_size, 1) if settings.pack else 1, settings.timeout, take)
            verdicts = record.verdicts.pop(ref.name) | left_out
            rows = ({**row, **describe_verdict(verdicts[row["case_id"]]), "backend": ref.name} for row in columns)
            table = schema.results_frame(rows)
            parts.append(gate.judge(table) if gate else grouped(table, run_info))
            found = schema.records(parts[-1].findings)
            # An update is about to make every finding an expected one.
            if found and not settings.update_expectations:
                investigation = Investigation(ref, workers, by_id, verdicts, settings.timeout, record)
                if settings.shrink:
                    begun = time.monotonic()
                    investigation.run(found, begun + budget / (len(refs) - done), progress)
                    budget -= time.monotonic() - begun
                if settings.out:
                    investigation.write_scripts(found, run_info)
            findings += found
            if not shared:
                workers.close()
    run_info = with_remarks(parts[-1].info, (remark for part in parts for remark in part.remarks))
    run_info["seconds"] = round((datetime.now(UTC) - started).total_seconds(), 1)
    run_info["shrink_seconds"] = round(settings.shrink_budget - budget, 1)
    table = pd.concat([part.table for part in parts], ignore_index=True)
    return Results(table, schema.findings_frame(findings), run_info)


def workers_for(ref: BackendRef, settings: Settings) -> Workers:
    if workers := started_ahead(ref):
        # The user's modules come before the back end, which they may configure.
        if not settings.imports:
            workers.jobs = settings.jobs
            return workers
        workers.close(kill=True)
    if not settings.scheduler:
        return Workers(settings.jobs, settings.imports)
    try:
        from dtconform.conformance.cluster import ClusterWorkers
    except ModuleNotFoundError as error:
        raise UsageError(f"a scheduler needs the package {error.name}: install the `dask` extra") from None
    return ClusterWorkers(settings.scheduler, settings.imports)


def _support(info: BackendInfo, settings: Settings) -> Support:
    """The settings' lists take the place of the back end's own."""
    listed = next((v for name, v in settings.supports.items() if name.casefold() == info.name.casefold()), Supported())
    with located(f"what {info.name} supports"):
        return Support.of(
            info.supported_ops if listed.ops is None else listed.ops,
            info.supported_dtypes if listed.dtypes is None else listed.dtypes,
        )


def _available(infos: list[BackendInfo]) -> list[BackendInfo]:
    if problems := [f"the back end {info.name} cannot run: {info.unavailable}" for info in infos if info.unavailable]:
        raise UsageError("\n".join(problems))
    return infos
