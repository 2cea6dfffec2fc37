"""Special functions and orthogonal polynomials."""

import torch
from torch import special

from dtconform.opdb.domains import indices
from dtconform.opdb.families.pointwise import MODERATE, SCALAR_EITHER, below, binary, unary
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference.layouts import AS_EAGER
from dtconform.reference.typing_rules import FLOATING, INT_TO_FLOAT, PROMOTE, REAL

_OF_ONE = (
    *(torch.digamma, torch.i0, special.i0e, special.i1, special.i1e),
    *(special.entr, special.erfcx, special.ndtri, special.log_ndtr, special.airy_ai),
    *(special.bessel_j0, special.bessel_j1, special.bessel_y0, special.bessel_y1, special.spherical_bessel_j0),
    *(special.modified_bessel_k0, special.modified_bessel_k1),
    *(special.scaled_modified_bessel_k0, special.scaled_modified_bessel_k1),
)
_POLYNOMIALS = (
    *(special.chebyshev_polynomial_t, special.chebyshev_polynomial_u),
    *(special.hermite_polynomial_h, special.hermite_polynomial_he),
    *(special.laguerre_polynomial_l, special.legendre_polynomial_p),
)
_LOW_DEGREE = indices(1, lambda shapes, arguments: 9)

OPS = (
    *(unary(function, INT_TO_FLOAT, REAL) for function in _OF_ONE),
    unary(special.ndtr, INT_TO_FLOAT, REAL, layout=AS_EAGER),
    binary(special.xlog1py, INT_TO_FLOAT, REAL, forms=SCALAR_EITHER),
    *(binary(function, PROMOTE, FLOATING, recipes=MODERATE) for function in (torch.igamma, torch.igammac)),
    # These two take one step for each unit of a negative operand.
    unary(torch.polygamma, INT_TO_FLOAT, REAL, arguments={"n": (1, 0, 2, 3)}, passing="{n}, {0}", domain=below(100, 0)),
    binary(special.zeta, INT_TO_FLOAT, REAL, forms=SCALAR_EITHER, domain=below(100, 1), recipes=MODERATE),
    *(binary(f, INT_TO_FLOAT, REAL, forms=("TI",), domain=_LOW_DEGREE, recipes=ORDINARY) for f in _POLYNOMIALS),
)
