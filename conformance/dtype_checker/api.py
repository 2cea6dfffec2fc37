"""The Python front door for dtype functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES
from dtconform.conformance.dtype_checker.checking import DEFAULT_TIMEOUT, Options, check_function
from dtconform.conformance.dtype_checker.functions import MARK, Refusals, python_function
from dtconform.conformance.dtype_checker.overloads import overload_of
from dtconform.conformance.dtype_checker.seeds import Example
from dtconform.reports.results import Results

F = TypeVar("F", bound=Callable[..., Any])


def check_dtype_function(
    op: object,
    fn: Callable[..., Any],
    *,
    convention: str = "torch-mlir",
    example: Example | None = None,
    refused_inputs: object = (),
    refused_results: object = (),
    strict: bool = False,
    scalars: Sequence[type] = tuple(SCALAR_DTYPES),
    answers: str | Path | Sequence[str | Path] = (),
    timeout: float = DEFAULT_TIMEOUT,
) -> Results:
    """Judge a function that predicts an op's result dtypes, on every signature of the op.

    A tensor reaches it as `(rank, dtype)` in the convention "torch-mlir", and as a meta tensor in "plain".
    It rejects a call by raising. Accepting a call that torch rejects is a mismatch only if `strict`.
    """
    function = python_function(fn, overload_of(op).name, convention, example=example)
    files = [answers] if isinstance(answers, str | Path) else answers
    return check_function(
        function, Options(Refusals.of(refused_inputs, refused_results), strict, scalars, files, timeout)
    )


def assert_dtype_function(op: object, fn: Callable[..., Any], **options: Any) -> None:
    """Raise AssertionError if `check_dtype_function` finds a mismatch, or could not judge the function."""
    __tracebackhide__ = True
    results = check_dtype_function(op, fn, **options)
    if not results.ok:
        raise AssertionError(results.explain())


def dtype_function_for(
    *ops: object,
    convention: str = "torch-mlir",
    example: Example | None = None,
    refused_inputs: object = (),
    refused_results: object = (),
) -> Callable[[F], F]:
    """Mark a function as these ops' dtype function, for `dtconform dtype-functions` to find. It is not checked here."""
    names = [overload_of(op).name for op in ops or [None]]
    facts = {"example": example, "refusals": Refusals.of(refused_inputs, refused_results)}

    def mark(fn: F) -> F:
        marked = [python_function(fn, name, convention, **facts) for name in names]
        setattr(fn, MARK, [*getattr(fn, MARK, ()), *marked])
        return fn

    return mark
