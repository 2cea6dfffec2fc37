"""Activation functions."""

import torch
import torch.nn.functional as F

from dtconform.opdb.families.movement import IMAGE, moved
from dtconform.opdb.families.pointwise import unary
from dtconform.opdb.families.reductions import along_dim
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import RECIPES
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER, CONTIGUOUS
from dtconform.reference.typing_rules import (
    FLOATING,
    INEXACT,
    INT_TO_FLOAT,
    NO_BOOL_OPERAND,
    PROMOTE,
    REAL_NUMERIC,
    SAME_DTYPE,
    Accepts,
)

SMOOTH, SELECTION = Accuracy.SMOOTH, Accuracy.SELECTION

_LIMITS = {"min_val": (LEFT_OUT, 0.0, -2.5), "max_val": (LEFT_OUT, 6.0, 2.7)}
_LIMITS_FIT = Accepts(
    "a negative limit needs a signed dtype",
    lambda call, computed: computed.signed or call.arguments.get("min_val", -1) >= 0,
)
_LAMBDA = {"lambd": (LEFT_OUT, 2.0, 0.0)}

OPS = (
    unary(torch.relu, PROMOTE, REAL_NUMERIC, SELECTION),
    unary(F.relu6, PROMOTE, REAL_NUMERIC, SELECTION),
    unary(F.hardtanh, PROMOTE, REAL_NUMERIC & _LIMITS_FIT, SELECTION, arguments=_LIMITS),
    unary(
        F.threshold,
        PROMOTE,
        REAL_NUMERIC,
        SELECTION,
        name="threshold",
        arguments={"threshold": (2, 0, 0.5), "value": (7, 0.1)},
    ),
    unary(F.gelu, PROMOTE, FLOATING, arguments={"approximate": (LEFT_OUT, "tanh")}),
    unary(F.silu, PROMOTE, INEXACT),
    *(unary(function, PROMOTE, FLOATING, arguments={"alpha": (LEFT_OUT, 0.3)}) for function in (F.elu, F.celu)),
    unary(F.leaky_relu, PROMOTE, FLOATING, arguments={"negative_slope": (LEFT_OUT, 0.2, 3.0)}),
    unary(F.softplus, PROMOTE, FLOATING, arguments={"beta": (LEFT_OUT, 2.0), "threshold": (LEFT_OUT, 1.7)}),
    *(unary(function, PROMOTE, FLOATING) for function in (F.selu, F.mish, F.hardswish, F.hardsigmoid)),
    unary(F.hardshrink, PROMOTE, FLOATING, SELECTION, arguments=_LAMBDA),
    unary(F.softshrink, PROMOTE, FLOATING, arguments=_LAMBDA),
    *(unary(function, INT_TO_FLOAT, NO_BOOL_OPERAND, layout=AS_EAGER) for function in (F.tanhshrink, F.softsign)),
    unary(F.logsigmoid, PROMOTE, FLOATING, name="logsigmoid", layout=CONTIGUOUS),
    along_dim(F.softmin, PROMOTE, FLOATING & NO_BOOL_OPERAND),
    moved(
        F.prelu,
        g((37,), (1,)),
        g((3, 37), (37,)),
        g((2, 3, 19), (3,)),
        g(IMAGE, (5,)),
        edges=(g((1,), (1,)), g((), ()), g(IMAGE, (1,)), g((0, 3), (3,))),
        forms=("TT",),
        accepts=SAME_DTYPE & FLOATING,
        accuracy=SMOOTH,
        recipes=tuple(RECIPES),
    ),
    moved(
        F.glu,
        g((74,)),
        g((3, 74)),
        g((6, 37), dim=0),
        g((2, 10, 3, 7), dim=1),
        edges=(g((2,)), g((37, 2)), g((0, 4))),
        accepts=FLOATING,
        accuracy=SMOOTH,
        recipes=tuple(RECIPES),
    ),
)
