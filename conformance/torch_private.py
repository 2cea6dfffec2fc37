"""torch's private APIs, for all of conformance/ but the back ends that are built on their own."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

__all__ = ["TorchDispatchMode", "tree_flatten", "tree_leaves", "tree_map_only", "tree_unflatten"]

NEEDS_VALUES = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
)
"""What fake tensors raise for a call that cannot be made without data or a real kernel."""
DTYPE_ASSERTION = torch.ops.aten._assert_tensor_metadata.default
"""torch.export puts one before each cast."""


def preload() -> None:
    """Dispatch modes and meta kernels import Dynamo on first use, which would cost each fork over a second."""
    import torch._dynamo  # noqa: F401


def keep_autograd_unthreaded() -> None:
    """A CUDA build's fake tensors pretend to a GPU. A first backward after them starts a thread, which forks lack."""
    if not torch.accelerator.is_available():
        torch.ones((), requires_grad=True).backward()


def _shape_environment() -> Any:
    from torch.fx.experimental.symbolic_shapes import ShapeEnv  # loads sympy

    return ShapeEnv()


def call_on_fakes(
    fn: Callable[..., Any], inputs: Sequence[torch.Tensor], symbols: bool = False
) -> tuple[Any, list[torch.Tensor]]:
    """Run as torch's tracers do. Returns the result and the fake inputs.

    With `symbols`, a size that depends on the data is a symbol and no error.
    """
    sizes = _shape_environment() if symbols else None
    mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True, shape_env=sizes, static_shapes=True)
    fakes: list[torch.Tensor] = [mode.from_tensor(tensor) for tensor in inputs]
    with mode, enable_python_dispatcher():
        return fn(*fakes), fakes


def has_no_memory(tensor: torch.Tensor) -> bool:
    """Some gradients are zeros whose storage has a size and no address."""
    return tensor._is_zerotensor()


def write_count(tensor: torch.Tensor) -> int:
    """It rises whenever an op writes to the tensor."""
    return 0 if tensor.is_inference() else tensor._version


def buffer_table(module: torch.nn.Module) -> dict[str, Any]:
    """A module's own buffers by name. Tracers follow a write to this."""
    return module._buffers


def without_compiling() -> AbstractContextManager[Any]:
    """Whatever the user has compiled runs in eager. Dynamo is slow to import, and without it nothing is compiled."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def container_types(spec: Any) -> list[type]:
    """The classes in a pytree's structure."""
    return (
        [] if spec.is_leaf() else [spec.type, *(kind for child in spec.children() for kind in container_types(child))]
    )


def written_arguments(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that an ATen op writes to."""
    named = named_arguments(op, args, kwargs)
    return tree_leaves([named[a.name] for a in op._schema.arguments if a.alias_info and a.alias_info.is_write])


def named_arguments(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument of an ATen call by name, defaults included."""
    schema = op._schema.arguments
    return {a.name: a.default_value for a in schema} | {a.name: v for a, v in zip(schema, args, strict=False)} | kwargs
