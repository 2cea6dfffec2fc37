"""What a device or a dtype function says about a call, and how torch is asked."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple

import torch

from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES, Call, type_name
from dtconform.conformance.dtype_checker.overloads import Overload
from dtconform.conformance.expected import lacks_kernel
from dtconform.conformance.verdict import describe_error

Dtypes = tuple[torch.dtype | None, ...]
"""One for each result. None stands for a result that torch leaves undefined."""

_NOT_ON_THIS_DEVICE = re.compile(
    r"from the 'CPU' backend|not supported on CPU|only (supported|implemented) (on|for) CUDA"
)
_NO_KERNEL_IN_OTHER_WORDS = re.compile(r"[Uu]nsupported dtype|doesn't support tensors of type")


class Reply(Enum):
    DTYPES = "dtypes"
    REJECTED = "rejected"
    NO_KERNEL = "no kernel for this dtype"
    OTHER_DEVICE = "no kernel on this device"
    NONSENSE = "nonsense"
    CRASH = "crash"
    TIMEOUT = "timeout"
    UNASKED = "not asked"


class Answer(NamedTuple):
    reply: Reply
    dtypes: Dtypes = ()
    reason: str = ""

    @property
    def accepts(self) -> bool:
        return self.reply is Reply.DTYPES

    @property
    def refuses(self) -> bool:
        return self.reply in (Reply.REJECTED, Reply.NO_KERNEL, Reply.OTHER_DEVICE)

    def fits(self, claim: Answer) -> bool:
        """Whether both accept the call, and the claim has the dtype of every result that this defines."""
        if not (self.accepts and claim.accepts and len(self.dtypes) == len(claim.dtypes)):
            return False
        return all(ours in (None, theirs) for ours, theirs in zip(self.dtypes, claim.dtypes, strict=True))

    def __str__(self) -> str:
        return ", ".join(map(type_name, self.dtypes)) if self.accepts else self.reason or self.reply.value


def returning(overload: Overload, dtypes: Iterable[torch.dtype | None]) -> Answer:
    dtypes = tuple(dtypes)
    # A dtype function cannot know how long a list of results is, so one dtype stands for a list of that dtype.
    alike = overload.results == ["List[Tensor]"] and len(set(dtypes)) == 1
    return Answer(Reply.DTYPES, dtypes[:1] if alike else dtypes)


def flatten(result: Any) -> list[Any]:
    return [leaf for item in result for leaf in flatten(item)] if isinstance(result, tuple | list) else [result]


def ask_torch(call: Call, device: str = "cpu") -> Answer:
    overload = call.form.overload
    try:
        arguments = call.arguments(lambda tensor, dtype: tensor.make(dtype, device))
        if device != "cpu":
            arguments = [
                device if p.kind == "Device" else a for p, a in zip(overload.parameters, arguments, strict=True)
            ]
        results = flatten(overload(arguments))
    except Exception as error:
        reason = describe_error(error)
        if _NOT_ON_THIS_DEVICE.search(reason):
            return Answer(Reply.OTHER_DEVICE, reason=reason)
        no_kernel = lacks_kernel(error) or _NO_KERNEL_IN_OTHER_WORDS.search(reason)
        return Answer(Reply.NO_KERNEL if no_kernel else Reply.REJECTED, reason=reason)
    return returning(overload, (getattr(result, "dtype", SCALAR_DTYPES.get(type(result))) for result in results))
