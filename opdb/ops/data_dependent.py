"""Ops whose results' shapes depend on their operands' values."""

from dataclasses import replace

import torch

from dtconform.opdb.domains import indices
from dtconform.opdb.families.indexing import INDEX
from dtconform.opdb.families.movement import IMAGE, TO_INT64, any_shape, moved
from dtconform.opdb.families.pointwise import finite
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import MOVED
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import DType
from dtconform.reference.layouts import CONTIGUOUS
from dtconform.reference.typing_rules import FIRST, REAL, WITH_INDICES, TypedCall, operand_in

_WITH_ZEROS = (*MOVED, "small integers", "one zero", "zeros")
_WITH_INVERSE = replace(WITH_INDICES, indices=None)
_EXTRAS = {"return_inverse": (True,), "return_counts": (LEFT_OUT, True)}


def _counts(computed: DType, call: TypedCall) -> tuple[DType, ...]:
    if len(call.given) == 1:
        return (dt.INT64,)
    return (dt.FLOAT32 if call.given[1].dtype is dt.FLOAT32 else dt.FLOAT64,)


_COUNTS = replace(FIRST, name="int64; float32 from such weights, and float64 from others", returns=_counts)

OPS = (
    any_shape(torch.nonzero, dtypes=TO_INT64, recipes=_WITH_ZEROS),
    moved(
        torch.masked_select,
        g((37,), (37,)),
        g((3, 37), (37,)),
        g(IMAGE, IMAGE),
        edges=(g((1,), (1,)), g((), ()), g((37,), (3, 1)), g((0,), (0,))),
        forms=("TM",),
        accepts=operand_in(1, "mask", dt.BOOL),
        layout=CONTIGUOUS,
        recipes=_WITH_ZEROS,
    ),
    # Whether NaNs count as one value is not defined.
    *(
        any_shape(
            f,
            arguments=_EXTRAS,
            dtypes=_WITH_INVERSE,
            accepts=REAL,
            accuracy=Accuracy.SELECTION,
            domain=finite,
            recipes=_WITH_ZEROS,
        )
        for f in (torch.unique, torch.unique_consecutive)
    ),
    # Its weights are small integers, whose sums are exact in any order.
    moved(
        torch.bincount,
        g((37,), (37,)),
        g((67,), (67,)),
        edges=(g((1,), (1,)), g((1031,), (1031,))),
        forms=("TT", "T-"),
        arguments={"minlength": (LEFT_OUT, 37)},
        dtypes=_COUNTS,
        accepts=operand_in(0, "input", *dt.INTEGERS),
        domain=indices(0, lambda shapes, arguments: 19),
        widens=False,
        recipes=("plain", "small integers"),
    ),
    moved(
        torch.repeat_interleave,
        g((37,), (37,)),
        g((3, 19), (19,), dim=1),
        g(IMAGE, (5,), dim=1),
        edges=(g((1,), (1,)), g((37,), ()), g((3, 19), (1,), dim=0)),
        forms=("TI",),
        name="repeat_interleave.self_Tensor",
        dtypes=FIRST,
        accepts=INDEX,
        domain=indices(1, lambda shapes, arguments: 4),
    ),
)
