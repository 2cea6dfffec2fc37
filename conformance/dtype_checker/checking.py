"""From dtype functions to their results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dtconform.conformance.dtype_checker import findings
from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES, type_name
from dtconform.conformance.dtype_checker.device_records import DeviceRecord
from dtconform.conformance.dtype_checker.functions import DtypeFunction, Refusals
from dtconform.conformance.dtype_checker.sweep import Sweep, sweep
from dtconform.conformance.dtype_checker.verdicts import judge
from dtconform.conformance.rows import describe_verdict
from dtconform.conformance.verdict import Verdict
from dtconform.reference.errors import UsageError
from dtconform.reports import schema
from dtconform.reports.checker_results import ONE_CASE, FunctionResults, checker_info, digest

DEFAULT_TIMEOUT = 10.0
Row = dict[str, Any]


def check_functions(
    functions: Sequence[DtypeFunction],
    target: str,
    *,
    refusals: Refusals,
    strict: bool,
    scalars: Sequence[type],
    answers: Sequence[str | Path],
    timeout: float,
) -> FunctionResults:
    if not (isinstance(timeout, int | float) and 0 < timeout <= 10**6):
        raise UsageError(f"the timeout must be a positive number of seconds, not {timeout!r}")
    if not (isinstance(scalars, list | tuple) and scalars and all(kind in SCALAR_DTYPES for kind in scalars)):
        raise UsageError(f"scalars must list some of the types bool, int, float and complex, not {scalars!r}")
    started = datetime.now(UTC)
    records = [DeviceRecord.load(Path(path)) for path in answers]
    functions = [replace(function, refusals=function.refusals | refusals) for function in functions]
    sweeps = sweep(functions, list(dict.fromkeys(scalars)), records, timeout)
    used = Counter(device for each in sweeps for evidence in each.evidence for device in evidence.devices)
    for path, record in zip(answers, records, strict=True):
        if not used[record.device] and any(each.evidence for each in sweeps):
            raise UsageError(f"{path} has no answer for any of these calls; record these ops too")

    rows, found = list[Row](), list[Row]()
    repeated = Counter(function.op for function in functions)
    for each in sweeps:
        backend = target if repeated[each.function.op] == 1 else f"{target}:{each.function.name}"
        own, finding = _judge_function(each, backend, strict)
        rows += own
        found += [finding] if finding else []
    selection = {
        "target": target,
        "strict": strict,
        "scalars": [kind.__name__ for kind in scalars],
        "refused_inputs": sorted(map(type_name, refusals.inputs)),
        "refused_results": sorted(map(type_name, refusals.results)),
    }
    recorded = {record.device: {"torch": record.torch_version, "calls": used[record.device]} for record in records}
    info = checker_info(started, selection) | {"recorded_answers": recorded}
    return FunctionResults(schema.results_frame(rows), schema.findings_frame(found), info)


def _judge_function(each: Sweep, backend: str, strict: bool) -> tuple[list[Row], Row | None]:
    op = each.function.op
    finding = digest(f"{backend}|{op}")[:8]

    def row(call: str, verdict: Verdict, operands: Sequence[str] = (), elements: int = 0) -> Row:
        return {
            **describe_verdict(verdict),
            "case_id": digest(call),
            "op": op,
            "backend": backend,
            "call": call,
            "finding": finding if verdict.status == "mismatch" else "",
            "operands": schema.LIST_SEPARATOR.join(operands),
            "elements": elements,
        }

    if each.obstacle:
        only = row(op, each.obstacle)
        return [only], {**only, **ONE_CASE} if only["finding"] else None
    judged = [(evidence, judge(evidence, each.function.refusals, strict)) for evidence in each.evidence]
    rows = [row(str(e.call), v, findings.operand_words(e.call), e.call.form.elements) for e, v in judged]
    if not any(verdict.status == "mismatch" for _, verdict in judged):
        return rows, None
    shown = findings.smallest(judged)
    return rows, {**row(str(shown[0].call), shown[1]), **ONE_CASE, **findings.describe(judged, shown)}
