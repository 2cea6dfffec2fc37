"""Padding, and cutting images into patches and joining them again."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch.nn.functional as F

from dtconform.opdb.entry import Op
from dtconform.opdb.inputs import Geometry, Inputs, geometry
from dtconform.opdb.recipes import MOVED
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import Category
from dtconform.reference.layouts import (
    CONTIGUOUS,
    CONVOLVED,
    Shape,
)
from dtconform.reference.typing_rules import (
    ANY,
    PROMOTE,
    computing_in,
)

_IMAGES = {(2, 3): (2, 3, 37), (1, 2, 3, 0): (2, 5, 4, 7), (1, 2, 0, 1, 2, 1): (2, 3, 3, 4, 5)}
_COPYING = ("reflect", "replicate", "circular")
_PADS = Inputs(
    forms=("T",),
    usual=(
        geometry((3, 37), pad=(2, 3)),
        geometry((2, 5, 4, 7), pad=(1, 2, 3, 0), value=2.5),
        *(geometry(shape, pad=pad, mode=mode) for mode in _COPYING for pad, shape in _IMAGES.items()),
    ),
    edges=(
        geometry((1,), pad=(1, 0), value=7),
        geometry((3, 37), pad=(0, 0)),
        geometry((3, 37), pad=(-2, 3, 1, -1), value=0.1),
        geometry((2, 3, 4), pad=(1, 2, 0, 1, 2, 1), value=1),
        geometry((3, 0), pad=(1, 2), value=3),
        geometry((2, 4), pad=(3, 3), mode="reflect"),
        geometry((2, 1), pad=(5, 2), mode="replicate"),
        geometry((2, 4), pad=(4, 4), mode="circular"),
        *(geometry((2, 5, 7), pad=(-1, 2, 1, -2), mode=mode) for mode in _COPYING),
        geometry((0, 2, 5), pad=(1, 2), mode="reflect"),
    ),
    resizable=False,
)

# An image's shape, a patch's, the number of patches, and how they lie.
_Patches = tuple[Shape, Shape, int, dict[str, Any]]
_USUAL_PATCHES: tuple[_Patches, ...] = (
    ((2, 3, 5, 7), (2, 3), 20, {}),
    ((2, 2, 7, 9), (3, 3), 20, {"stride": 2, "padding": 1}),
)
_EDGE_PATCHES: tuple[_Patches, ...] = (
    ((1, 1, 1, 1), (1, 1), 1, {}),
    ((1, 2, 3, 4), (3, 4), 1, {}),
    ((2, 4, 6), (2, 2), 6, {"stride": 2}),
    ((1, 2, 6, 7), (2, 2), 20, {"dilation": 2}),
    ((1, 2, 5, 9), (2, 2), 12, {"stride": (1, 4), "padding": (1, 0)}),
    ((0, 2, 3, 3), (2, 2), 4, {}),
)


def _image(image: Shape, patch: Shape, count: int, arguments: Mapping[str, Any]) -> Geometry:
    return geometry(image, kernel_size=patch, **arguments)


def _columns(image: Shape, patch: Shape, count: int, arguments: Mapping[str, Any]) -> Geometry:
    shape = (*image[:-3], image[-3] * math.prod(patch), count)
    return geometry(shape, output_size=image[-2:], kernel_size=patch, **arguments)


def _patching(function: Callable[..., Any], shaped: Callable[..., Geometry], **facts: Any) -> Op:
    usual, edges = (tuple(shaped(*patches) for patches in group) for group in (_USUAL_PATCHES, _EDGE_PATCHES))
    inputs = Inputs(
        forms=("T",),
        usual=usual,
        edges=edges,
        resizable=False,
        terms=lambda shapes, given: math.prod(given["kernel_size"]),
    )
    accepts = computing_in("not integer", Category.BOOL, Category.FLOAT, Category.COMPLEX)
    return Op(function=function, inputs=inputs, accepts=accepts, dtypes=PROMOTE, layout=CONTIGUOUS, **facts)


OPS = (
    Op(
        function=F.pad,
        inputs=_PADS,
        accepts=ANY,
        dtypes=PROMOTE,
        layout=CONVOLVED,
        accuracy=Accuracy.EXACT,
        recipes=MOVED,
    ),
    _patching(F.unfold, _image, accuracy=Accuracy.EXACT, recipes=MOVED, name="unfold"),
    _patching(F.fold, _columns, accuracy=Accuracy.SUMMING, rounds_each_step=True),
)
