"""Matrix multiplications and convolutions."""

from typing import Any

import torch
import torch.nn.functional as F

from dtconform.opdb.families.products import OPTIONAL_BIAS, contraction, convolution, matmul, outer_product
from dtconform.opdb.inputs import LEFT_OUT, geometry
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER

_SCALED = {"alpha": (LEFT_OUT, 2), "beta": (LEFT_OUT, -3, 0)}
_ADDING: dict[str, Any] = {"forms": ("TTT",), "left": 1, "arguments": _SCALED}


OPS = (
    matmul(torch.mm, lambda m, k, n: [(m, k), (k, n)]),
    matmul(torch.bmm, lambda m, k, n: [(2, m, k), (2, k, n)]),
    matmul(torch.mv, lambda m, k, n: [(m, k), (k,)]),
    matmul(torch.dot, lambda m, k, n: [(k,), (k,)]),
    matmul(
        torch.matmul,
        lambda m, k, n: [(m, k), (k, n)],
        lambda m, k, n: [(2, m, k), (k, n)],
        lambda m, k, n: [(k,), (k, n)],
        lambda m, k, n: [(k,), (2, k, n)],
        lambda m, k, n: [(2, m, k), (k,)],
        lambda m, k, n: [(2, 1, m, k), (4, k, n)],
        layout=AS_EAGER,
    ),
    matmul(
        torch.addmm,
        lambda m, k, n: [(m, n), (m, k), (k, n)],
        lambda m, k, n: [(n,), (m, k), (k, n)],
        lambda m, k, n: [(m, 1), (m, k), (k, n)],
        **_ADDING,
    ),
    matmul(
        torch.baddbmm,
        lambda m, k, n: [(2, m, n), (2, m, k), (2, k, n)],
        lambda m, k, n: [(n,), (2, m, k), (2, k, n)],
        **_ADDING,
    ),
    matmul(
        torch.addbmm,
        lambda m, k, n: [(m, n), (2, m, k), (2, k, n)],
        lambda m, k, n: [(m, 1), (2, m, k), (2, k, n)],
        terms=lambda shapes, arguments: shapes[1][0] * shapes[1][2],
        fuses=False,
        **_ADDING,
    ),
    matmul(
        torch.addmv, lambda m, k, n: [(m,), (m, k), (k,)], lambda m, k, n: [(1,), (m, k), (k,)], fuses=False, **_ADDING
    ),
    matmul(torch.vdot, lambda m, k, n: [(k,), (k,)], fuses=False),
    matmul(torch.inner, lambda m, k, n: [(m, k), (n, k)], lambda m, k, n: [(2, m, k), (k,)], fuses=False),
    matmul(
        F.bilinear,
        lambda m, k, n: [(m, k or 1), (m, n), (2, k or 1, n), (2,)],
        forms=("TTTT", "TTT-"),
        terms=lambda shapes, arguments: shapes[0][-1] * shapes[1][-1],
        fuses=False,
    ),
    outer_product(torch.outer, lambda m, k, n: [(m,), (k,)]),
    # On some strides, eager fails in a view of its own.
    outer_product(
        torch.kron,
        lambda m, k, n: [(m, 1), (2, k)],
        lambda m, k, n: [(2, 3), (2, k)],
        lambda m, k, n: [(m,), (2, k)],
        passing="{0}.contiguous(), {1}.contiguous()",
    ),
    outer_product(
        torch.addr,
        lambda m, k, n: [(m, k), (m,), (k,)],
        lambda m, k, n: [(k,), (m,), (k,)],
        accuracy=Accuracy.SUMMING,
        **_ADDING,
    ),
    contraction(
        torch.tensordot,
        geometry((3, 4, 9), (4, 9, 5)),
        geometry((3, 37), (37, 2, 5), dims=1),
        geometry((3, 4, 9), (9, 5, 4), dims=((1, 2), (2, 0))),
        edges=(
            geometry((2,), (2,), dims=1),
            geometry((3, 37), (3, 37)),
            geometry((3,), (19,), dims=0),
            geometry((3, 0), (0, 5), dims=1),
            geometry((0, 3), (5, 3), dims=((-1,), (-1,))),
        ),
    ),
    contraction(
        torch.einsum,
        geometry((3, 37), (37, 5), equation="ij,jk->ik"),
        geometry((2, 3, 19), (2, 5, 19), equation="bqd,bkd->bkq"),
        geometry((2, 3, 4, 7), (7, 4), equation="...ij,ji"),
        edges=(
            geometry((2,), (2,), equation="i,i"),
            geometry((3, 37), (3, 37), equation="bi,bi->b"),
            geometry((7, 7), (7, 5), equation="ii,ij->j"),
            geometry((1, 3, 19), (4, 19, 5), equation="bij,bjk->bik"),
            geometry((0, 3), (3, 5), equation="ij,jk"),
        ),
        passing="{equation}, {0}, {1}",
    ),
    matmul(
        F.linear,
        lambda m, k, n: [(m, k), (n, k), (n,)],
        lambda m, k, n: [(2, m, k), (n, k), (n,)],
        lambda m, k, n: [(k,), (n, k), (n,)],
        forms=OPTIONAL_BIAS,
    ),
    convolution(torch.conv1d, rank=1),
    convolution(torch.conv2d, rank=2),
    convolution(torch.conv3d, rank=3),
    convolution(torch.conv_transpose1d, rank=1, transposed=True, fuses=False),
    convolution(torch.conv_transpose2d, rank=2, transposed=True),
    convolution(torch.conv_transpose3d, rank=3, transposed=True, fuses=False),
)
