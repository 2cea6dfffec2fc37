"""Linear algebra, wherever the result is unique."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import linalg

from dtconform.opdb.domains import Drawn
from dtconform.opdb.entry import Op
from dtconform.opdb.families.linalg import (
    LAPACK,
    OBLONG,
    dominant,
    hermitian,
    invertible,
    matrices,
    matrix_function,
    positive_definite,
    systems,
    within_one,
)
from dtconform.opdb.families.operand_ranges import each_of
from dtconform.opdb.families.products import matmul
from dtconform.opdb.families.reductions import WITH_DTYPE, reduction
from dtconform.opdb.inputs import LEFT_OUT, Inputs, geometry
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.dtypes import DType
from dtconform.reference.layouts import (
    AS_EAGER,
    CONTIGUOUS,
)
from dtconform.reference.typing_rules import (
    INEXACT,
    NUMERIC,
    PROMOTE,
    SAME_DTYPE,
    TO_REAL,
    Accepts,
    DtypeRule,
    TypedCall,
)

_FLAG = (LEFT_OUT, True)
_SIGN_AND_LOGARITHM = DtypeRule(
    "promote, then complex to real", returns=lambda computed, call: (computed, computed.real), several=True
)


def _is_widened(call: TypedCall, computed: DType) -> bool:
    own = call.given[0].dtype
    return own is computed or (own.category is computed.category and own.bits < computed.bits)


def _lapack_if(name: str, needs: Callable[[Mapping[str, Any]], bool]) -> Accepts:
    return Accepts(
        f"{LAPACK.name} for {name}", lambda call, computed: not needs(call.arguments) or LAPACK.holds(call, computed)
    )


def _invertible_for_negative_powers(drawn: Drawn) -> None:
    if drawn.arguments["n"] < 0:
        each_of(invertible, 0)(drawn)


def _cholesky_factor(drawn: Drawn) -> None:
    triangle = np.triu if drawn.arguments.get("upper") else np.tril
    each_of(lambda values: triangle(positive_definite(values)), 1)(drawn)


_CROSSED = Inputs(
    forms=("TT",),
    usual=(geometry((37, 3), (37, 3)), geometry((2, 3, 19), (2, 3, 19), dim=1)),
    edges=(
        geometry((3,), (3,)),
        geometry((3, 3), (3, 3), dim=0),
        geometry((5, 1, 3), (1, 7, 3)),
        geometry((0, 3), (0, 3)),
    ),
    terms=lambda shapes, arguments: 2,
    resizable=False,
)

OPS = (
    reduction(
        linalg.vector_norm,
        TO_REAL,
        INEXACT & Accepts("a dtype= that only widens", _is_widened),
        Accuracy.SQUARING,
        forms=WITH_DTYPE,
        arguments={"ord": (LEFT_OUT, 1, 0, 1.25, math.inf, -math.inf)},
    ),
    Op(
        function=linalg.cross,
        inputs=_CROSSED,
        accepts=SAME_DTYPE & NUMERIC,
        dtypes=PROMOTE,
        layout=CONTIGUOUS,
        accuracy=Accuracy.SUMMING,
    ),
    matmul(
        linalg.vecdot,
        lambda m, k, n: [(m, k), (m, k)],
        lambda m, k, n: [(k,), (k,)],
        lambda m, k, n: [(2, m, k), (k,)],
        accepts=SAME_DTYPE & INEXACT,
        fuses=False,
    ),
    matrix_function(
        linalg.matrix_norm,
        matrices(*OBLONG, ord=(LEFT_OUT, 1, -1, math.inf, 2, -2, "nuc"), keepdim=_FLAG),
        invertible,
        TO_REAL,
        CONTIGUOUS,
        accepts=INEXACT & _lapack_if("singular values", lambda given: given.get("ord") in (2, -2, "nuc")),
    ),
    matrix_function(linalg.det, matrices(), layout=CONTIGUOUS),
    matrix_function(linalg.slogdet, matrices(), invertible, _SIGN_AND_LOGARITHM, CONTIGUOUS),
    matrix_function(linalg.inv, matrices()),
    matrix_function(linalg.pinv, matrices(*OBLONG), layout=CONTIGUOUS),
    matrix_function(linalg.cholesky, matrices(upper=_FLAG), positive_definite, layout=AS_EAGER),
    matrix_function(linalg.eigvalsh, matrices(UPLO=(LEFT_OUT, "U")), hermitian, TO_REAL, CONTIGUOUS),
    matrix_function(linalg.svdvals, matrices(*OBLONG), invertible, TO_REAL, CONTIGUOUS),
    # The signs of R's rows are free.
    matrix_function(linalg.qr, matrices(*OBLONG[:1], around="{call}.R.abs()"), invertible, TO_REAL, AS_EAGER),
    # On some strides, eager fails in a view of its own.
    matrix_function(linalg.matrix_exp, replace(matrices(), passing="{0}.contiguous()"), within_one, layout=AS_EAGER),
    matrix_function(
        linalg.matrix_power,
        matrices(n=(3, 0, 1, 2, 4, -1, -2)),
        layout=AS_EAGER,
        domain=_invertible_for_negative_powers,
        accepts=_lapack_if("negative powers", lambda given: given["n"] < 0),
    ),
    matrix_function(
        linalg.solve,
        systems(geometry((5, 5), (5,)), geometry((2, 5, 5), (5, 3)), geometry((5, 5), (3, 5), left=False)),
        layout=AS_EAGER,
    ),
    matrix_function(
        linalg.solve_triangular,
        systems(geometry((5, 5), (3, 5), left=False), upper=(True, False), unitriangular=_FLAG),
        dominant,
        layout=AS_EAGER,
    ),
    matrix_function(torch.cholesky_solve, systems(matrix=1, upper=_FLAG), domain=_cholesky_factor),
)
