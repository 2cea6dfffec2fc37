"""Attention."""

import numpy as np
import torch.nn.functional as F

from dtconform.opdb.domains import Drawn
from dtconform.opdb.entry import Op
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import DType
from dtconform.reference.layouts import (
    CONVOLVED,
    Shape,
)
from dtconform.reference.typing_rules import (
    FIRST,
    FLOATING,
    Accepts,
    TypedCall,
)

_MASK = 3


def _heads(batch: Shape, queries: int, keys: int, width: int, made: int = 0, mask: Shape = ()) -> Geometry:
    return geometry(
        (*batch, queries, width), (*batch, keys, width), (*batch, keys, made or width), mask or (queries, keys)
    )


def _operands_fit(call: TypedCall, computed: DType) -> bool:
    masks = {operand.dtype for operand in call.given[_MASK:]}
    allowed = set() if call.arguments.get("is_causal") else {dt.BOOL, dt.FLOAT32, computed}
    return masks <= allowed and all(operand.dtype is computed for operand in call.given[:_MASK])


def _some_key_is_visible(drawn: Drawn) -> None:
    """A fully masked row has no agreed result."""
    for mask in drawn.operands[_MASK:]:
        if mask.dtype.kind == "f":
            mask[..., 1:][mask[..., 1:] < -2] = -np.inf
        else:
            mask[..., 0] = 1


_INPUTS = Inputs(
    forms=("TTT", "TTTM", "TTTT"),
    usual=(_heads((2, 2), 5, 19, 8), _heads((2, 3), 7, 7, 19, mask=(2, 1, 7, 7)), _heads((2,), 3, 37, 4, made=5)),
    edges=(
        _heads((1, 1), 1, 1, 1),
        _heads((), 2, 3, 4),
        _heads((1, 2), 1, 37, 8),
        _heads((1, 2), 9, 4, 8, mask=(1, 2, 9, 4)),
        _heads((2, 2), 3, 16, 16, mask=(2, 1, 1, 16)),
        _heads((1, 2), 3, 5, 8, made=3),
        geometry((1, 4, 3, 8), (1, 2, 5, 8), (1, 2, 5, 8), (3, 5), enable_gqa=True),
        _heads((0, 2), 3, 5, 4),
        # More keys than one block of a fused kernel holds.
        _heads((1, 1), 2, 531, 2),
    ),
    arguments={"is_causal": (LEFT_OUT, True), "scale": (LEFT_OUT, 0.3)},
    terms=lambda shapes, arguments: sum(shapes[1][-2:]),
    resizable=False,
)

OPS = (
    Op(
        function=F.scaled_dot_product_attention,
        inputs=_INPUTS,
        accepts=FLOATING & Accepts("of one dtype, with a mask of that, bool or float32 unless causal", _operands_fit),
        dtypes=FIRST,
        layout=CONVOLVED,
        accuracy=Accuracy.ACCUMULATING,
        mixed_precision=True,
        recipes=ORDINARY,
        domain=_some_key_is_visible,
    ),
)
