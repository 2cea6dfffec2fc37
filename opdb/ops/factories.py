"""Factories of constants, ranges and uninitialised tensors."""

import torch

from dtconform.opdb.families.factories import INT64_UNLESS_ASKED, factory, like, new, sized
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import LayoutRule
from dtconform.reference.typing_rules import NUMERIC, REAL_NUMERIC, Accepts, DtypeRule

RANDOM, SMOOTH = Accuracy.RANDOM, Accuracy.SMOOTH

_DEFAULT = DtypeRule("the default dtype", lambda rules, common, call: rules.inexact(dt.BOOL))
_OF_BOUNDS = DtypeRule(
    "int64, or the default dtype from a float bound",
    lambda rules, common, call: common if float in map(type, call.arguments.values()) else dt.INT64,
)
_INDEX_DTYPE = Accepts("int64 or int32", lambda call, computed: computed in (dt.INT64, dt.INT32))
_WHOLE_BOUNDS = Accepts(
    "whole bounds for an integer dtype",
    lambda call, computed: computed.inexact or all(call.arguments.get(n, 0) % 1 == 0 for n in ("start", "end", "step")),
)
_AS_ASKED = LayoutRule("the asked strides", lambda operands, shape, arguments: arguments["stride"])
_STRIDED = (((3, 37), (1, 3)), ((3, 37), (40, 1)), ((2, 5, 3, 7), (105, 1, 35, 5)), ((37,), (2,)), ((), ()))
_TRIANGLES = (g(row=7, col=7), g(row=3, col=37), g(row=37, col=3))

OPS = (
    *(sized(function) for function in (torch.zeros, torch.ones)),
    *(like(function) for function in (torch.zeros_like, torch.ones_like)),
    *(new(function) for function in (torch.Tensor.new_zeros, torch.Tensor.new_ones)),
    sized(torch.full, forms=("SD", "S"), passing="{size}, {0}"),
    like(torch.full_like, forms=("TS", "TSD")),
    new(torch.Tensor.new_full, forms=("TS", "TSD"), passing="{0}, {size}, {1}"),
    factory(torch.scalar_tensor, g(), forms=("SD", "S"), dtypes=_DEFAULT),
    sized(torch.empty, accuracy=RANDOM),
    like(torch.empty_like, accuracy=RANDOM),
    new(torch.Tensor.new_empty, accuracy=RANDOM),
    factory(
        torch.empty_strided,
        *(g(size=size, stride=stride) for size, stride in _STRIDED),
        layout=_AS_ASKED,
        accuracy=RANDOM,
    ),
    factory(torch.eye, g(n=19), g(n=3, m=37), g(n=37, m=3), edges=(g(n=1), g(n=0), g(n=3, m=0))),
    *(
        factory(
            f,
            *_TRIANGLES,
            edges=(g(row=1, col=1), g(row=0, col=3)),
            arguments={"offset": (LEFT_OUT, 1, -2, 40)},
            dtypes=INT64_UNLESS_ASKED,
            accepts=_INDEX_DTYPE,
        )
        for f in (torch.tril_indices, torch.triu_indices)
    ),
    # Ranges stay within every dtype, and away from zero, where their steps would cancel.
    factory(
        torch.arange,
        g(end=37),
        g(start=3, end=120, step=3),
        g(start=0.5, end=55.2, step=1.1),
        edges=(g(end=1), g(end=0), g(start=5, end=69), g(start=100, end=2, step=-3), g(end=37.0)),
        dtypes=_OF_BOUNDS,
        accepts=REAL_NUMERIC & _WHOLE_BOUNDS,
        accuracy=SMOOTH,
    ),
    factory(
        torch.linspace,
        g(start=1, end=100, steps=37),
        g(start=0.5, end=33.5, steps=67),
        g(start=120, end=3, steps=19),
        edges=(g(start=2, end=9, steps=1), g(start=2, end=9, steps=2), g(start=2, end=9, steps=0)),
        accepts=NUMERIC,
        accuracy=SMOOTH,
    ),
    # No power is near an integer, to which its truncation would be sensitive.
    factory(
        torch.logspace,
        g(start=0.1, end=1.9, steps=36),
        g(start=6.7, end=0.2, steps=20, base=2.0),
        edges=(g(start=0.5, end=1.5, steps=1), g(start=0.5, end=1.5, steps=2), g(start=0.5, end=1.5, steps=0)),
        accepts=NUMERIC,
        accuracy=SMOOTH,
    ),
)
