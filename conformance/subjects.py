"""Subjects: what the engine judges, be it a database case or a user's function."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dtconform.conformance.case_evidence import CaseEvidence
from dtconform.conformance.evidence import DrawEvidence
from dtconform.conformance.torch_private import tree_flatten, tree_leaves, tree_unflatten
from dtconform.conformance.traced_evidence import TracedEvidence
from dtconform.conformance.transport import Parcel
from dtconform.opdb.case import Case, Scalar
from dtconform.opdb.draws import Draw, draws
from dtconform.opdb.sizes import sized_like
from dtconform.opdb.tensors import TensorSpec, our_dtype, to_array
from dtconform.reference.calls import AUTOCAST_BFLOAT16
from dtconform.reference.dtypes import BFLOAT16
from dtconform.reference.errors import UsageError

MOST_ELEMENTS = 2**26
"""Of a function's inputs. Judging makes about a dozen float64 copies of them."""


class Subject(ABC):
    case: Case | None = None
    id: str
    op: str
    call: str
    operands: Sequence[TensorSpec | Scalar | None]

    @property
    def mode(self) -> str:
        return self.case.mode if self.case else ""

    @abstractmethod
    def function(self) -> Callable[..., tuple[Tensor, ...]]:
        """A function of one draw's tensors."""

    @abstractmethod
    def draws(self) -> Iterator[Draw]: ...

    def evidence(self, tensors: Sequence[Tensor], eager: Sequence[Tensor]) -> DrawEvidence:
        """What the value rule needs for one draw on which eager gave these results."""
        return TracedEvidence(self.function(), tensors, eager)


class _Unspecified(TracedEvidence):
    """For a call that eager lets through although its op does not define it. Eager's values pass; none fail."""

    def undefined(self, index: int) -> bool:
        return True


@dataclass(eq=False)
class CaseSubject(Subject):
    case: Case
    leading: tuple[Draw, ...] = ()
    """Draws to try straight after the example."""

    def __post_init__(self) -> None:
        self.id, self.op, self.call = self.case.id, self.case.op.name, repr(self.case)
        self.operands = self.case.operands

    def function(self) -> Callable[..., tuple[Tensor, ...]]:
        return self.case.function()

    def draws(self) -> Iterator[Draw]:
        own = draws(self.case)
        yield next(own)
        yield from self.leading
        yield from own

    def evidence(self, tensors: Sequence[Tensor], eager: Sequence[Tensor]) -> DrawEvidence:
        if not self.case.follows_rules:
            narrow = [our_dtype(t.dtype) for t in (*tensors, *eager) if t.dtype in (torch.float16, torch.bfloat16)]
            narrow += [BFLOAT16] * (self.mode == AUTOCAST_BFLOAT16)
            step = max(d.unit_roundoff for d in narrow) if narrow and self.case.op.rounds_each_step else None
            return TracedEvidence(self.function(), tensors, eager, step)
        if self.case.declared_valid:
            case = sized_like(self.case, tensors).functional
            return CaseEvidence(case, tensors[: len(case.tensors)], eager)
        return _Unspecified(self.function(), tensors, eager)


class FunctionSubject(Subject):
    """A user's function on the user's arguments, which may be nested and need not all be tensors."""

    def __init__(self, fn: Callable[..., Any], arguments: Sequence[Any]) -> None:
        if not callable(fn):
            raise UsageError(f"the first argument must be a function of tensors, not {type(fn).__name__}")
        leaves, structure = tree_flatten(tuple(arguments))
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
        if not places:
            raise UsageError("the function needs at least one tensor among its arguments")
        if (size := sum(leaves[i].numel() for i in places)) > MOST_ELEMENTS:
            raise UsageError(f"the inputs have {size:,} elements, and the limit is {MOST_ELEMENTS:,}")
        constants = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        copies = {id(leaves[i]): plain(leaves[i]) for i in places}
        tensors = tuple(copies[id(leaves[i])] for i in places)

        words = [str(TensorSpec.of(leaf)) if isinstance(leaf, Tensor) else repr(leaf) for leaf in leaves]
        self.op = getattr(fn, "__name__", type(fn).__name__)
        self.call = f"{self.op}({', '.join(words)})"
        content = [self.call.encode(), *(to_array(tensor).tobytes() for tensor in tensors)]
        self.id = hashlib.sha256(b"".join(content)).hexdigest()[:16]
        self.operands = [TensorSpec.of(tensor) for tensor in tensors]
        self._parcel = Parcel.of((fn, structure, places, constants, tensors), f"the function {self.op}", fn)

    @cached_property
    def _content(self) -> Any:
        """Opened in each trial, so that a warm worker never holds on to the user's code."""
        return self._parcel.open()

    def function(self) -> Callable[..., tuple[Tensor, ...]]:
        fn, structure, places, constants, _ = self._content

        def call(*tensors: Tensor) -> tuple[Tensor, ...]:
            leaves = list(constants)
            for place, tensor in zip(places, tensors, strict=True):
                leaves[place] = tensor
            results = [leaf for leaf in tree_leaves(fn(*tree_unflatten(leaves, structure))) if leaf is not None]
            return tuple(leaf if isinstance(leaf, Tensor) else torch.tensor(leaf) for leaf in results)

        return call

    def draws(self) -> Iterator[Draw]:
        yield Draw("given", self._content[-1])


def plain(tensor: Tensor) -> Tensor:
    """A CPU leaf with the same strides."""
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_meta or tensor.is_nested:
        raise UsageError("inputs must be dense tensors that hold values, not sparse, nested, quantised or meta ones")
    leaf = tensor.detach().resolve_conj().resolve_neg()
    if not leaf.is_cpu:
        storage = leaf.untyped_storage().cpu()
        leaf = torch.empty(0, dtype=leaf.dtype).set_(storage, leaf.storage_offset(), leaf.shape, leaf.stride())
    return leaf.requires_grad_(tensor.requires_grad)
