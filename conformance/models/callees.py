"""What a torch function mode is shown, as the model's source wrote it and as the database names it."""

from __future__ import annotations

import dis
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

from torch import Tensor

_OPERATOR_CODES = {dis.opmap[name] for name in ("BINARY_OP", "COMPARE_OP", "UNARY_NEGATIVE")}
_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "matmul", "neg", "eq", "ne", "lt", "le", "gt", "ge")},
    "div": "truediv",
    "remainder": "mod",
}
"""The methods that operators arrive as, each with its name in the `operator` module."""
_DATABASE_NAMES = {
    **dict.fromkeys(("float", "double", "half", "bfloat16", "long", "int", "bool", "type", "to_copy"), "to"),
    "truediv": "div",
    "true_divide": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "invert": "bitwise_not",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
    "setitem": "index_put",
    "T": "permute",
    "mT": "transpose",
    "clip": "clamp",
    "concat": "cat",
    "concatenate": "cat",
    "native_batch_norm_legit_no_training": "_native_batch_norm_legit_no_training",
    "log_sigmoid": "logsigmoid",
}
CASTS = ("to", "type_as")


@dataclass(frozen=True)
class Callee:
    """Dynamo's graph keeps `x + y`, `x.add(y)` and `torch.add(x, y)` apart, and so may a fault."""

    target: Callable[..., Any] | str
    """A function, or the name of a method or attribute."""
    name: str
    is_attribute: bool = False
    reflected: bool = False
    """Whether the mode is shown the operands in reverse."""

    @classmethod
    def of(cls, func: Any, caller: FrameType) -> Callee:
        name = getattr(func, "__name__", type(func).__name__)
        if name == "__get__":
            return cls(func.__self__.__name__, func.__self__.__name__, is_attribute=True)
        if func is Tensor.__pow__ or func is Tensor.__ipow__:
            return cls(operator.pow if func is Tensor.__pow__ else operator.ipow, "pow")
        if getattr(Tensor, name, None) is not func:
            return cls(func, name.partition(".")[0])
        if dunder := re.fullmatch(r"__(r(?!shift))?(\w+)__", name):
            word = _OPERATORS.get(dunder[2], dunder[2])
            if target := getattr(operator, f"__{word}__", None):
                bare = word[1:] if word.startswith("i") and hasattr(operator, f"__{word[1:]}__") else word
                return cls(target, bare, reflected=bool(dunder[1]))
        word = _OPERATORS.get(name.removesuffix("_"), "")
        if word and caller.f_code.co_code[caller.f_lasti] in _OPERATOR_CODES:
            return cls(getattr(operator, "i" * name.endswith("_") + word), word)
        return cls(name, name)

    def op(self, operands: Sequence[Tensor]) -> str:
        """The database's name for it, where the database has it."""
        name = self.name.strip("_")
        if name == "getitem":
            return "index" if len(operands) > 1 else "slice"
        return re.sub(r"^(linalg|fft|special)_", r"\1.", _DATABASE_NAMES.get(name, name))
