"""The testers whose detection power is measured. Each says what it reported for every plant."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import torch
from rich.progress import Progress

import dtconform
from dtconform.conformance.engine import refs_of, run_subjects
from dtconform.conformance.settings import Settings
from dtconform.conformance.subjects import CaseSubject
from dtconform.opdb.case import Case
from dtconform.opdb.registry import find_op
from planted.harness import BrokenPlant, Plant, PlantedBackend, on_separate_ops
from planted.observe import close, differences, observe

log = logging.getLogger(__name__)

_UNSEEN_BY_ASSERT_CLOSE = {"layout", "alias", "mutation"}


@dataclass
class Reported:
    """What one tester said of one plant."""

    kinds: dict[str, str] = field(default_factory=dict)
    """The first call that showed each kind of mismatch."""
    cases: int = 0
    """How many calls reached the plant's back end."""
    broken: str = ""
    """A call on which the plant itself failed by accident."""


Reports = dict[str, Reported]


def _flagged_without_plants(mismatches: pd.DataFrame, jobs: int) -> pd.Series:
    """The ids of these cases that also mismatch on a back end that changes nothing."""
    subjects = [CaseSubject(Case.from_json(text, find_op)) for text in mismatches["case"]]
    settings = Settings.of(backends=[PlantedBackend([])], shrink=False, jobs=jobs)
    table = run_subjects(subjects, refs_of(settings), settings, Progress(disable=True)).table
    return table.loc[table["status"] == "mismatch", "case_id"]


def run_dtconform(plants: Sequence[Plant], *, jobs: int, control: bool = False, **selection: Any) -> Reports:
    """With `control`, a mismatch counts only if it goes away without the plant."""
    reports: Reports = {}
    for group in on_separate_ops(plants):
        ops = [op for plant in group for op in plant.ops]
        table = dtconform.run([PlantedBackend(group)], ops, shrink=False, jobs=jobs, **selection).table
        mismatches = table[table["status"] == "mismatch"]
        if any(plant.kinds for plant in group):  # a chain may fail by the fault of another of its ops
            mismatches = mismatches[mismatches["chain"] == ""]
        if control and len(mismatches):
            mismatches = mismatches[~mismatches["case_id"].isin(_flagged_without_plants(mismatches, jobs))]
        for plant in group:
            rows = table[table["op"].isin(plant.ops)]
            reported = reports[plant.name] = Reported(cases=int((rows["status"] != "not-run").sum()))
            for row in mismatches[mismatches["op"].isin(plant.ops)].itertuples():
                example = f"{row.call}: expected {row.expected}, got {row.actual}; {row.message}"
                if BrokenPlant.__name__ in example:
                    reported.broken = example
                else:
                    reported.kinds.setdefault(row.kind, example)
            log.info("dtconform on %s: %s", plant.name, ", ".join(reported.kinds) or "nothing")
    return reports


def _samples(info: Any) -> Iterator[tuple[Any, bool]]:
    """Each with whether it is one of the op's error inputs."""
    for dtype in sorted(info.supported_dtypes("cpu"), key=str):
        yield from ((sample, False) for sample in info.sample_inputs("cpu", dtype))
        if info.reference_inputs_func:
            yield from ((sample, False) for sample in info.reference_inputs("cpu", dtype))
    if info.error_inputs_func:
        yield from ((error.sample_input, True) for error in info.error_inputs("cpu"))


def _spell(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    def word(x: Any) -> str:
        if isinstance(x, list | tuple):
            return f"[{', '.join(map(word, x))}]"
        return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" if torch.is_tensor(x) else repr(x)

    return f"{name}({', '.join([*map(word, args), *(f'{key}={word(x)}' for key, x in kwargs.items())])})"


def run_opinfo(plants: Sequence[Plant]) -> tuple[Reports, Reports]:
    """With `assert_close` alone; and also with error inputs and checks of strides, aliases and inputs.

    The second tells what OpInfo's inputs miss from what `assert_close` cannot see.
    """
    from torch.testing._internal.common_methods_invocations import op_db  # slow, and needs expecttest

    plants_of = defaultdict(list)
    for plant in plants:
        for op in plant.ops:
            plants_of[op].append(plant)
    plain, strict = ({plant.name: Reported() for plant in plants} for _ in range(2))
    for info in op_db:
        name = info.name.removeprefix("nn.functional.")
        if name not in plants_of:
            continue
        log.info("OpInfo on %s", info.full_name)
        torch.manual_seed(0)
        for sample, is_error_input in _samples(info):
            args, kwargs = (sample.input, *sample.args), sample.kwargs
            eager = observe(info.op, args, kwargs)
            for plant in plants_of[name]:
                try:
                    kinds = differences(eager, observe(partial(plant, info.op), args, kwargs), close)
                except BrokenPlant as error:
                    kinds, strict[plant.name].broken = set(), f"{_spell(name, args, kwargs)}: {error}"
                views = [(strict[plant.name], kinds)]
                if not is_error_input:
                    views.append((plain[plant.name], kinds - _UNSEEN_BY_ASSERT_CLOSE))
                for reported, seen in views:
                    reported.cases += 1
                    for kind in seen - reported.kinds.keys():
                        reported.kinds[kind] = _spell(name, args, kwargs)
    return plain, strict
