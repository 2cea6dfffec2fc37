"""Confirming and shrinking a back end's findings, within a time budget."""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.progress import Progress

from dtconform.conformance import tasks
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.packing import split
from dtconform.conformance.record import Record
from dtconform.conformance.subjects import CaseSubject, Subject
from dtconform.conformance.verdict import Verdict
from dtconform.conformance.workers import Workers
from dtconform.opdb.case import Case
from dtconform.reports.schema import Confirmed

Finding = dict[str, Any]

_LEAST_SECONDS, _MOST_SECONDS = 1.5, 15.0
"""How long one finding is shrunk for, whatever its share of the budget."""
_MOST_VALUES_IN_A_SCRIPT = 5000
_SCRIPTS_IN_A_TASK = 200


def _never_failing(step: Callable[[Finding], None], finding: Finding) -> Finding:
    """The sweep's results are worth more than one finding's polish."""
    try:
        step(finding)
    except Exception as error:
        warnings.warn(f"could not look into {finding['call']}: {error!r}", RuntimeWarning, stacklevel=1)
    return finding


@dataclass
class Investigation:
    ref: BackendRef
    workers: Workers
    subjects: Mapping[str, Subject]
    verdicts: Mapping[str, Verdict]
    timeout: float
    record: Record

    def run(self, findings: list[Finding], deadline: float, progress: Progress) -> None:
        """Fill in what can be learnt of each finding. All are confirmed before any is shrunk."""
        for finding in findings:
            finding |= self.record.findings.get((finding["finding"], finding["case_id"]), {})
        findings = [finding for finding in findings if not finding["shrunk"]]
        self.deadline, self._waiting = deadline, len(findings)
        bar = progress.add_task(f"{self.ref.name}: shrinking", total=2 * len(findings))
        for step in (self._confirm, self._shrink):
            for finding in self.workers.each(partial(_never_failing, step), findings):
                progress.advance(bar)
                if finding["shrunk"]:
                    self.record.add_finding(finding)
        progress.remove_task(bar)

    def write_scripts(self, findings: list[Finding], info: Mapping[str, Any]) -> None:
        """Now, so that a report can show them where the back end is not installed."""

        def write(faults: Sequence[tuple[Case, Finding]]) -> None:
            scripts = self.workers.call(tasks.scripts_of, self.ref, faults, info, self.timeout)
            for (_, finding), script in zip(faults, scripts, strict=True):
                finding["script"] = script

        ops = {case.op.name: case.op for finding in findings if (case := self.subjects[finding["case_id"]].case)}
        faults = [
            (Case.from_json(finding["case"], ops.__getitem__), finding) for finding in findings if finding["case"]
        ]
        short = [fault for fault in faults if sum(spec.size for spec in fault[0].tensors) <= _MOST_VALUES_IN_A_SCRIPT]
        list(self.workers.each(write, split(short, -(-len(short) // _SCRIPTS_IN_A_TASK))))

    def _confirm(self, finding: Finding) -> None:
        subject, verdict = self.subjects[finding["case_id"]], self.verdicts[finding["case_id"]]
        if len(verdict.pack) == 1:
            finding["confirmed"] = Confirmed.ALONE
        elif time.monotonic() < self.deadline:
            (alone,) = self.workers.call(tasks.judge_batch, self.ref, [subject], 1, self.timeout)
            finding["confirmed"] = Confirmed.ALONE if alone.same_fault(verdict) else Confirmed.NOT_ALONE

    def _shrink(self, finding: Finding) -> None:
        subject, verdict = self.subjects[finding["case_id"]], self.verdicts[finding["case_id"]]
        left, self._waiting = self.deadline - time.monotonic(), self._waiting - 1
        # Each try at a hang costs a whole time-out.
        if left <= 0 or verdict.kind == "timeout":
            return
        from dtconform.conformance import shrinking  # loads hypothesis

        seconds = min(max(left * self.workers.jobs / (self._waiting + 1), _LEAST_SECONDS), _MOST_SECONDS)
        if finding["confirmed"] == Confirmed.NOT_ALONE:
            others = [self.subjects[member] for member in verdict.pack if member != subject.id]
            pack = self.workers.call(shrinking.smallest_pack, self.ref, subject, verdict, others, seconds, self.timeout)
            finding |= (
                {"confirmed": Confirmed.IN_PACK, "pack": "\n".join(pack)} if pack else {"confirmed": Confirmed.FLAKY}
            )
            return
        if subject.case:
            arguments = self.ref, subject.case, verdict, finding["cause"], seconds, self.timeout
            smallest = self.workers.call(shrinking.shrink, *arguments)
            subject, verdict = CaseSubject(smallest.case), smallest.verdict
            finding |= {"call": subject.call, "case": smallest.case.to_json(), "witness": json.dumps(verdict.witness)}
            finding |= {name: getattr(verdict, name) for name in ("expected", "actual", "message")}
            finding["shrunk"] = True
        stage = self.workers.call(shrinking.first_diverging_stage, self.ref, subject, verdict, self.timeout)
        finding["stage"] = stage or finding["stage"]
