"""A case as text: Python source for tracers and scripts, and the `call` that people read."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import torch

from dtconform.opdb.chain import CONSTANTS, STEPS
from dtconform.opdb.tensors import TensorSpec
from dtconform.reference.calls import AUTOCAST_BFLOAT16, AUTOCAST_FLOAT16
from dtconform.reference.dtypes import DType

if TYPE_CHECKING:
    from dtconform.opdb.case import Case
    from dtconform.opdb.entry import Op

Literal = Callable[[str, Any], str]
"""The text of a value, given the name of its argument."""

OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "floor_divide": "//",
    "remainder": "%",
    "pow": "**",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "matmul": "@",
    "bitwise_left_shift": "<<",
    "bitwise_right_shift": ">>",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "neg": "-",
    "positive": "+",
    "bitwise_not": "~",
}
AUGMENTED = {
    "add": "iadd",
    "sub": "isub",
    "mul": "imul",
    "div": "itruediv",
    "floor_divide": "ifloordiv",
    "remainder": "imod",
    "pow": "ipow",
    "bitwise_and": "iand",
    "bitwise_or": "ior",
    "bitwise_xor": "ixor",
    "bitwise_left_shift": "ilshift",
    "bitwise_right_shift": "irshift",
}
AUTOCAST = {AUTOCAST_BFLOAT16: "torch.bfloat16", AUTOCAST_FLOAT16: "torch.float16"}
_SCOPE = {"torch": torch, "operator": operator, "inf": math.inf, "nan": math.nan}


def python_literal(value: Any) -> str:
    """Source text for a value, where `inf` and `nan` are imported from math."""
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    return repr(value)


def _source_literal(name: str, value: Any) -> str:
    return f"torch.{value}" if isinstance(value, DType) or name == "memory_format" else python_literal(value)


def passed(op: Op, operands: Sequence[str], arguments: Mapping[str, str]) -> str:
    """What stands between the parentheses of a call."""
    inputs, text = op.inputs, ", ".join(operands)
    text = inputs.passing.format(*operands, **arguments) if inputs.passing else f"[{text}]" if inputs.listed else text
    keywords = [f"{name}={value}" for name, value in arguments.items() if f"{{{name}}}" not in inputs.passing]
    return ", ".join(filter(None, [text, *keywords]))


def _call(case: Case, callee: str, operands: Sequence[str], arguments: Mapping[str, str]) -> str:
    name = case.op.name
    if case.via == "operator":
        if case.in_place:
            return f"operator.{AUGMENTED[name]}({', '.join(operands)})"
        words = [f"({word})" if word.startswith("-") else word for word in operands]
        return f" {OPERATORS[name]} ".join(words) if len(words) > 1 else OPERATORS[name] + words[0]
    if case.in_place and not has_method(case.op, "_"):
        arguments = {**arguments, "inplace": "True"}
    between = passed(case.op, operands, arguments)
    if case.via == "method":
        return f"{operands[0]}.{name}({between.removeprefix(operands[0]).removeprefix(', ')})"
    return f"{callee}({between})"


def spell(case: Case, callee: str, tensors: Sequence[str], literal: Literal, device: bool = False) -> str:
    """The call as an expression, with these words for the tensors."""
    words, chain = iter(tensors), case.chain
    operands = [next(words) if isinstance(o, TensorSpec) else literal("", o) for o in case.operands]
    arguments = {name: literal(name, value) for name, value in case.arguments.items()}
    arguments |= {"out": tensors[-1]} if case.out else {}
    arguments |= {"device": f"{tensors[0]}.device"} if case.anchor and device else {}
    if chain and chain.source:
        operands[0] = STEPS["to"].format(x=operands[0], value=literal("", case.typed.given[0].dtype))
    if chain and chain.constant:
        operands[-1] = CONSTANTS[chain.constant[0]].format(x=operands[-1], value=literal("", chain.constant[1]))
    text = case.op.inputs.around.format(*operands, call=_call(case, callee, operands, arguments))
    for name, value in chain.after if chain else ():
        text = STEPS[name].format(x=text, value=literal("", value), addend=tensors[-1])
    return text


def has_method(op: Op, suffix: str = "") -> bool:
    """Whether tensors have the op as a method. A user's op may share a name with one of torch's."""
    return op.path.startswith("torch.") and "ops." not in op.path and hasattr(torch.Tensor, op.name + suffix)


def callee_of(case: Case) -> str:
    """How a script names the function that is called."""
    if case.via.startswith("aten."):
        return f"torch.ops.{case.via}"
    return f"torch.Tensor.{case.op.name}_" if case.in_place and has_method(case.op, "_") else case.op.path


def definition(case: Case, callee: str, returning: str = "{}") -> str:
    """The source of a function `fn` of the case's tensors."""
    names = [f"x{place}" for place in range(len(case.tensors))]
    line = "return " + returning.format(spell(case, callee, names, _source_literal, device=True))
    if case.mode in AUTOCAST:
        line = f'with torch.autocast("cpu", dtype={AUTOCAST[case.mode]}):\n        {line}'
    return f"def fn({', '.join(names)}):\n    {line}\n"


@lru_cache(maxsize=2048)
def function_of(case: Case) -> Callable[..., tuple[torch.Tensor, ...]]:
    # Made from source, so that tracers meet literals, as they do in users' code and in reproductions.
    callee = callee_of(case)
    scope: dict[str, Any] = {**_SCOPE, "op": case.op.function if callee == case.op.path else eval(callee, _SCOPE)}
    exec(definition(case, "op", "tuple({})" if case.op.dtypes.several else "({},)"), scope)
    return scope["fn"]


@lru_cache(maxsize=2048)
def caller_of(op: Op, count: int, names: tuple[str, ...]) -> Callable[..., Any]:
    """The op as a function of its operands and then its arguments, all by position."""
    operands, arguments = [f"x{place}" for place in range(count)], {name: f"a_{name}" for name in names}
    call = op.inputs.around.format(*operands, call=f"op({passed(op, operands, arguments)})")
    return eval(f"lambda {', '.join([*operands, *arguments.values()])}: {call}", {**_SCOPE, "op": op.function})


def describe(case: Case) -> str:
    words = [str(spec) for spec in case.tensors]
    if case.values:
        words = [f"{word} = {abbreviate(values)}" for word, values in zip(words, case.values, strict=True)]
    suffix = "_" if case.in_place and has_method(case.op, "_") else ""
    callee = case.via if case.via.startswith("aten.") else case.op.name + suffix
    text = re.sub(r"torch\.(nn\.functional\.)?", "", spell(case, callee, words, lambda name, value: repr(value)))
    return f"{text} in mode {case.mode}" if case.mode else text


def abbreviate(values: Sequence[Any], most: int = 8) -> str:
    """As a list, in which `1.0 ×30` stands for a run."""
    shown: list[str] = []
    for word, run in groupby(map(repr, values)):
        length = len(list(run))
        shown += [f"{word} ×{length}"] if length > 3 else [word] * length
    return f"[{', '.join(shown[:most] + ['...'] * (len(shown) > most))}]"
