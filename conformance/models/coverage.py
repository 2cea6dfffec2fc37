"""How much of a model the compiler really took."""

from __future__ import annotations

import cProfile
import os
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any

import torch

from dtconform.conformance.backend import Backend, Coverage
from dtconform.conformance.torch_private import without_compiling

_INTERCEPTORS = ("__torch_dispatch__", "__torch_function__")
"""A back end that works through a mode or a tensor subclass runs the model's code, but on kernels of its own."""
_TORCH = torch.__path__[0] + os.sep


def coverage_of(
    backend: Backend, run: Callable[[], Any], eager: Callable[[], Any], own_code: Collection[CodeType]
) -> Coverage:
    """Straight after a call of the compiled model. `run` calls it again, and `eager` calls the model itself."""
    if backend.is_reference:
        return Coverage()
    told = backend.coverage(run)
    return _observed(run, eager, own_code) if told is None else Coverage(*told)


def _observed(run: Callable[[], Any], eager: Callable[[], Any], own_code: Collection[CodeType]) -> Coverage:
    from dtconform.conformance.backends.dynamo import graph_breaks  # loads Dynamo, which the caller can do without

    if breaks := graph_breaks():
        return Coverage(False, f"{breaks}, and the back end does not say what ran in eager")
    ran = _code_run_by(run)
    own = sorted(code.co_qualname for code in ran if code in own_code)
    if not own or _takes_the_ops(ran, eager):
        return Coverage()
    return Coverage(False, f"the model's own code ran in eager: {', '.join(own)}")


def _takes_the_ops(ran: set[CodeType], eager: Callable[[], Any]) -> bool:
    """The model may have modes and subclasses of its own, and torch's, such as a default device, compile nothing."""
    theirs = {code for code in ran if code.co_name in _INTERCEPTORS and not code.co_filename.startswith(_TORCH)}
    with without_compiling():
        return bool(theirs and theirs - _code_run_by(eager))


def _code_run_by(call: Callable[[], Any]) -> set[CodeType]:
    with cProfile.Profile() as profile:
        call()
    return {entry.code for entry in profile.getstats() if isinstance(entry.code, CodeType)}
