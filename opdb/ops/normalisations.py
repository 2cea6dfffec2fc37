"""Normalisations."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from dtconform.opdb.families.normalisations import (
    ACROSS_CHANNELS,
    PER_GROUP,
    STATISTICAL,
    WITH_STATISTICS,
    normalisation,
    over_last_dims,
    per_batch,
    per_channel,
)
from dtconform.opdb.families.reductions import Dims, reduction
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import (
    CONTIGUOUS,
    CONVOLVED,
)
from dtconform.reference.typing_rules import (
    FLOATING,
    INEXACT,
    PROMOTE,
    operand_in,
)

aten = torch.ops.aten
_LAYER = "{0}, {normalized_shape}, {1}, {2}"
_STATISTICS_FIRST = ("TTTTT", "TTT--", "TTTT-", "TTT-T")
_STATISTICS_LAST = ("TTTTT", "T--TT", "TT-TT", "T-TTT")
_REQUIRED: dict[str, Any] = {"momentum": (0.1, 0.75), "eps": (1e-5, 0.1)}

OPS = (
    normalisation(F.layer_norm, over_last_dims(_LAYER), layout=CONTIGUOUS),
    normalisation(
        torch.native_layer_norm, over_last_dims(_LAYER, eps=_REQUIRED["eps"]), dtypes=WITH_STATISTICS, layout=CONTIGUOUS
    ),
    normalisation(
        F.rms_norm,
        over_last_dims("{0}, {normalized_shape}, {1}", ("TT", "T-")),
        FLOATING & operand_in(1, "weight", *dt.FLOATS),
    ),
    normalisation(F.group_norm, PER_GROUP),
    normalisation(F.instance_norm, per_channel("{0}, weight={1}, bias={2}")),
    normalisation(
        F.batch_norm,
        per_batch("{0}, {1}.clone(), {2}.clone(), {3}, {4}", _STATISTICS_FIRST, training=(LEFT_OUT, True)),
        variance=2,
    ),
    normalisation(
        aten._native_batch_norm_legit.default,
        per_batch(
            "{0}, {1}, {2}, (mean := {3}.clone()), (var := {4}.clone())",
            _STATISTICS_LAST,
            "(*{call}, mean, var)",
            training=(True, False),
            **_REQUIRED,
        ),
        dtypes=WITH_STATISTICS,
        variance=4,
    ),
    normalisation(
        aten._native_batch_norm_legit.no_stats,
        per_batch("", training=(True,), **_REQUIRED),
        dtypes=WITH_STATISTICS,
        name="_native_batch_norm_legit.no_stats",
    ),
    normalisation(
        aten._native_batch_norm_legit_no_training.default,
        per_batch("", _STATISTICS_LAST, **_REQUIRED),
        dtypes=WITH_STATISTICS,
        variance=4,
    ),
    normalisation(F.local_response_norm, ACROSS_CHANNELS, FLOATING),
    reduction(
        F.normalize,
        PROMOTE,
        INEXACT,
        Accuracy.SQUARING,
        dims=Dims.ONE,
        arguments={"p": (LEFT_OUT, 1.0, math.inf), "eps": (LEFT_OUT, 0.5)},
        layout=CONVOLVED,
        recipes=STATISTICAL,
    ),
)
