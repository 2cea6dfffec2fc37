"""A torch.library op of your own, with one fault: its fake function forgets that integers become floats.

Run it from this folder:

    dtconform run --import custom_op --backend fake --op soft_clip
"""

import torch

import dtconform
from dtconform.opdb.families.pointwise import unary
from dtconform.reference.typing_rules import INT_TO_FLOAT, REAL


@torch.library.custom_op("example::soft_clip", mutates_args=())
def soft_clip(x: torch.Tensor) -> torch.Tensor:
    if x.is_complex():
        raise RuntimeError("soft_clip takes real numbers")
    return torch.tanh(x)


@soft_clip.register_fake
def _(x):
    torch._check(not x.is_complex())
    return torch.empty_like(x)


dtconform.register_op(unary(soft_clip, INT_TO_FLOAT, REAL))
