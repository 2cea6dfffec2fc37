"""One test for each back end and op. Their cases are listed only when they run."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.packing import split
from dtconform.conformance.pytest_plugin.bench import Bench
from dtconform.opdb.entry import Op

NAME = "dtconform"
DIST = "dtconform_dist"
"""How xdist's workers learn its `--dist` mode, which it resets in their own options."""
_OPS_IN_A_GROUP = 25


class OpTest(pytest.Item):
    def __init__(self, *, bench: Bench, ref: BackendRef, op: Op, group: int, **node: Any) -> None:
        super().__init__(**node)
        self.bench, self.ref, self.op, self.group = bench, ref, op, group
        self.add_marker(NAME)

    def runtest(self) -> None:
        items = self.session.items
        later = [item for item in items[items.index(self) + 1 :] if isinstance(item, OpTest) and item.ref == self.ref]
        upcoming = [item.op for item in later if item.group == self.group]
        self.bench.test_op(self, self.ref, self.op, upcoming, none_follow=len(upcoming) == len(later))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path / NAME, 0, f"{self.op.name} on {self.ref.name}"


class BackendTests(pytest.Collector):
    def __init__(self, *, bench: Bench, ref: BackendRef, ops: Sequence[Op], **node: Any) -> None:
        super().__init__(**node)
        self._bench, self._ref, self._ops = bench, ref, ops

    def collect(self) -> Iterator[OpTest]:
        worker = getattr(self.config, "workerinput", {DIST: "no", "workercount": 1})
        for group, ops in enumerate(groups_of(self._ops, worker[DIST], worker["workercount"])):
            for op in ops:
                test = OpTest.from_parent(self, name=op.name, bench=self._bench, ref=self._ref, op=op, group=group)
                if worker[DIST] == "loadgroup":
                    test.add_marker(pytest.mark.xdist_group(f"{NAME}-{self._bench.refs.index(self._ref)}-{group}"))
                yield test


def groups_of(ops: Sequence[Op], dist: str, workers: int) -> list[Sequence[Op]]:
    """One back end's ops, in groups whose tests are sure to run in the same process, so that they can share packs."""
    if dist in ("no", "loadscope", "loadfile", "each"):
        return [ops]
    if dist == "loadgroup":
        return split(ops, workers * max(len(ops) // (workers * _OPS_IN_A_GROUP), 1))
    return split(ops, len(ops))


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
            # A path that exists: --nf reads its time, and it decides which conftest's hooks apply.
            shared = {"path": collector.config.rootpath, "bench": self._bench, "ops": self._ops}
            report.result += [
                BackendTests.from_parent(collector, name=ref.name, nodeid=node_id(ref.name), ref=ref, **shared)
                for ref in self._bench.refs
            ]
        return report
