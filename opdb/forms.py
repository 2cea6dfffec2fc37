"""The forms of a call, derived from its function form: method, operator, ATen overload, in place and `out=`."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dtconform.opdb.case import Case
from dtconform.opdb.source import AUGMENTED, OPERATORS, has_method
from dtconform.opdb.tensors import TensorSpec
from dtconform.opdb.varying import attempt, results_of, with_out
from dtconform.reference import dtypes as dt
from dtconform.reference.dtypes import Category, DType
from dtconform.reference.layouts import Shape

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_WIDER = {Category.BOOL: dt.INT32, Category.INTEGER: dt.INT64, Category.FLOAT: dt.FLOAT64}
_ILLEGAL = {Category.INTEGER: dt.BOOL, Category.FLOAT: dt.INT32, Category.COMPLEX: dt.FLOAT32}
_FURTHER = {
    Category.BOOL: (dt.FLOAT16,),
    Category.INTEGER: (dt.INT8, dt.FLOAT32),
    Category.FLOAT: (dt.FLOAT16,),
    Category.COMPLEX: (dt.COMPLEX64,),
}


def _exists(case: Case) -> bool:
    """Whether Python takes the call. torch may still reject its dtypes, which makes it a case too."""
    result = attempt(case)
    return not isinstance(result, TypeError | AttributeError) and "Unknown keyword" not in str(result)


def _begins_with_a_tensor(case: Case) -> bool:
    inputs = case.op.inputs
    in_order = not inputs.listed and (inputs.passing + ",").startswith((",", "{0},"))
    return (
        in_order and not case.anchor and isinstance(case.operands[0], TensorSpec) and not case.op.inputs.selectors & {0}
    )


def methods(cases: Sequence[Case]) -> Iterator[Case]:
    for case in cases:
        own = has_method(case.op) and not case.op.path.startswith("torch.Tensor.") and _begins_with_a_tensor(case)
        if own and results_of(method := replace(case, via="method")) == results_of(case):
            yield method


def operators(cases: Sequence[Case]) -> Iterator[Case]:
    """With a Python scalar first, Python calls the tensor's reflected operator."""
    for case in cases:
        if case.op.name in OPERATORS and has_method(case.op) and not case.arguments:
            flips = case.op.name in (*_COMPARISONS, "floor_divide") and not isinstance(case.operands[1], TensorSpec)
            orders = [case.operands, *[case.operands[::-1]] * (flips and case.computation.inexact)]
            derived = (replace(case, operands=operands, via="operator") for operands in orders)
            yield from filter(results_of, derived)


def overloads(cases: Sequence[Case]) -> Iterator[Case]:
    for case in cases:
        for overload in case.op.overloads:
            direct = replace(case, via=f"aten.{case.op.name}.{overload}")
            # ATen would also read a 0-d tensor as a Scalar.
            scalar = "Scalar" not in overload or not isinstance(case.operands[1], TensorSpec)
            if scalar and results_of(direct) == results_of(case):
                yield direct


def _takes_inplace(case: Case) -> bool:
    return inspect.isfunction(case.op.function) and "inplace" in inspect.signature(case.op.function).parameters


def _single_shape(case: Case) -> Shape | None:
    """Of the result, if the call has one result that is no view."""
    plain = not case.op.dtypes.several and case.op.inputs.around == "{call}" and not case.op.is_view
    return results_of(case)[0].shape if plain and case.computation is not dt.BOOL else None


def in_place(cases: Sequence[Case]) -> Iterator[Case]:
    """A first operand of a lower category than the result makes the call illegal."""
    for case in cases:
        if not (has_method(case.op, "_") or _takes_inplace(case)) or not _begins_with_a_tensor(case):
            continue
        first = case.tensors[0]
        if first.shape and first.shape == _single_shape(case) and first.layout != "expanded":
            ways = ["", *["operator"] * (case.op.name in AUGMENTED and has_method(case.op) and not case.arguments)]
            yield from filter(_exists, (replace(case, in_place=True, via=via) for via in ways))


def _out_dtypes(case: Case) -> list[DType]:
    """The same, a wider and an illegal one. Other ops than elementwise ones may compute in the dtype of `out`."""
    (result,) = case.result_dtypes
    # No 16-bit result goes into a wider tensor, since devices differ on whether it is rounded first.
    wider = [_WIDER.get(result.category, dt.COMPLEX128)] * (result not in dt.FLOATS[:2])
    illegal = [_ILLEGAL[result.category]] if result.category in _ILLEGAL else []
    return list(dict.fromkeys([result, *wider, *illegal, *_FURTHER[result.category] * case.op.inputs.elementwise]))


def _is_sized_by_values(case: Case) -> bool:
    """Eager would resize the `out=` of such an op."""
    return len({tuple(results_of(case, recipe)) for recipe in ("", "small integers")} - {()}) > 1


def outs(cases: Sequence[Case]) -> Iterator[Case]:
    """The first case in each dtype of `out=`, and the others in one each."""
    able = (case for case in cases if _single_shape(case) is not None and case.result_dtypes[0] in dt.STANDARD)
    for turn, case in enumerate(able):
        if turn == 0 and not case.op.inputs.elementwise and _is_sized_by_values(case):
            return
        dtypes = _out_dtypes(case)
        chosen = dtypes if turn == 0 else [dtypes[turn // 2 % len(dtypes) * (turn % 2)]]
        yield from filter(_exists, (with_out(case, dtype) for dtype in chosen))
