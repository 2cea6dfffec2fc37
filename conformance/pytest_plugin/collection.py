"""One test for each back end and op. Their cases are listed only when they run."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.pytest_plugin.bench import Bench
from dtconform.opdb.entry import Op

NAME = "dtconform"


class OpTest(pytest.Item):
    def __init__(self, *, bench: Bench, ref: BackendRef, op: Op, **node: Any) -> None:
        super().__init__(**node)
        self.bench, self.ref, self.op = bench, ref, op
        self.add_marker(NAME)

    def runtest(self) -> None:
        # A worker of xdist cannot know which other tests it will be given.
        items = [self] if hasattr(self.config, "workerinput") else self.session.items
        later = items[items.index(self) + 1 :]
        upcoming = [item.op for item in later if isinstance(item, OpTest) and item.ref == self.ref]
        self.bench.test_op(self, self.ref, self.op, upcoming)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.op.name} on {self.ref.name}"


class BackendTests(pytest.Collector):
    def __init__(self, *, bench: Bench, ref: BackendRef, ops: Sequence[Op], **node: Any) -> None:
        super().__init__(**node)
        self._bench, self._ref, self._ops = bench, ref, ops

    def collect(self) -> Iterator[OpTest]:
        return (OpTest.from_parent(self, name=op.name, bench=self._bench, ref=self._ref, op=op) for op in self._ops)


def node_id(backend: str) -> str:
    return f"{NAME}::{backend}"


class OpTests:
    """Adds the tests beside whatever the session collects."""

    def __init__(self, bench: Bench, ops: Sequence[Op]) -> None:
        self._bench, self._ops = bench, ops

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            shared = {"path": collector.config.rootpath / NAME, "bench": self._bench, "ops": self._ops}
            report.result += [
                BackendTests.from_parent(collector, name=ref.name, nodeid=node_id(ref.name), ref=ref, **shared)
                for ref in self._bench.refs
            ]
        return report
