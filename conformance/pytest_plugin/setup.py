"""From pytest's options and the project's settings to the parts of the plugin that a process needs."""

from __future__ import annotations

from pathlib import Path

import pytest

from dtconform.conformance.engine import expectations_of, refs_of
from dtconform.conformance.project import Project
from dtconform.conformance.pytest_plugin.bench import Bench
from dtconform.conformance.pytest_plugin.collection import NAME, OpTests
from dtconform.conformance.pytest_plugin.ledger import FOLDER, Ledger, as_wrong_use
from dtconform.conformance.selection import find_ops
from dtconform.reference.errors import UsageError
from dtconform.reports.store import default_folder

_BENCH = "dtconform-bench"


def add_gate(config: pytest.Config) -> None:
    with as_wrong_use():
        bench = bench_of(config)
        if not bench.refs:
            raise UsageError("name a back end, with --dtconform BACKEND or as `backends` in [tool.dtconform]")
        config.pluginmanager.register(OpTests(bench, find_ops(bench.settings.ops)))
    config.addinivalue_line("markers", f"{NAME}: an op's conformance on a back end")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Ledger(bench.settings, bench.folder))


def bench_of(config: pytest.Config) -> Bench:
    if not config.pluginmanager.has_plugin(_BENCH):
        config.pluginmanager.register(_new_bench(config), _BENCH)
    return config.pluginmanager.get_plugin(_BENCH)  # type: ignore[return-value]


def _new_bench(config: pytest.Config) -> Bench:
    option, here, worker = config.option, config.invocation_params.dir, getattr(config, "workerinput", None)
    start = config.rootpath if config.rootpath.is_relative_to(here) else here
    project = Project.open(start, option.dtconform_import or (), rootless=config.rootpath)
    settings = project.settings(
        backends=option.dtconform,
        ops=option.dtconform_op,
        dtypes=option.dtconform_dtype,
        profile=option.dtconform_profile,
        expectations=option.dtconform_expectations and here / option.dtconform_expectations,
        update_expectations=option.dtconform_update,
        out=option.dtconform_out and here / option.dtconform_out,
        jobs=1 if worker else None,
    )
    # The command line's default back ends test PyTorch, which no one asks of their own project's tests.
    refs = refs_of(settings) if "backends" in settings.model_fields_set else []
    folder = Path(worker[FOLDER]) if worker and FOLDER in worker else settings.out or here / default_folder()
    return Bench(settings, refs, expectations_of(settings), folder)
