"""Gathering the tests' results into one run. Only this writes files, and under xdist it lives in the controller."""

from __future__ import annotations

import json
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from dtconform.conformance.engine import conclude
from dtconform.conformance.pytest_plugin.collection import DIST, NAME, node_id
from dtconform.conformance.pytest_plugin.parts import ATTRIBUTE, Part, merged
from dtconform.conformance.selection import no_cases
from dtconform.conformance.settings import Settings
from dtconform.reference.errors import UsageError
from dtconform.reports import store, text
from dtconform.reports.results import Results
from dtconform.reports.terminal import make_console, print_totals

FOLDER = "dtconform_folder"
"""How xdist's workers learn where the run will be stored, for the commands that they print."""


@contextmanager
def as_wrong_use() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(f"dtconform: {error}") from None


class Ledger:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder, self._begun = settings, folder, time.monotonic()
        self._parts: dict[str, list[Part]] = {}
        self._started: set[str] = set()
        self._failed_op_tests: set[str] = set()
        self._results: Results | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput |= {FOLDER: str(self._folder), DIST: node.config.option.dist}

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._started.add(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and report.nodeid.startswith(node_id("")):
            self._failed_op_tests.add(report.nodeid)
        if hasattr(report, ATTRIBUTE):
            self._parts[report.nodeid] = json.loads(getattr(report, ATTRIBUTE))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        with as_wrong_use(), store.reserved(None if session.config.option.collectonly else self._settings.out):
            try:
                return (yield)
            except KeyboardInterrupt as stop:
                # -x stops xdist with a subclass. After Ctrl-C nothing is written.
                if type(stop) is KeyboardInterrupt:
                    self._parts.clear()
                raise
            finally:
                self._conclude(session)

    def _conclude(self, session: pytest.Session) -> None:
        # In one order, whichever of xdist's workers finished first.
        parts = [part for nodeid in sorted(self._parts) for part in self._parts[nodeid]]
        problems = {part["backend"]: str(no_cases(self._settings)) for part in parts}
        if ran := [part for part in parts if part["rows"]]:
            results = merged(ran)
            if gaps := list(self._gaps(session)):
                results.info["gaps"] = gaps
            self._results = results = self._stored(results)
            problems = {backend: why for backend, why in problems.items() if backend not in results.info["backends"]}
            problems |= {backend: text.nothing_judged(results.table, backend) for backend in results.unjudged}
        for backend, problem in problems.items():
            # No one test is at fault, so it is reported on the back end's collector.
            report = pytest.TestReport(node_id(backend), (NAME, None, backend), {}, "failed", problem, "call")
            session.config.hook.pytest_runtest_logreport(report=report)

    def _gaps(self, session: pytest.Session) -> Iterator[str]:
        """What keeps the stored run from being ok, though its rows cannot show it."""
        # Their back end could not run, or xdist's worker died.
        if lost := sorted(self._failed_op_tests - self._parts.keys()):
            yield f"{text.plural(len(lost), 'test')} failed without any result, such as {lost[0]}."
        if (unreached := session.testscollected - len(self._started)) > 0:
            yield f"pytest stopped with {text.plural(unreached, 'test')} not run."

    def _stored(self, results: Results) -> Results:
        # Each part knows only how long the cases that ran with it took.
        results.info["seconds"] = round(time.monotonic() - self._begun, 1)
        try:
            results = conclude(results, self._settings)
        finally:
            # The failures have printed commands that need the run.
            if len(results.findings) and not self._settings.out:
                with store.reserved(self._folder):
                    results = store.save(results, self._folder)
        return results

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._results is not None:
            console = make_console()
            with console.capture() as captured:
                print_totals(self._results, console)
            terminalreporter.section(NAME)
            terminalreporter.write(captured.get())
