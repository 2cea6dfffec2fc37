"""Each op's JAX counterpart under `jax.jit`, on the operands as they are."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import Tensor

from dtconform.conformance.backend import Backend, Draw, Outcome, Program, Promises, Runner, Unsupported
from dtconform.conformance.backends.jax_counterparts import COUNTERPARTS
from dtconform.opdb.case import Case
from dtconform.opdb.registry import is_built_in
from dtconform.opdb.source import python_literal
from dtconform.opdb.tensors import TensorSpec


def to_jax(tensor: Tensor) -> Any:
    flat = tensor.reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8)
    return flat.numpy().view(jnp.dtype(str(tensor.dtype).removeprefix("torch."))).reshape(tensor.shape)


def to_torch(array: Any) -> Tensor:
    tensor = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name))
    tensor.reshape(-1).view(torch.uint8).numpy()[:] = np.frombuffer(np.asarray(array).tobytes(), np.uint8)
    return tensor


def _arguments(case: Case) -> dict[str, Any]:
    """JAX has no memory formats, and takes a dtype by its name."""
    arguments = {name: value for name, value in case.arguments.items() if name != "memory_format"}
    return {name: value.jax if name == "dtype" else value for name, value in arguments.items()}


def _refuse(why: str) -> NoReturn:
    raise NotImplementedError(why)


def _source(case: Case) -> str:
    """The call as a function of arrays."""
    names = [f"x{place}" for place in range(len(case.tensors))]
    given = iter(names)
    operands = [next(given) if isinstance(o, TensorSpec) else python_literal(o) for o in case.operands]
    parts = [f"[{', '.join(operands)}]"] if case.op.inputs.listed else operands
    parts += [f"{name}={python_literal(value)}" for name, value in _arguments(case).items()]
    return f"lambda {', '.join(names)}: ({COUNTERPARTS[case.op.name]})({', '.join(parts)})"


def _function(case: Case) -> Callable[..., Any]:
    return eval(_source(case), {"jax": jax, "jnp": jnp, "np": np, "inf": np.inf, "nan": np.nan, "refuse": _refuse})


class Jax(Backend):
    name = "jax"
    promises = Promises(
        strides=False,
        aliasing=False,
        rejects_invalid=False,
        zero_division=False,
        gradients=False,
        subnormals=False,
        promotion="jax",
    )

    def version(self) -> str:
        return str(jax.__version__)

    def prepare(self) -> None:
        # Nothing runs here: XLA's threads would not survive the fork into a trial.
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")

    def screen(self, program: Program) -> Outcome | None:
        case = program.case
        if case is None or case.op.name not in COUNTERPARTS or not is_built_in(case.op):
            why = "only database ops have JAX counterparts" if case is None else "the op has no JAX counterpart"
            return Outcome(error=Unsupported(why), stage="trace")
        if case.form != "function" or case.mode or case.chain:
            return Outcome(error=Unsupported("a counterpart stands for the plain function alone"), stage="trace")
        try:
            jax.eval_shape(_function(case), *map(to_jax, program.inputs))
        except (TypeError, ValueError, IndexError, OverflowError, NotImplementedError) as error:
            # JAX has its own view of which dtypes and shapes an op takes.
            return Outcome(error=Unsupported(f"{type(error).__name__}: {error}"), stage="trace")
        return None

    def compile(self, pack: Sequence[Program]) -> Runner:
        calls = [_function(program.case) for program in pack if program.case]
        examples = [[to_jax(tensor) for tensor in program.inputs] for program in pack]
        packed = jax.jit(lambda inputs: [call(*arrays) for call, arrays in zip(calls, inputs, strict=True)])
        compiled = packed.lower(examples).compile()

        def run(draw: Draw) -> list[Outcome | None]:
            inputs = [example if d is None else list(map(to_jax, d)) for example, d in zip(examples, draw, strict=True)]
            results = zip(compiled(inputs), draw, strict=True)
            return [
                None if d is None else Outcome(list(map(to_torch, jax.tree.leaves(arrays)))) for arrays, d in results
            ]

        return run

    def script(self, case: Case) -> str:
        sources = [inspect.getsource(function) for function in (to_jax, to_torch)]
        return f"""\
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from torch import Tensor

jax.config.update("jax_enable_x64", True)

{chr(10).join(sources)}
def run(fn, *inputs):
    result = jax.jit({_source(case)})(*map(to_jax, inputs))
    return jax.tree.map(to_torch, result)
"""
