"""Gradients as further results of a call."""

from collections.abc import Sequence

import torch
from torch import Tensor


def with_gradients(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The outputs, then the gradient of each input that requires one, for fixed uneven cotangents."""
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    if not wanted:
        return list(outputs)
    differentiable = [output for output in outputs if output.requires_grad]
    if not differentiable:
        return [*outputs, *map(torch.zeros_like, wanted)]
    # Equal cotangents would hide faults: the gradient of softmax is then zero.
    cotangents = [
        (torch.arange(out.numel(), device=out.device) % 3 + 1).reshape(out.shape).to(out.dtype)
        for out in differentiable
    ]
    return [*outputs, *torch.autograd.grad(differentiable, wanted, cotangents, materialize_grads=True)]
