"""Copies that reorder, repeat or blank out elements."""

import torch

from dtconform.opdb.families.movement import IMAGE, moved
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.reference.layouts import CONTIGUOUS

_MATRICES = (g((19, 19)), g((3, 37)), g((37, 3)), g(IMAGE))
_SMALL_MATRICES = (g((1, 1)), g((1, 37)), g((3, 0)))
_DIAGONALS = {"diagonal": (LEFT_OUT, 1, -2, 40)}

OPS = (
    moved(
        torch.flip,
        g((67,), dims=(0,)),
        g((3, 37), dims=(-1,)),
        g(IMAGE, dims=(1, 3)),
        edges=(g((1,), dims=(0,)), g((3, 37), dims=()), g((3, 0), dims=(0, 1))),
    ),
    moved(
        torch.roll,
        g((67,), shifts=5),
        g((3, 37), shifts=-40),
        g(IMAGE, shifts=(2, -1), dims=(1, 3)),
        edges=(g((1,), shifts=1), g((3, 37), shifts=37, dims=1), g((3, 0), shifts=1, dims=0)),
    ),
    moved(torch.rot90, g((3, 37)), g(IMAGE, dims=(3, 1)), edges=_SMALL_MATRICES, arguments={"k": (LEFT_OUT, 2, -1, 4)}),
    moved(
        torch.Tensor.repeat,
        g((37,), repeats=(3,)),
        g((3, 19), repeats=(2, 1, 2)),
        g(IMAGE, repeats=(1, 2, 1, 2)),
        edges=(g((1,), repeats=(1,)), g((), repeats=(37,)), g((3,), repeats=(0, 2))),
        layout=CONTIGUOUS,
    ),
    moved(
        torch.tile,
        g((37,), dims=(2, 3)),
        g(IMAGE, dims=(2,)),
        edges=(g((1,), dims=(1,)), g((), dims=(37,)), g((3, 0), dims=(2, 2))),
        layout=CONTIGUOUS,
    ),
    moved(
        torch.repeat_interleave,
        g((37,), repeats=2),
        g((3, 19), repeats=3),
        g(IMAGE, repeats=2, dim=1),
        edges=(g((1,), repeats=1), g((), repeats=37), g((3,), repeats=0)),
    ),
    *(
        moved(f, *_MATRICES, edges=_SMALL_MATRICES, arguments=_DIAGONALS, layout=CONTIGUOUS)
        for f in (torch.tril, torch.triu)
    ),
    moved(
        torch.diag,
        g((19,)),
        g((19, 19)),
        g((5, 37)),
        edges=(g((1,)), g((0,)), *_SMALL_MATRICES),
        arguments={"diagonal": (LEFT_OUT, 1, -2)},
    ),
    moved(
        torch.diag_embed,
        g((19,)),
        g((3, 7)),
        g((2, 3, 5), dim1=2, dim2=0),
        edges=(g((1,)), g((0,))),
        arguments={"offset": (LEFT_OUT, 1, -2)},
        layout=CONTIGUOUS,
    ),
    moved(
        torch.channel_shuffle,
        g((2, 6, 3, 7), groups=2),
        g((2, 12, 5, 3), groups=3),
        edges=(g((1, 1, 1, 1), groups=1), g((2, 6, 19), groups=3), g((0, 4, 2, 2), groups=2)),
    ),
    moved(
        torch.pixel_shuffle,
        g((2, 8, 3, 7), upscale_factor=2),
        g((9, 5, 7), upscale_factor=3),
        edges=(g((1, 4, 1, 1), upscale_factor=2), g(IMAGE, upscale_factor=1), g((0, 4, 2, 2), upscale_factor=2)),
    ),
    moved(
        torch.pixel_unshuffle,
        g((2, 3, 6, 14), downscale_factor=2),
        g((2, 9, 15), downscale_factor=3),
        edges=(g((1, 1, 2, 2), downscale_factor=2), g(IMAGE, downscale_factor=1)),
    ),
)
