"""From dtype functions to their results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dtconform.conformance.dtype_checker import findings
from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES, type_name
from dtconform.conformance.dtype_checker.device_records import DeviceRecord
from dtconform.conformance.dtype_checker.functions import DtypeFunction, Refusals
from dtconform.conformance.dtype_checker.rows import Row, finding_row, result_row
from dtconform.conformance.dtype_checker.sweep import Sweep, sweep
from dtconform.conformance.dtype_checker.verdicts import judge
from dtconform.reference.errors import UsageError
from dtconform.reports import schema
from dtconform.reports.checker_results import FunctionResults, checker_info

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Options:
    refusals: Refusals
    strict: bool
    scalars: Sequence[type]
    answers: Sequence[str | Path]
    timeout: float

    def __post_init__(self) -> None:
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout <= 10**6):
            raise UsageError(f"the timeout must be a positive number of seconds, not {self.timeout!r}")
        if not (isinstance(self.scalars, list | tuple) and self.scalars and set(self.scalars) <= set(SCALAR_DTYPES)):
            raise UsageError(f"scalars must list some of the types bool, int, float and complex, not {self.scalars!r}")

    @cached_property
    def records(self) -> list[DeviceRecord]:
        return [DeviceRecord.load(Path(path)) for path in self.answers]


class Part(NamedTuple):
    table: pd.DataFrame
    findings: list[Row]
    recorded: Counter[str]
    """How many calls each record answered."""


def check_function(function: DtypeFunction, options: Options) -> FunctionResults:
    return gather(function.name, options, lambda: [check_part(options, [(function.name, function)])])


def check_part(options: Options, named: Sequence[tuple[str, DtypeFunction]]) -> Part:
    functions = [replace(function, refusals=function.refusals | options.refusals) for _, function in named]
    sweeps = sweep(functions, list(dict.fromkeys(options.scalars)), options.records, options.timeout)
    judged = [_judge_function(each, backend, options.strict) for each, (backend, _) in zip(sweeps, named, strict=True)]
    return Part(
        schema.results_frame(row for rows, _ in judged for row in rows),
        [finding for _, finding in judged if finding],
        Counter(device for each in sweeps for evidence in each.evidence for device in evidence.devices),
    )


def gather(target: str, options: Options, work: Callable[[], Sequence[Part]]) -> FunctionResults:
    started, records = datetime.now(UTC), options.records  # a bad record is refused before any work
    parts = work()
    used = sum((part.recorded for part in parts), Counter[str]())
    selection = {
        "target": target,
        "strict": options.strict,
        "scalars": [kind.__name__ for kind in options.scalars],
        "refused_inputs": sorted(map(type_name, options.refusals.inputs)),
        "refused_results": sorted(map(type_name, options.refusals.results)),
    }
    recorded = {record.device: {"torch": record.torch_version, "calls": used[record.device]} for record in records}
    return FunctionResults(
        pd.concat([part.table for part in parts], ignore_index=True),
        schema.findings_frame(finding for part in parts for finding in part.findings),
        checker_info(started, selection) | {"recorded_answers": recorded},
    )


def _judge_function(each: Sweep, backend: str, strict: bool) -> tuple[list[Row], Row | None]:
    op = each.function.op
    if each.obstacle:
        row = result_row(backend, op, op, each.obstacle)
        return [row], finding_row(row) if row["finding"] else None
    judged = [(evidence, judge(evidence, each.function.refusals, strict)) for evidence in each.evidence]
    rows = [
        result_row(backend, op, str(evidence.call), verdict)
        | {"operands": schema.LIST_SEPARATOR.join(findings.operand_words(evidence.call))}
        | {"elements": evidence.call.form.elements}
        for evidence, verdict in judged
    ]
    if not any(row["finding"] for row in rows):
        return rows, None
    shown = findings.smallest(judged)
    return rows, finding_row(rows[shown]) | findings.describe(judged, judged[shown])
