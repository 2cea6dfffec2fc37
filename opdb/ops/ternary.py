"""Elementwise ops of three operands."""

from typing import Any

import torch

from dtconform.opdb.families.pointwise import MODERATE, SCALAR_SECOND, pointwise
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import CONTIGUOUS
from dtconform.reference.promotion import Form
from dtconform.reference.typing_rules import (
    FIRST,
    INEXACT,
    NUMERIC,
    PROMOTE,
    REAL,
    Accepts,
    DtypeRule,
    TypedCall,
    operand_in,
)

_MASK = operand_in(0, "condition", dt.BOOL, dt.UINT8)
_WHERE_FORMS = ("MTT", "MTZ", "MZT", "MZZ", "MTS", "MST", "MSS")
_CLAMP_FORMS = ("TTT", "TT-", "T-T", "TZZ", "TSS", "TS-", "T-S")
_SCALED: dict[str, Any] = {"arguments": {"value": (LEFT_OUT, 2, -3)}, "recipes": MODERATE, "wide_scalars": True}
_SCALED_FORMS = ("TTT", "TTZ", "ZTT")
_TRUE_QUOTIENT = Accepts(
    "an inexact dividend or divisor", lambda call, computed: any(o.dtype.inexact for o in call.given[1:])
)


def _ends_agree(call: TypedCall, computed: dt.DType) -> bool:
    start, end, weight = call.given
    return start.dtype is end.dtype and (weight.form is not Form.TENSOR or weight.dtype is start.dtype)


_OF_TENSORS = DtypeRule(
    "promote the tensors",
    lambda rules, common, call: rules.result_type([o for o in call.given if o.form is not Form.SCALAR]),
)
_INTERPOLABLE = INEXACT & Accepts("dimensioned tensors of one dtype", _ends_agree)

OPS = (
    pointwise(torch.where, _WHERE_FORMS, PROMOTE, _MASK, Accuracy.EXACT),
    pointwise(torch.clamp, _CLAMP_FORMS, PROMOTE, REAL, Accuracy.SELECTION),
    *(pointwise(f, SCALAR_SECOND, PROMOTE, REAL, Accuracy.SELECTION) for f in (torch.clamp_min, torch.clamp_max)),
    pointwise(
        torch.masked_fill, ("TMS", "TMZ"), FIRST, operand_in(1, "mask", dt.BOOL), Accuracy.EXACT, layout=CONTIGUOUS
    ),
    pointwise(torch.lerp, ("TTT", "TTZ", "TTS"), _OF_TENSORS, _INTERPOLABLE, recipes=MODERATE, wide_scalars=True),
    pointwise(torch.addcmul, _SCALED_FORMS, PROMOTE, NUMERIC, **_SCALED),
    pointwise(torch.addcdiv, _SCALED_FORMS, PROMOTE, _TRUE_QUOTIENT, **_SCALED),
)
