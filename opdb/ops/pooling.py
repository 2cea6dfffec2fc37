"""Pooling."""

from dataclasses import replace
from typing import Any

import torch.nn.functional as F

from dtconform.opdb.families.operand_ranges import each_of, positive
from dtconform.opdb.families.pooling import adaptive, averaging, maximising, unpadded, windowed
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference import dtypes as dt
from dtconform.reference.typing_rules import (
    FLOATING,
    REAL_NUMERIC,
    WITH_INDICES,
    Accepts,
)

_FLOAT_OR_INT64 = Accepts(
    "float or int64", lambda call, computed: FLOATING.holds(call, computed) or computed is dt.INT64
)
_COUNTING: dict[str, Any] = {"count_include_pad": (LEFT_OUT, False)}
_DIVIDING: dict[str, Any] = {**_COUNTING, "divisor_override": (LEFT_OUT, 3)}
# These indices point into a flattened plane, not along a dimension.
_WITH_POSITIONS = replace(WITH_INDICES, indices=None)

OPS = (
    averaging(F.avg_pool1d, windowed(1, **_COUNTING), _FLOAT_OR_INT64),
    averaging(F.avg_pool2d, windowed(2, **_DIVIDING), _FLOAT_OR_INT64),
    averaging(F.avg_pool3d, windowed(3, **_DIVIDING), _FLOAT_OR_INT64),
    averaging(F.adaptive_avg_pool1d, adaptive(1)),
    averaging(F.adaptive_avg_pool2d, adaptive(2)),
    averaging(F.adaptive_avg_pool3d, adaptive(3)),
    averaging(F.lp_pool2d, unpadded(windowed(2, norm_type=(2, 1, 1.5))), recipes=ORDINARY, domain=each_of(positive, 0)),
    maximising(F.max_pool1d, windowed(1, dilates=True)),
    maximising(F.max_pool2d, windowed(2, dilates=True), REAL_NUMERIC),
    maximising(F.max_pool3d, windowed(3, dilates=True), REAL_NUMERIC),
    maximising(F.max_pool2d_with_indices, windowed(2, dilates=True), REAL_NUMERIC, _WITH_POSITIONS),
    maximising(F.adaptive_max_pool1d, adaptive(1)),
    maximising(F.adaptive_max_pool2d, adaptive(2)),
)
