"""A compiler's dtype functions, and the conventions by which Python ones are called."""

from __future__ import annotations

import inspect
import keyword
import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from dtconform.conformance.dtype_checker.answers import Answer, Reply, flatten, returning
from dtconform.conformance.dtype_checker.calls import Call, Tensor
from dtconform.conformance.dtype_checker.overloads import DTYPE_BY_NUMBER, Overload, Parameter
from dtconform.conformance.dtype_checker.seeds import Example
from dtconform.conformance.dtype_checker.survival import Asker
from dtconform.conformance.verdict import describe_error
from dtconform.opdb.tensors import torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError, unknown_name

MARK = "_dtconform_dtype_functions"
"""The attribute in which a decorated function holds its `DtypeFunction`s."""
CONVENTIONS: dict[str, Callable[[Tensor, torch.dtype], Any]] = {
    "torch-mlir": lambda tensor, dtype: (len(tensor.shape), dtype),
    "plain": lambda tensor, dtype: torch.empty(tensor.shape, dtype=dtype, device="meta"),
}
"""What a function is given in place of a tensor."""


class WrongParameters(UsageError):
    """A function cannot be called with its op's arguments."""


def dtypes_named(given: Any) -> frozenset[torch.dtype]:
    """One dtype or many, in any spelling. Text may list them with commas."""
    items = given if isinstance(given, list | tuple | set | frozenset) else [given]
    names = (name for item in items for name in (item.split(",") if isinstance(item, str) else [item]))
    return frozenset(name if isinstance(name, torch.dtype) else torch_dtype(dt.lookup(name)) for name in names)


@dataclass(frozen=True)
class Refusals:
    """The dtypes that a compiler declares it does not take."""

    inputs: frozenset[torch.dtype] = frozenset()
    results: frozenset[torch.dtype] = frozenset()

    @classmethod
    def of(cls, inputs: Any, results: Any) -> Refusals:
        return cls(dtypes_named(inputs), dtypes_named(results))

    def __or__(self, other: Refusals) -> Refusals:
        return Refusals(self.inputs | other.inputs, self.results | other.results)


@dataclass(frozen=True)
class DtypeFunction:
    name: str
    op: str
    """The full name of an overload, which this torch may lack."""
    bind: Callable[[Overload], Asker]
    refusals: Refusals = field(default_factory=Refusals)
    example: Example | None = None


def python_function(fn: Callable[..., Any], op: str, convention: str, **facts: Any) -> DtypeFunction:
    if convention not in CONVENTIONS:
        raise unknown_name("convention", str(convention), CONVENTIONS, f"There are {' and '.join(CONVENTIONS)}.")
    if not callable(fn):
        raise UsageError(f"a dtype function must be callable, and {reprlib.repr(fn)} is not")
    name = getattr(fn, "__name__", type(fn).__name__)
    return DtypeFunction(name, op, lambda overload: _asker(fn, overload, convention), **facts)


def _python_name(parameter: Parameter, convention: str) -> str:
    if parameter.kind == "Tensor" and convention == "torch-mlir":
        return f"{parameter.name}_rank_dtype"
    return parameter.name + "_" * keyword.iskeyword(parameter.name)


def _places(fn: Callable[..., Any], overload: Overload, convention: str) -> tuple[list[int], dict[str, int]]:
    """Which of the op's arguments the function takes by position, and which by keyword."""
    schema = overload.parameters
    names = [_python_name(parameter, convention) for parameter in schema]
    skippable = {names[place]: place for place, parameter in enumerate(schema) if parameter.has_default}

    def wrong(problem: str) -> WrongParameters:
        return WrongParameters(f"its parameters do not follow {overload.name}({', '.join(names)}): {problem}")

    try:
        own = inspect.signature(fn).parameters.values()
    except ValueError:
        raise wrong("it has no signature; wrap it in a def or a lambda") from None
    positional: list[int] = []
    keywords: dict[str, int] = {}
    for parameter in own:
        following = positional[-1] + 1 if positional else 0
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += range(following, len(schema))
        elif parameter.kind is parameter.VAR_KEYWORD:
            keywords |= {name: p for p, name in enumerate(names) if p not in positional and name not in keywords}
        elif parameter.kind is parameter.KEYWORD_ONLY and parameter.name in names:
            keywords[parameter.name] = names.index(parameter.name)
        elif parameter.kind is not parameter.KEYWORD_ONLY and (parameter.name in skippable or following < len(schema)):
            positional.append(skippable.get(parameter.name, following))
        elif parameter.default is parameter.empty:
            raise wrong(f"the op has nothing to pass as {parameter.name}")
    taken = {*positional, *keywords.values(), *skippable.values()}
    if lacking := [name for place, name in enumerate(names) if place not in taken]:
        raise wrong(f"it lacks {', '.join(lacking)}")
    return positional, keywords


def _asker(fn: Callable[..., Any], overload: Overload, convention: str) -> Asker:
    positional, keywords = _places(fn, overload, convention)

    def ask(calls: Sequence[Call]) -> Iterator[Answer]:
        for call in calls:
            arguments = call.arguments(CONVENTIONS[convention])
            try:
                result = fn(*(arguments[p] for p in positional), **{name: arguments[p] for name, p in keywords.items()})
            except BaseException as error:
                yield Answer(Reply.REJECTED, reason=describe_error(error))
            else:
                yield _read(result, overload, convention)

    return ask


def _read(result: Any, overload: Overload, convention: str) -> Answer:
    items = result
    if convention == "torch-mlir" and isinstance(result, list):
        # A list of tensors may come back as it went in.
        items = [item[1] if isinstance(item, tuple) and len(item) == 2 else item for item in result]
    dtypes = [_dtype(item, convention) for item in flatten(items)]
    if not dtypes or None in dtypes:
        return Answer(Reply.NONSENSE, reason=f"{reprlib.repr(result)}, which is not a dtype")
    return returning(overload, dtypes)


def _dtype(item: Any, convention: str) -> torch.dtype | None:
    if isinstance(item, torch.dtype):
        return item
    if convention == "torch-mlir":
        return DTYPE_BY_NUMBER.get(item) if type(item) is int else None
    with suppress(UsageError):
        return torch_dtype(dt.lookup(item))
    return None
