"""Each op's JAX counterpart under `jax.jit`, on the operands as they are."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import Tensor

from dtconform.conformance.backend import Backend, Draw, Outcome, Program, Promises, Runner, Unsupported
from dtconform.conformance.backends.jax_counterparts import COUNTERPARTS
from dtconform.opdb.case import Case
from dtconform.opdb.source import python_literal, spell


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


def _call(case: Case, *arrays: Any) -> tuple[Any, ...]:
    operands = case.bind(arrays)
    result = COUNTERPARTS[case.op.name](*([operands] if case.op.inputs.listed else operands), **_arguments(case))
    return result if isinstance(result, tuple) else (result,)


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
        if case is None or case.op.name not in COUNTERPARTS:
            why = "only database ops have JAX counterparts" if case is None else "the op has no JAX counterpart"
            return Outcome(error=Unsupported(why), stage="trace")
        if case.form != "function" or case.mode or case.chain:
            return Outcome(error=Unsupported("a counterpart stands for the plain function alone"), stage="trace")
        try:
            jax.eval_shape(partial(_call, case), *map(to_jax, program.inputs))
        except (TypeError, ValueError, IndexError, OverflowError, NotImplementedError) as error:
            # JAX has its own view of which dtypes and shapes an op takes.
            return Outcome(error=Unsupported(f"{type(error).__name__}: {error}"), stage="trace")
        return None

    def compile(self, pack: Sequence[Program]) -> Runner:
        calls: list[Callable[..., Any]] = [partial(_call, program.case) for program in pack if program.case]
        examples = [[to_jax(tensor) for tensor in program.inputs] for program in pack]
        packed = jax.jit(lambda inputs: [call(*arrays) for call, arrays in zip(calls, inputs, strict=True)])
        compiled = packed.lower(examples).compile()

        def run(draw: Draw) -> list[Outcome | None]:
            inputs = [example if d is None else list(map(to_jax, d)) for example, d in zip(examples, draw, strict=True)]
            results = zip(compiled(inputs), draw, strict=True)
            return [None if d is None else Outcome(list(map(to_torch, arrays))) for arrays, d in results]

        return run

    def script(self, case: Case) -> str:
        counterpart = COUNTERPARTS[case.op.name]
        own = counterpart.__module__.startswith("dtconform")
        sources = [inspect.getsource(function) for function in (to_jax, to_torch, *[counterpart] * own)]
        callee = counterpart.__name__ if own else f"jnp.{counterpart.__name__}"
        names = [f"x{place}" for place in range(len(case.tensors))]
        call = spell(
            replace(case, arguments=_arguments(case)), callee, names, lambda name, value: python_literal(value)
        )
        return f"""\
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from torch import Tensor

jax.config.update("jax_enable_x64", True)

{chr(10).join(sources)}
def run(fn, *inputs):
    result = jax.jit(lambda {", ".join(names)}: {call})(*map(to_jax, inputs))
    return jax.tree.map(to_torch, result)
"""
