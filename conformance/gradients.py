"""Gradients as further results of a call."""

from collections.abc import Sequence

import torch
from torch import Tensor

Call = tuple[Sequence[Tensor], Sequence[Tensor]]
"""Outputs and inputs."""


def gradients_of(calls: Sequence[Call]) -> list[list[Tensor]]:
    """For each call the gradient of each input that requires one, for fixed uneven cotangents.

    The calls of a pack share one compiled backward, which can run only once.
    """
    wanted = [[tensor for tensor in inputs if tensor.requires_grad] for _, inputs in calls]
    leaves = [tensor for tensors in wanted for tensor in tensors]
    differentiable = [output for outputs, _ in calls for output in outputs if output.requires_grad] if leaves else []
    # Equal cotangents would hide faults: the gradient of softmax is then zero.
    cotangents = [
        (torch.arange(out.numel(), device=out.device) % 3 + 1).reshape(out.shape).to(out.dtype)
        for out in differentiable
    ]
    flat = iter(
        torch.autograd.grad(differentiable, leaves, cotangents, materialize_grads=True)
        if differentiable
        else map(torch.zeros_like, leaves)
    )
    return [[next(flat) for _ in tensors] for tensors in wanted]


def with_gradients(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    return [*outputs, *gradients_of([(outputs, inputs)])[0]]
