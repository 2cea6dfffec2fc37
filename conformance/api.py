"""The Python front door."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from dtconform.conformance.catalogue import BackendLike
from dtconform.conformance.engine import conclude, expectations_of, refs_of, run_subjects
from dtconform.conformance.expectations.document import Document
from dtconform.conformance.expectations.gate import Gate
from dtconform.conformance.kept_workers import kept_for
from dtconform.conformance.record import AlreadyWhole, Record
from dtconform.conformance.selection import import_modules, select_cases
from dtconform.conformance.settings import Settings
from dtconform.conformance.subjects import CaseSubject, FunctionSubject
from dtconform.opdb.case import Case
from dtconform.reference.errors import UsageError
from dtconform.reports import store
from dtconform.reports.journal import Journal
from dtconform.reports.results import Results


def _progress(shown: bool) -> Progress:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not (shown and console.is_terminal))


def run(
    backends: BackendLike | Sequence[BackendLike] | None = None,
    ops: str | Sequence[str] | None = None,
    *,
    dtypes: object = None,
    profile: str = "ci",
    examples: int = 0,
    seed: int = 0,
    jobs: int | None = None,
    timeout: float | None = None,
    pack: bool = True,
    shrink: bool = True,
    shrink_budget: float | None = None,
    out: str | Path | None = None,
    imports: str | Sequence[str] | None = None,
    expectations: str | Path | None = None,
    update_expectations: bool = False,
    resume: bool = False,
    shard: str | tuple[int, int] | None = None,
    scheduler: str | None = None,
    replay: str | Path | Sequence[str | Path] | None = None,
    progress: bool = True,
) -> Results:
    """Run the database's cases on some back ends, as `dtconform run` does. Nothing is stored without `out`."""
    settings = Settings.of(**{name: value for name, value in locals().items() if name != "progress"})
    import_modules(settings.imports)
    return run_with(settings, progress)


def run_with(settings: Settings, progress: bool = True) -> Results:
    if settings.resume and not settings.out:
        raise UsageError("name the folder of the run to resume, with --out")
    refs, expectations = refs_of(settings), expectations_of(settings)
    subjects = [CaseSubject(case) for case in select_cases(settings)]
    with store.reserved(settings.out, settings.resume), _progress(progress) as bars:
        record = Record(settings.out)
        try:
            results = run_subjects(subjects, refs, settings, bars, expectations=expectations, record=record)
        except AlreadyWhole as whole:
            results = whole.results
            if not settings.update_expectations:
                return results
        except KeyboardInterrupt:
            if settings.out and record.is_open:
                store.save(_so_far(settings.out, settings, expectations), settings.out)
            raise
        return conclude(results, settings)


def _so_far(folder: Path, settings: Settings, expectations: Document | None) -> Results:
    if not expectations:
        return Journal(folder).results()
    return Journal(folder).results(lambda table, info: Gate(expectations, info, settings.usual).judge(table))


def check(
    fn: Callable[..., Any],
    *inputs: Any,
    backend: BackendLike | Sequence[BackendLike] = "inductor",
    timeout: float | None = None,
) -> Results:
    """Judge a torch function on these inputs, with the gradients of those that require them.

    `fn` may also be a case from `dtconform.cases`, without inputs; it then runs on all its draws.
    """
    settings = Settings.of(backends=backend, timeout=timeout, jobs=1)
    refs = refs_of(settings)
    subject = CaseSubject(fn) if isinstance(fn, Case) and not inputs else FunctionSubject(fn, inputs)
    with kept_for(refs[0]) if len(refs) == 1 else nullcontext() as workers:
        return run_subjects([subject], refs, settings, _progress(False), workers)


def assert_conforms(
    fn: Callable[..., Any],
    *inputs: Any,
    backend: BackendLike | Sequence[BackendLike] = "inductor",
    timeout: float | None = None,
) -> None:
    """Raise AssertionError if `check` finds a mismatch, or could not judge the call."""
    __tracebackhide__ = True
    results = check(fn, *inputs, backend=backend, timeout=timeout)
    if not results.ok:
        raise AssertionError(results.explain())
