"""The dtype functions that are compiled into torch-mlir's wheel, asked by running its passes on one op at a time."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from dtconform.conformance.dtype_checker.answers import Answer, Reply, returning
from dtconform.conformance.dtype_checker.calls import Call, Tensor
from dtconform.conformance.dtype_checker.functions import DtypeFunction
from dtconform.conformance.dtype_checker.overloads import DTYPE_BY_NUMBER, Overload, Parameter
from dtconform.conformance.dtype_checker.survival import TORCH_TIMEOUT, answer_of, pause_watchdog
from dtconform.conformance.dtype_checker.targets import full_name
from dtconform.conformance.isolation import in_child
from dtconform.opdb.tensors import our_dtype
from dtconform.reference.errors import UsageError

try:
    from torch_mlir import ir, passmanager
    from torch_mlir.dialects import torch as torch_dialect
except ModuleNotFoundError:
    raise UsageError(
        "torch-mlir is not installed: install the `torch-mlir` extra, as in pip install '.[torch-mlir]'"
    ) from None

_PIPELINE = "builtin.module(torch-reify-dtype-calculations,inline,func.func(torch-simplify-dtype-calculations))"
_MOST_RUNS = 30
_NUMBERS: dict[Any, int] = {dtype: number for number, dtype in DTYPE_BY_NUMBER.items()}
_ITEM_TYPES = {"Tensor": "vtensor", "int": "int", "float": "float", "bool": "bool"}


class _Inexpressible(Exception):
    """The torch dialect cannot state the call."""


def library_functions() -> list[DtypeFunction]:
    """No API lists them, but the library is held as text in the wheel's binary."""
    (binary,) = (Path(ir.__file__).parent / "_mlir_libs").glob("*TorchMLIRAggregateCAPI.*")
    names = re.findall(rb'func\.func @"__torch_mlir_dtype_fn\.([\w.]+)"', binary.read_bytes())
    return [DtypeFunction(name, full_name(name), lambda overload: _ask) for name in map(bytes.decode, names)]


def _ask(calls: Sequence[Call]) -> list[Answer]:
    """One failure loses a whole batch, so batches are halved while runs remain."""
    pause_watchdog()
    overload = calls[0].form.overload
    texts = [_function_text(call) for call in calls]
    sources = {index: text for index, text in enumerate(texts) if isinstance(text, str)}
    answers = {index: text for index, text in enumerate(texts) if isinstance(text, Answer)}
    batches = [list(sources)] if sources else []
    for _ in range(_MOST_RUNS):
        if not batches:
            break
        batch = batches.pop()
        result = in_child(partial(_run, overload, [sources[index] for index in batch]), TORCH_TIMEOUT)
        given = result if isinstance(result, list) else [answer_of(result)] * len(batch)
        if not isinstance(result, list) and len(batch) > 1:
            batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
            given = [Answer(Reply.UNASKED, reason=f"torch-mlir failed on calls beside it: {given[0]}")] * len(batch)
        answers |= zip(batch, given, strict=True)
    return [answers[index] for index in range(len(calls))]


def _run(overload: Overload, functions: Sequence[str]) -> list[Answer] | Answer:
    with ir.Context() as context:
        context.enable_multithreading(False)
        torch_dialect.register_dialect(context)
        module, refusals = ir.Module.create(ir.Location.unknown()), list[Answer | None]()
        for number, text in enumerate(functions):
            try:
                module.body.append(ir.Operation.parse(f"func.func @f{number}{text}"))
                refusals.append(None)
            except ir.MLIRError as error:
                refusals.append(_failure(error))
        passes = passmanager.PassManager.parse(_PIPELINE)
        passes.enable_verifier(False)  # a wrong dtype is an answer, and may well make the op invalid
        try:
            passes.run(module.operation)
        except ir.MLIRError as error:
            return _failure(error)
        answers = (_read(overload, function) for function in module.body.operations)
        return [refusal or next(answers) for refusal in refusals]


def _failure(error: Any) -> Answer:
    return Answer(
        Reply.UNASKED, reason=f"torch-mlir stops before its dtype function: {error.error_diagnostics[0].message}"
    )


def _read(overload: Overload, function: Any) -> Answer:
    """From what is left of the calculation once constants are folded."""
    steps = (op.operation for op in function.regions[0].blocks[0].operations)
    calculation = next((op for op in steps if op.name == "torch.dtype.calculate"), None)
    if calculation is None:
        return Answer(Reply.UNASKED, reason="torch-mlir folds the op, or does not apply its dtype function")
    *rest, last = (op.operation for op in calculation.regions[1].blocks[0].operations)
    for op in rest:
        if op.name == "torch.prim.RaiseException":
            return Answer(Reply.REJECTED, reason=op.operands[0].owner.attributes["value"].value)
    owners = [operand.owner.operation for operand in last.operands]
    if any(op.regions for op in rest) or any(owner.name != "torch.constant.int" for owner in owners):
        return Answer(Reply.UNASKED, reason="torch-mlir does not reduce its dtype function to a constant")
    return returning(overload, (DTYPE_BY_NUMBER[owner.attributes["value"].value] for owner in owners))


def _function_text(call: Call) -> str | Answer:
    """All of an MLIR function but its name."""
    overload, body = call.form.overload, _Body()
    try:
        values = call.arguments(lambda tensor, dtype: Tensor(dtype, tensor.shape))
        operands = [body.value(parameter, value) for parameter, value in zip(overload.parameters, values, strict=True)]
    except _Inexpressible as error:
        return Answer(Reply.UNASKED, reason=f"the torch dialect has no {error}")
    kinds = {"Tensor": "vtensor", "List[Tensor]": "list<vtensor>"}
    results = ", ".join(f"!torch.{kinds.get(result, result)}" for result in overload.results)
    names = ", ".join(f"%r{n}" for n in range(len(overload.results)))
    op = f'{names} = "torch.{overload.name.removesuffix(".default")}"{_applied(operands)} -> ({results})'
    text = f"({', '.join(body.inputs)}) -> ({results}) {{ {' '.join(body.steps)} {op} return {names} : {results} }}"
    in_place = re.search(r"[^_]_\.\w+$", overload.name)
    return text.replace("vtensor", "tensor") if in_place else text


def _applied(operands: Sequence[tuple[str, str]]) -> str:
    return f"({', '.join(name for name, _ in operands)}) : ({', '.join(kind for _, kind in operands)})"


class _Body:
    def __init__(self) -> None:
        self.inputs: list[str] = []
        self.steps: list[str] = []

    def value(self, parameter: Parameter, value: Any) -> tuple[str, str]:
        """Define it. Returns its name and type."""
        match value:
            case Tensor():
                name, kind = f"%a{len(self.inputs)}", f"!torch.vtensor<{list(value.shape)},{_element(value.dtype)}>"
                self.inputs.append(f"{name}: {kind}")
                return name, kind
            case list():
                item = "optional<vtensor>" if parameter.optional_items else _ITEM_TYPES[parameter.kind]
                items = _applied([self.value(parameter, each) for each in value])
                return self._step(f'"torch.prim.ListConstruct"{items} -> !torch.list<{item}>', f"list<{item}>")
            case None:
                return self._step("torch.constant.none", "none")
            case bool() if parameter.kind == "bool":
                return self._step(f"torch.constant.bool {str(value).lower()}", "bool")
            case bool() | complex():
                raise _Inexpressible(f"{type(value).__name__} scalars")
            case int() | torch.dtype() if parameter.kind != "float":
                return self._step(f"torch.constant.int {_NUMBERS.get(value, value)}", "int")
            case int() | float():
                return self._step(f"torch.constant.float 0x{struct.pack('>d', value).hex()}", "float")
            case str() | torch.device() if parameter.kind == "Device":
                return self._step(f'torch.constant.device "{value}"', "Device")
            case str():
                return self._step(f'torch.constant.str "{value}"', "str")
        raise _Inexpressible(f"constant for {value!r}")

    def _step(self, text: str, kind: str) -> tuple[str, str]:
        name = f"%v{len(self.steps)}"
        self.steps.append(f"{name} = {text}")
        return name, f"!torch.{kind}"


def _element(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    return f"!torch.{name}" if name.startswith("q") else our_dtype(dtype).mlir
