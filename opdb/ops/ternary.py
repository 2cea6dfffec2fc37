"""Elementwise ops that choose among their operands."""

import torch

from dtconform.opdb.families.pointwise import SCALAR_SECOND, pointwise
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.typing_rules import PROMOTE, REAL, operand_in

_MASK = operand_in(0, "condition", dt.BOOL, dt.UINT8)
_WHERE_FORMS = ("MTT", "MTZ", "MZT", "MZZ", "MTS", "MST", "MSS")
_CLAMP_FORMS = ("TTT", "TT-", "T-T", "TZZ", "TSS", "TS-", "T-S")

OPS = (
    pointwise(torch.where, _WHERE_FORMS, PROMOTE, _MASK, Accuracy.EXACT),
    pointwise(torch.clamp, _CLAMP_FORMS, PROMOTE, REAL, Accuracy.SELECTION),
    *(pointwise(f, SCALAR_SECOND, PROMOTE, REAL, Accuracy.SELECTION) for f in (torch.clamp_min, torch.clamp_max)),
)
