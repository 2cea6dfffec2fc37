"""Discrete Fourier transforms."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import fft

from dtconform.opdb.entry import Op
from dtconform.opdb.families.operand_ranges import each_of, nonzero
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.opdb.recipes import MOVED, ORDINARY
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import (
    AS_EAGER,
    CONVOLVED,
    Shape,
)
from dtconform.reference.typing_rules import (
    ANY,
    INT_TO_FLOAT,
    PROMOTE,
    REAL,
    TO_REAL_FLOAT,
    Accepts,
    DtypeRule,
)

_TO_COMPLEX = replace(
    INT_TO_FLOAT, name="integers to float, real to complex", returns=lambda computed, call: (computed.complex,)
)
_WIDE = Accepts("no 16-bit float", lambda call, computed: computed.real.bits >= 32)
_REAL_SIGNAL = _WIDE & REAL

# The usual geometries and the edges. Lengths are powers of two, composite and prime, which take different algorithms.
_Geometries = tuple[tuple[Geometry, ...], tuple[Geometry, ...]]
_ONE_DIM: _Geometries = (
    (geometry((3, 16)), geometry((37,)), geometry((2, 15, 3), dim=1)),
    (
        geometry((2,)),
        geometry((1,), n=1),
        geometry((3, 12), n=7),
        geometry((3, 7), n=16),
        geometry((6, 5), n=9, dim=0),
        geometry((1024,)),
    ),
)
_TWO_DIMS: _Geometries = (
    (geometry((6, 8)), geometry((2, 5, 7)), geometry((2, 4, 3, 5), dim=(1, 3))),
    (
        geometry((2, 2)),
        geometry((1, 37)),
        geometry((6, 8), s=(3, 5)),
        geometry((2, 3, 5), s=(4, 8)),
        geometry((5, 6), dim=(1, 0)),
    ),
)
_ANY_DIMS: _Geometries = (_TWO_DIMS[0], (*_TWO_DIMS[1], geometry((19,)), geometry((3, 4, 5), dim=(1,))))
_SHIFTS = Inputs(
    forms=("T",),
    usual=(geometry((37,)), geometry((4, 19)), geometry((2, 5, 7), dim=(1, 2))),
    edges=(geometry((1,)), geometry((2,)), geometry((5, 8), dim=0), geometry((3, 37), dim=-1), geometry((0, 3))),
)


def _transformed(shapes: Sequence[Shape], arguments: Mapping[str, Any]) -> int:
    """A fast transform's error grows with the logarithm of its length."""
    return 4 * math.prod(shapes[0]).bit_length()


def _transform(
    function: Callable[..., Any], geometries: _Geometries, dtypes: DtypeRule, accepts: Accepts = _WIDE
) -> Op:
    usual, edges = geometries
    arguments = {"norm": (LEFT_OUT, "ortho", "forward")}
    inputs = Inputs(forms=("T",), usual=usual, edges=edges, arguments=arguments, terms=_transformed, resizable=False)
    rules: dict[str, Any] = {"layout": AS_EAGER, "accuracy": Accuracy.ACCUMULATING, "recipes": (*ORDINARY, "large")}
    # A sparse signal has results that are exactly zero in one algorithm and only nearly so in another.
    return Op(function=function, inputs=inputs, accepts=accepts, dtypes=dtypes, domain=each_of(nonzero, 0), **rules)


OPS = (
    *(_transform(function, _ONE_DIM, _TO_COMPLEX) for function in (fft.fft, fft.ifft)),
    *(_transform(function, _ONE_DIM, _TO_COMPLEX, _REAL_SIGNAL) for function in (fft.rfft, fft.ihfft)),
    *(_transform(function, _ONE_DIM, TO_REAL_FLOAT) for function in (fft.irfft, fft.hfft)),
    *(_transform(function, _TWO_DIMS, _TO_COMPLEX) for function in (fft.fft2, fft.ifft2)),
    _transform(fft.rfft2, _TWO_DIMS, _TO_COMPLEX, _REAL_SIGNAL),
    _transform(fft.irfft2, _TWO_DIMS, TO_REAL_FLOAT),
    _transform(fft.fftn, _ANY_DIMS, _TO_COMPLEX),
    _transform(fft.rfftn, _ANY_DIMS, _TO_COMPLEX, _REAL_SIGNAL),
    *(
        Op(
            function=function,
            inputs=_SHIFTS,
            accepts=ANY,
            dtypes=PROMOTE,
            layout=CONVOLVED,
            accuracy=Accuracy.EXACT,
            recipes=MOVED,
        )
        for function in (fft.fftshift, fft.ifftshift)
    ),
)
