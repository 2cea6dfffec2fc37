"""How much of a model the compiler really took."""

from __future__ import annotations

import cProfile
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any

from dtconform.conformance.backend import Backend, Coverage

_INTERCEPTORS = ("__torch_dispatch__", "__torch_function__")
"""A back end that works through a mode or a tensor subclass runs the model's code, but on kernels of its own."""


def coverage_of(backend: Backend, run: Callable[[], Any], own_code: Collection[CodeType]) -> Coverage:
    """Straight after a call of the compiled model. `run` calls it again."""
    if backend.is_reference:
        return Coverage()
    told = backend.coverage(run)
    return _observed(run, own_code) if told is None else Coverage(*told)


def _observed(run: Callable[[], Any], own_code: Collection[CodeType]) -> Coverage:
    from dtconform.conformance.backends.dynamo import graph_breaks  # loads Dynamo, which the caller can do without

    if breaks := graph_breaks():
        return Coverage(False, f"{breaks}, and the back end does not say what ran in eager")
    with cProfile.Profile() as profile:
        run()
    ran = [entry.code for entry in profile.getstats() if isinstance(entry.code, CodeType)]
    if any(code.co_name in _INTERCEPTORS for code in ran):
        return Coverage()
    own = sorted(code.co_qualname for code in ran if code in own_code)
    return Coverage(False, f"the model's own code ran in eager: {', '.join(own)}") if own else Coverage()
