"""Matrix multiplications and convolutions."""

import torch
import torch.nn.functional as F

from dtconform.opdb.families.products import OPTIONAL_BIAS, convolution, matmul
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.reference.layouts import AS_EAGER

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
        forms=("TTT",),
        left=1,
        arguments={"alpha": (LEFT_OUT, 2), "beta": (LEFT_OUT, -3, 0)},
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
    convolution(torch.conv_transpose2d, rank=2, transposed=True),
)
