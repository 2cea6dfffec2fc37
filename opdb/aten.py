"""The ATen overloads that an op's cases reach, found by watching the dispatcher."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dtconform.opdb import signatures
from dtconform.opdb.case import Case
from dtconform.opdb.choices import Topic
from dtconform.opdb.entry import Op
from dtconform.opdb.ops import BUILT_IN
from dtconform.opdb.profiles import covering
from dtconform.opdb.seeded import is_valid, plain_case
from dtconform.opdb.variations import Variations
from dtconform.opdb.varying import run_with_gradients
from dtconform.reference import dtypes as dt
from dtconform.reference.calls import BACKWARD

RECORDED = files("dtconform.opdb") / "aten_names.json"
"""`survey` of the built-in ops, kept so that selecting by ATen name runs none of them."""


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
    with torch.inference_mode(composite), torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        tensors = case.draw(case.op.recipes[0])
        with suppress(RuntimeError, IndexError, ValueError, AssertionError), _Recorder() as recorder:
            run_with_gradients(case, tensors)
            return recorder.names
    return []


def _typical(op: Op) -> Iterator[Case | None]:
    wishes = [signatures.signature(form, [dtype]) for form in op.inputs.forms for dtype in (dt.FLOAT32, dt.INT64)]
    valid = [wish for wish in [*wishes, *signatures.uniform(op.inputs.forms)] if is_valid(op, wish)]
    yield from (plain_case(op, wish) for wish in valid[: len(wishes)])
    yield from covering(op, valid[:1], Topic.ARGUMENT, Topic.GEOMETRY)
    yield from Variations(op).of_overloads()


def _reached(op: Op) -> tuple[set[str], set[str]]:
    """The overloads that are called or that those turn into one for one; and those that run further down."""
    direct, indirect = set[str](), set[str]()
    for case in filter(None, _typical(op)):
        lowered = _dispatched(case, composite=False)
        indirect.update(lowered)
        if case.mode != BACKWARD:
            called = _dispatched(case, composite=True)
            named = [name for name in called if op.name.rpartition(".")[2] in name]
            direct.update((named or called)[-1:], lowered if len(lowered) == 1 else ())
    return direct, indirect


def survey(ops: Sequence[Op]) -> dict[str, list[str]]:
    """An overload that only runs further down, as a backward does, belongs to every op that reaches it."""
    reached = {op.name: _reached(op) for op in ops}
    owned = set().union(*(direct for direct, _ in reached.values()))
    return {name: sorted(direct | (indirect - owned)) for name, (direct, indirect) in reached.items()}


@cache
def _recorded() -> dict[str, list[str]]:
    return json.loads(RECORDED.read_bytes())


@cache
def aten_names(op: Op) -> tuple[str, ...]:
    return tuple(_recorded()[op.name] if op in BUILT_IN and op.name in _recorded() else sorted(_reached(op)[0]))
