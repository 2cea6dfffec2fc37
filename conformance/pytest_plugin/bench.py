"""Running tests' cases on warm workers, in the process that runs the tests."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from rich.progress import Progress

from dtconform.conformance.catalogue import BackendLike, BackendRef
from dtconform.conformance.engine import refs_of, run_subjects, workers_for
from dtconform.conformance.expectations.document import Document
from dtconform.conformance.pytest_plugin import outcomes
from dtconform.conformance.pytest_plugin.parts import ATTRIBUTE, Part, empty_part, split
from dtconform.conformance.selection import cases_in, cases_of, no_cases
from dtconform.conformance.settings import Settings
from dtconform.conformance.subjects import CaseSubject, FunctionSubject, Subject
from dtconform.conformance.workers import Workers
from dtconform.opdb.case import Case
from dtconform.opdb.entry import Op
from dtconform.reference.errors import UsageError

_CASES_AHEAD = 1500
"""For each job. A test also runs the cases of the next ones, so that packs are full and workers busy."""
_CASES_AHEAD_TO_STOP_EARLY = 200
_PARTS = pytest.StashKey[list[Part]]()
"""What a test has run."""


class Bench:
    def __init__(self, settings: Settings, refs: list[BackendRef], expectations: Document | None, folder: Path) -> None:
        self.settings, self.refs, self.folder, self._expectations = settings, refs, folder, expectations
        self._workers: dict[BackendRef, Workers] = {}
        self._ahead: dict[tuple[BackendRef, Op], Part | UsageError] = {}
        self._shrink_budget = settings.shrink_budget

    def test_op(self, item: pytest.Item, ref: BackendRef, op: Op, upcoming: Sequence[Op], none_follow: bool) -> None:
        """This process will also test the `upcoming` ops. With `none_follow`, they are the back end's last."""
        if (ref, op) not in self._ahead:
            ops = [op, *(other for other in upcoming if (ref, other) not in self._ahead)]
            taken, cases = self._first(ops, _CASES_AHEAD_TO_STOP_EARLY if item.config.option.maxfail else _CASES_AHEAD)
            is_done = none_follow and len(taken) == len(ops)
            try:
                self._run_ahead(ref, taken, cases, is_last=is_done and ref == self.refs[-1])
            except UsageError as error:
                self._ahead |= {(ref, op): error for op in ops}
            if is_done:
                self._rest(ref)  # each worker holds half a gigabyte
        part = self._ahead.pop((ref, op))
        if isinstance(part, UsageError):
            pytest.fail(str(part), pytrace=False)
        item.stash[_PARTS].append(part)
        if not part["rows"]:
            pytest.skip(str(no_cases(self.settings)))
        if problem := outcomes.problem(part, self.settings, self.folder):
            pytest.fail(f"{problem}\n\n{outcomes.rerun_line(ref.name, op.name, self.settings)}", pytrace=False)

    def test_function(self, item: pytest.Item, ref: BackendRef, subject: Subject) -> None:
        __tracebackhide__ = True
        part = self._run(ref, [subject], is_last=False)[subject.op]
        item.stash.setdefault(_PARTS, []).append(part)
        if problem := outcomes.problem(part, self.settings, self.folder) or outcomes.never_ran(part, self.settings):
            raise AssertionError(problem)

    def _first(self, ops: Sequence[Op], cases_for_a_job: int) -> tuple[Sequence[Op], list[Case]]:
        """As many of the ops as fill the jobs, and their fixed cases."""
        cases: list[Case] = []
        for count, op in enumerate(ops, 1):
            cases += cases_in(op, self.settings.scope)
            if len(cases) + count * self.settings.examples >= cases_for_a_job * self.settings.jobs:
                return ops[:count], cases
        return ops, cases

    def _run_ahead(self, ref: BackendRef, ops: Sequence[Op], fixed: Sequence[Case], is_last: bool) -> None:
        # Drawing starts a process, so it is done for all these ops at once.
        subjects = list(map(CaseSubject, cases_of(ops, self.settings) if self.settings.examples else fixed))
        parts = self._run(ref, subjects, is_last) if subjects else {}
        self._ahead |= {(ref, op): parts.get(op.name, empty_part(ref.name)) for op in ops}

    def _run(self, ref: BackendRef, subjects: Sequence[Subject], is_last: bool) -> dict[str, Part]:
        if ref not in self._workers:
            self._workers[ref] = workers_for(ref, self.settings)
        # Half of what is left to shrink with is kept for later failures.
        settings = self.settings.model_copy(update={"shrink_budget": self._shrink_budget / (1 if is_last else 2)})
        try:
            results = run_subjects(
                subjects, [ref], settings, Progress(disable=True), self._workers[ref], self._expectations
            )
        except BaseException:
            self._rest(ref, kill=True)
            raise
        self._shrink_budget = max(self._shrink_budget - results.info["shrink_seconds"], 0)
        return split(results, ref.name)

    def _rest(self, ref: BackendRef, kill: bool = False) -> None:
        if workers := self._workers.pop(ref, None):
            workers.close(kill)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        item.stash.setdefault(_PARTS, [])  # a fixture may have made a check
        yield
        # Only now, so that a test goes on after a check that fails as expected.
        outcomes.qualify_pass(item.stash[_PARTS])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, pytest.TestReport]:
        report = yield
        if report.when == "call" and (parts := item.stash.get(_PARTS, None)):
            setattr(report, ATTRIBUTE, json.dumps(parts))
        elif report.when == "teardown":
            item.stash[_PARTS] = []
        return report

    def pytest_unconfigure(self) -> None:
        for ref in list(self._workers):
            self._rest(ref)


@dataclass
class Check:
    """The value of the `dtconform_check` fixture."""

    bench: Bench
    item: pytest.Item
    calls: int = 0

    def __call__(
        self, fn: Callable[..., Any], *inputs: Any, backend: BackendLike | Sequence[BackendLike] | None = None
    ) -> None:
        __tracebackhide__ = True
        refs = self.bench.refs if backend is None else refs_of(Settings.of(backends=backend))
        if not refs:
            pytest.skip("no back end: give --dtconform BACKEND, `backends` in [tool.dtconform], or backend=")
        self.calls += 1
        subject = FunctionSubject(fn, inputs)
        subject.op = self.item.nodeid + (f" #{self.calls}" if self.calls > 1 else "")
        for ref in refs:
            self.bench.test_function(self.item, ref, subject)
