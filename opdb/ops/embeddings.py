"""Looking up rows of a table."""

from typing import Any

import torch.nn.functional as F

from dtconform.opdb.domains import Drawn, indices, together
from dtconform.opdb.entry import Op
from dtconform.opdb.families.operand_ranges import untied
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.opdb.recipes import MOVED, ORDINARY
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import (
    CONTIGUOUS,
    Shape,
)
from dtconform.reference.typing_rules import (
    FLOATING,
    PROMOTE,
    SAME_DTYPE,
    Accepts,
    operand_in,
)

_INDEX_DTYPES = (dt.INT32, dt.INT64)
_ROWS = indices(0, lambda shapes, arguments: shapes[1][0])
_PADDING = {"padding_idx": (LEFT_OUT, 1, -1)}
_WEIGHTED_SUMS = Accepts(
    "weights only in a sum", lambda call, _: not call.operands[3] or call.arguments["mode"] == "sum"
)


def _bags(count: int, table: Shape, bags: int, **arguments: Any) -> Geometry:
    return geometry((count,), table, (bags,), (count,), **arguments)


def _bags_in_order(drawn: Drawn) -> None:
    """Offsets rise from zero. No column has ties, since any of them could receive a maximum's gradient."""
    chosen, table, offsets, _ = drawn.operands
    offsets.sort()
    offsets[0] = 0
    if drawn.arguments.get("include_last_offset"):
        offsets[-1] = len(chosen)
    if drawn.arguments["mode"] == "max":
        table[...] = untied(table.T, drawn.computed).T


_LOOKUPS = Inputs(
    forms=("IT",),
    usual=(geometry((7,), (5, 37)), geometry((3, 5), (11, 19))),
    edges=(
        geometry((1,), (2, 1)),
        geometry((), (5, 7)),
        geometry((37,), (3, 1)),
        geometry((2, 3, 4), (5, 16)),
        geometry((0,), (3, 7)),
        geometry((19,), (300, 2)),
    ),
    arguments={**_PADDING, "scale_grad_by_freq": (LEFT_OUT, True)},
    resizable=False,
)
_BAGS = Inputs(
    forms=("ITI-", "ITIT"),
    usual=(_bags(19, (7, 37), 4), _bags(11, (5, 19), 3, include_last_offset=True)),
    edges=(_bags(1, (2, 1), 1), _bags(3, (5, 7), 6), _bags(37, (11, 16), 2), _bags(1031, (5, 3), 1)),
    arguments={"mode": ("sum", "mean", "max"), **_PADDING},
    terms=lambda shapes, arguments: shapes[0][0],
    passing="{0}, {1}, {2}, per_sample_weights={3}",
    resizable=False,
    expandable=False,
)

OPS = (
    Op(
        function=F.embedding,
        inputs=_LOOKUPS,
        accepts=operand_in(0, "indices", *_INDEX_DTYPES),
        dtypes=PROMOTE,
        layout=CONTIGUOUS,
        accuracy=Accuracy.EXACT,
        recipes=MOVED,
        domain=_ROWS,
    ),
    Op(
        function=F.embedding_bag,
        inputs=_BAGS,
        accepts=FLOATING & SAME_DTYPE & operand_in(0, "indices", *_INDEX_DTYPES) & _WEIGHTED_SUMS,
        dtypes=PROMOTE,
        layout=CONTIGUOUS,
        accuracy=Accuracy.ACCUMULATING,
        recipes=(*ORDINARY, "large", "large mean"),
        domain=together(_ROWS, indices(2, lambda shapes, arguments: shapes[0][0]), _bags_in_order),
    ),
)
