"""Differential dtype-conformance testing for PyTorch and its compilers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dtconform.conformance.api import assert_conforms, check, run
    from dtconform.conformance.backend import Backend, Outcome, Program, Promises, Unsupported
    from dtconform.conformance.dtype_checker.api import assert_dtype_function, check_dtype_function, dtype_function_for
    from dtconform.conformance.dtype_checker.dtype_tables import check_dtype_table
    from dtconform.conformance.dtype_checker.promotion_tables import promotion_table
    from dtconform.conformance.expectations.update import update_expectations
    from dtconform.conformance.models.api import check_model
    from dtconform.conformance.models.parts import Part
    from dtconform.conformance.models.pipelines import check_pipeline
    from dtconform.conformance.models.signatures import check_signature
    from dtconform.opdb.case import Case
    from dtconform.opdb.entry import Op
    from dtconform.opdb.registry import register_op
    from dtconform.opdb.strategies import cases
    from dtconform.reference.errors import UsageError
    from dtconform.reports.diffing import Diff, diff
    from dtconform.reports.merging import merge
    from dtconform.reports.nightly_report import Report, report
    from dtconform.reports.results import Results
    from dtconform.reports.store import load

__all__ = [
    "Backend",
    "Case",
    "Diff",
    "Op",
    "Outcome",
    "Part",
    "Program",
    "Promises",
    "Report",
    "Results",
    "Unsupported",
    "UsageError",
    "assert_conforms",
    "assert_dtype_function",
    "cases",
    "check",
    "check_dtype_function",
    "check_dtype_table",
    "check_model",
    "check_pipeline",
    "check_signature",
    "diff",
    "dtype_function_for",
    "load",
    "merge",
    "promotion_table",
    "register_op",
    "report",
    "run",
    "update_expectations",
]

# Imported on first use, so that `import dtconform` costs neither torch nor pandas.
_HOMES = {
    "conformance.api": ("assert_conforms", "check", "run"),
    "conformance.backend": ("Backend", "Outcome", "Program", "Promises", "Unsupported"),
    "conformance.dtype_checker.api": ("assert_dtype_function", "check_dtype_function", "dtype_function_for"),
    "conformance.dtype_checker.dtype_tables": ("check_dtype_table",),
    "conformance.dtype_checker.promotion_tables": ("promotion_table",),
    "conformance.expectations.update": ("update_expectations",),
    "conformance.models.api": ("check_model",),
    "conformance.models.parts": ("Part",),
    "conformance.models.pipelines": ("check_pipeline",),
    "conformance.models.signatures": ("check_signature",),
    "opdb.case": ("Case",),
    "opdb.entry": ("Op",),
    "opdb.registry": ("register_op",),
    "opdb.strategies": ("cases",),
    "reference.errors": ("UsageError",),
    "reports.diffing": ("Diff", "diff"),
    "reports.merging": ("merge",),
    "reports.nightly_report": ("Report", "report"),
    "reports.results": ("Results",),
    "reports.store": ("load",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
