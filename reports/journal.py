"""A run under way. Its verdicts are appended as they come, so that whatever stops it loses none."""

from __future__ import annotations

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dtconform.reference.errors import UsageError
from dtconform.reports import schema
from dtconform.reports.results import Results, grouped

Row = dict[str, Any]

_FOLDER = "dtconform-journal"
_INFO, _CASES, _LOG = "info.json", "cases.parquet", "log.jsonl"
_MISSING = {
    "status": "not-run",
    "stage": schema.UNFINISHED,
    "message": "the run stopped before this case",
    "ulps": float("nan"),
    "seconds": 0.0,
}


class Journal:
    """The run's description, its cases, and a log with one line for each pack and each investigated finding."""

    def __init__(self, run_folder: Path) -> None:
        self._run_folder, self._folder = run_folder, run_folder / _FOLDER
        self._whole_bytes = 0

    def exists(self) -> bool:
        return (self._folder / _INFO).is_file()

    def begin(self, info: Mapping[str, Any], cases: Sequence[Row]) -> None:
        with self._writing():
            self._folder.mkdir(exist_ok=True)
            pd.DataFrame(cases).to_parquet(self._folder / _CASES, index=False)
            (self._folder / _LOG).write_bytes(b"")
            (draft := self._folder / "draft").write_text(json.dumps(info), encoding="utf-8")
            draft.replace(self._folder / _INFO)

    def info(self) -> dict[str, Any]:
        return json.loads((self._folder / _INFO).read_bytes())

    def cases(self) -> list[Row]:
        return schema.records(pd.read_parquet(self._folder / _CASES))

    def read(self) -> tuple[dict[str, dict[str, Row]], dict[tuple[str, str], Row]]:
        """Verdicts by back end and case id, and investigated findings by their id and their case's."""
        verdicts, findings = defaultdict[str, dict[str, Row]](dict), {}
        self._whole_bytes = 0
        with (self._folder / _LOG).open("rb") as log:
            for line in log:
                if not line.endswith(b"\n"):  # the run died while it wrote this
                    break
                record = json.loads(line)
                self._whole_bytes += len(line)
                for case_id, row in record.get("verdicts", {}).items():
                    verdicts[record["backend"]][case_id] = {**row, "pack": record["packs"][row["pack"]]}
                if finding := record.get("finding"):
                    findings[finding["finding"], finding["case_id"]] = finding
        return verdicts, findings

    def add_verdicts(self, backend: str, rows: Mapping[str, Row]) -> None:
        """Each row has the ids of the cases that it was compiled with as `pack`."""
        packs = list(dict.fromkeys(row["pack"] for row in rows.values()))
        verdicts = {case_id: {**row, "pack": packs.index(row["pack"])} for case_id, row in rows.items()}
        self._append({"backend": backend, "packs": packs, "verdicts": verdicts})

    def add_finding(self, finding: Row) -> None:
        self._append({"finding": {name: finding.get(name, "") for name in schema.FINDING_COLUMNS}})

    def _append(self, record: Mapping[str, Any]) -> None:
        line = json.dumps(record).encode() + b"\n"
        with self._writing(), (self._folder / _LOG).open("ab") as log:
            log.truncate(self._whole_bytes)
            log.write(line)
            log.flush()
            os.fsync(log.fileno())
        self._whole_bytes += len(line)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kept = "; what was written is kept, and --resume goes on from there" * self.exists()
            raise UsageError(f"cannot write to {self._run_folder}: {error.strerror or error}{kept}") from None

    def results(self, judge: Callable[[pd.DataFrame, dict[str, Any]], Results] = grouped) -> Results:
        """The run so far, by default before any expectations. Cases that it has not reached are `not-run`."""
        info, cases, (verdicts, investigated) = self.info(), self.cases(), self.read()
        table = schema.results_frame(
            {**case, **verdicts[backend].get(case["case_id"], _MISSING), "backend": backend}
            for backend in info["backends"]
            for case in cases
        )
        info["unfinished"] = int((table["stage"] == schema.UNFINISHED).sum())
        so_far = judge(table, info)
        findings = (investigated.get((row["finding"], row["case_id"]), row) for row in schema.records(so_far.findings))
        return replace(so_far, findings=schema.findings_frame(findings), path=self._run_folder)

    def remove(self) -> None:
        if self.exists():
            (self._folder / _INFO).unlink()
            shutil.rmtree(self._folder)
