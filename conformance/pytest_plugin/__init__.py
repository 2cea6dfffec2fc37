"""The pytest plugin. Every pytest run loads this module, so it imports the rest only once it is asked for."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from dtconform.conformance.pytest_plugin.bench import Check

_OPTIONS = {
    "": ("append", "BACKEND", "Add a test for each op on this back end: a name, or module:attribute. Repeatable."),
    "-run": ("store_true", None, "Add them for the back ends that [tool.dtconform] names."),
    "-op": ("append", "GLOB", "Only these ops, by name or ATen name. Repeatable."),
    "-dtype": ("append", "NAME", "Only cases whose tensors all have such a dtype. Repeatable."),
    "-profile": ("store", "P", "quick, ci (default) or full."),
    "-import": ("append", "MODULE", "Import a module that registers ops. Repeatable."),
    "-expectations": ("store", "FILE", "The expected failures. Default: dtconform-expectations.toml, if it exists."),
    "-update": ("store_true", None, "Make that file say what this run sees."),
    "-out": ("store", "DIR", "Store the results here. Default: under dtconform-runs/, if anything mismatches."),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dtconform", "dtype conformance of PyTorch compilers")
    for suffix, (action, metavar, text) in _OPTIONS.items():
        group.addoption(f"--dtconform{suffix}", action=action, help=text, **({"metavar": metavar} if metavar else {}))


def pytest_configure(config: pytest.Config) -> None:
    if any(config.getoption(f"--dtconform{suffix}") not in (None, False) for suffix in _OPTIONS):
        _start_first_back_end(config)
        from dtconform.conformance.pytest_plugin.setup import add_gate

        add_gate(config)


def _start_first_back_end(config: pytest.Config) -> None:
    """Before torch is imported here. xdist's controller runs no case."""
    if not (config.option.collectonly or config.getoption("numprocesses", None)):
        from dtconform.conformance.kept_workers import head_start

        cleanup = ExitStack()
        cleanup.enter_context(head_start(",".join(config.option.dtconform or ()).split(",")[:1]))
        config.add_cleanup(cleanup.close)


@pytest.fixture
def dtconform_check(request: pytest.FixtureRequest) -> Check:
    """`dtconform_check(fn, *inputs, backend=None)` judges a torch function under the project's expectations."""
    from dtconform.conformance.pytest_plugin.bench import Check
    from dtconform.conformance.pytest_plugin.setup import bench_of

    return Check(bench_of(request.config), request.node)
