"""The ATen overloads that an op's cases reach, found by watching the dispatcher."""

import warnings
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dtconform.opdb import signatures
from dtconform.opdb.case import Case
from dtconform.opdb.entry import Op
from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.seeded import plain_case
from dtconform.reference import dtypes as dt


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.names.append(str(func))
        return result


def _dispatched(case: Case, composite: bool) -> list[str]:
    """Composite ops reach the dispatch mode whole only under inference mode."""
    with torch.inference_mode(composite), warnings.catch_warnings(action="ignore"):
        tensors = case.draw("plain")
        with suppress(RuntimeError, IndexError), _Recorder() as recorder:
            case(*tensors)
    return recorder.names


@cache
def aten_names(op: Op) -> tuple[str, ...]:
    """The overloads that are called, and those that they turn into one for one."""
    typical = (dt.FLOAT32, dt.INT64)
    cases = [plain_case(op, signatures.signature(form, [dtype])) for form in op.inputs.forms for dtype in typical]
    names: set[str] = set()
    for case in cases + fixed_cases(op, "ci")[-30:] + fixed_cases(op, "quick"):
        names.update(_dispatched(case, composite=True)[-1:])
        lowered = _dispatched(case, composite=False)
        names.update(lowered if len(lowered) == 1 else ())
    return tuple(sorted(names))
