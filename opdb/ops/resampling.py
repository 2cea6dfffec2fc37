"""Resampling. No position falls on a pixel or between two, where rounding would decide, unless it is exact."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch.nn.functional as F

from dtconform.opdb.entry import Op
from dtconform.opdb.families.operand_ranges import each_of
from dtconform.opdb.inputs import LEFT_OUT, Geometry, Inputs, geometry
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference.accuracy import Accuracy, Array
from dtconform.reference.layouts import (
    CONTIGUOUS,
    CONVOLVED,
)
from dtconform.reference.typing_rules import (
    FLOATING,
    PROMOTE,
    SAME_DTYPE,
    Accepts,
)

# Odd lengths become even ones with no common factor. With aligned corners, the step is a power of two.
_LINE, _IMAGE, _VOLUME = (2, 3, 19), (2, 3, 5, 7), (1, 2, 3, 5, 7)
_SIZES = {_LINE: (34,), _IMAGE: (8, 10), _VOLUME: (4, 2, 10)}
_INTERPOLATING = {"linear": _LINE, "bilinear": _IMAGE, "bicubic": _IMAGE, "trilinear": _VOLUME}
_INTERPOLATIONS = Inputs(
    forms=("T",),
    usual=(
        geometry(_IMAGE, scale_factor=2.0),
        geometry((2, 19, 3, 5), size=(4, 6), mode="bilinear"),
        geometry(_IMAGE, size=_SIZES[_IMAGE], mode="nearest-exact"),
        *(geometry(shape, size=_SIZES[shape], mode=mode) for mode, shape in _INTERPOLATING.items()),
    ),
    edges=(
        geometry((1, 1, 1, 1), size=2, mode="bilinear"),
        geometry(_IMAGE, size=(5, 7), mode="bilinear"),
        *(geometry(shape, size=size, mode=mode) for shape, size in _SIZES.items() for mode in ("nearest", "area")),
        geometry(_IMAGE, scale_factor=(0.7, 1.7)),
        geometry(_LINE, scale_factor=1.6, mode="nearest-exact"),
        geometry(_VOLUME, scale_factor=2.0, mode="nearest-exact"),
        *(geometry(shape, scale_factor=1.7, mode=mode) for mode, shape in _INTERPOLATING.items()),
        *(
            geometry(shape, size=tuple(2 * n - 1 for n in shape[2:]), mode=mode, align_corners=True)
            for mode, shape in _INTERPOLATING.items()
        ),
        geometry(_IMAGE, scale_factor=0.9, mode="bilinear", recompute_scale_factor=True),
        *(geometry(_IMAGE, size=(2, 4), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")),
        geometry((0, 3, 5, 7), scale_factor=2.0),
    ),
    # A position's rounding error grows with its size, as a sum's does with its terms.
    terms=lambda shapes, arguments: 4 * sum(shapes[0][2:]),
    resizable=False,
)

_ALIGNED = {"align_corners": (False, True)}
_SAMPLES = Inputs(
    forms=("TT",),
    usual=(
        geometry(_IMAGE, (2, 3, 7, 2)),
        geometry((2, 2, 6, 4), (2, 4, 5, 2), mode="nearest"),
    ),
    edges=(
        geometry((1, 1, 2, 2), (1, 1, 1, 2)),
        geometry(_IMAGE, (2, 3, 7, 2), mode="bicubic"),  # its 16 taps take compilers many seconds
        geometry((1, 19, 3, 4), (1, 1, 37, 2)),
        geometry(_VOLUME, (1, 2, 3, 4, 3)),
        geometry(_VOLUME, (1, 2, 3, 4, 3), mode="nearest"),
        geometry((0, 3, 5, 7), (0, 2, 2, 2)),
    ),
    arguments={"padding_mode": (LEFT_OUT, "border", "reflection"), **_ALIGNED},
    terms=_INTERPOLATIONS.terms,
    resizable=False,
)


def _grid(*size: int) -> Geometry:
    return geometry((size[0], len(size) - 2, len(size) - 1), size=size)


# Even lengths have no centre, whose coordinate may be zero or nearly so.
_GRIDS = Inputs(
    forms=("T",),
    usual=(_grid(2, 3, 4, 10), _grid(3, 1, 6, 18)),
    edges=(
        _grid(1, 1, 2, 2),
        _grid(1, 1, 2, 38),
        _grid(1, 2, 34, 2),
        _grid(2, 1, 2, 4, 6),
        _grid(1, 1, 2, 2, 2),
        _grid(19, 1, 2, 4),
        _grid(1, 1, 16, 16),
    ),
    arguments=_ALIGNED,
    terms=lambda shapes, arguments: sum(arguments["size"][2:]),
    resizable=False,
)


def _off_the_pixels(values: Array) -> Array:
    """Odd multiples of 1/64, which every float dtype holds, up to a quarter outside the image."""
    steps = (np.floor(values.real * 37) + 29 * np.arange(values.size).reshape(values.shape)) % 80
    return (2 * steps + 1) / 64 - 1.25


def _resampling(function: Callable[..., Any], inputs: Inputs, accepts: Accepts = FLOATING, **facts: Any) -> Op:
    """Values are finite, since a weight of zero may be applied or skipped."""
    rules = {"dtypes": PROMOTE, "layout": CONVOLVED, "accuracy": Accuracy.ACCUMULATING, "recipes": ORDINARY, **facts}
    return Op(function=function, inputs=inputs, accepts=accepts, **rules)


OPS = (
    _resampling(F.interpolate, _INTERPOLATIONS),
    _resampling(F.grid_sample, _SAMPLES, FLOATING & SAME_DTYPE, domain=each_of(_off_the_pixels, 1), layout=CONTIGUOUS),
    _resampling(F.affine_grid, _GRIDS, layout=CONTIGUOUS),
)
