"""The forms of an elementwise call that write into a given tensor: in place, and `out=`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from dtconform.opdb.case import Case
from dtconform.opdb.tensors import TensorSpec, torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.dtypes import Category, DType

# Wider, narrower, and of a lower category, which is illegal. No 16-bit result goes into a wider tensor, since
# devices differ on whether it is rounded first.
_OTHER_OUTS = {
    Category.BOOL: (dt.FLOAT16, dt.INT32),
    Category.INTEGER: (dt.INT64, dt.INT8, dt.FLOAT32, dt.BOOL),
    Category.FLOAT: (dt.FLOAT64, dt.FLOAT16, dt.INT32),
    Category.COMPLEX: (dt.COMPLEX128, dt.COMPLEX64, dt.FLOAT32),
}


def with_out(case: Case, dtype: DType) -> Case:
    shape = np.broadcast_shapes(*(spec.shape for spec in case.tensors))
    return replace(case, out=TensorSpec.laid_out(dtype, shape))


def written_like(model: Case, case: Case) -> Case:
    """The case in the form that `model` has."""
    return with_out(case, model.out.dtype) if model.out else replace(case, in_place=model.in_place)


def _takes_out(case: Case) -> bool:
    """Python reaches only some of ATen's `out` overloads, so only a call can tell."""
    operands = case.bind(torch.ones(1, dtype=torch_dtype(spec.dtype)) for spec in case.tensors)
    try:
        case.op.function(*operands, out=torch.empty(1, dtype=torch_dtype(case.result_dtypes[0])))
    except TypeError:
        return False
    except RuntimeError:
        pass
    return True


def writing_forms(cases: Sequence[Case]) -> Iterator[Case]:
    """Each valid case in place and with an `out=` of its own dtype or another, where the op has those forms."""
    cases = [case for case in cases if case.op.inputs.elementwise and case.computation in dt.STANDARD[1:]]
    if not cases or "dtype" in cases[0].arguments:
        return
    has_in_place = hasattr(torch.Tensor, f"{cases[0].op.name}_")
    for turn, case in enumerate(cases):
        first, (result,) = case.operands[0], case.op.dtypes.results(case.typed)
        if has_in_place and isinstance(first, TensorSpec) and first.shape and first.layout != "expanded":
            yield replace(case, in_place=True)
        if _takes_out(case):
            others = [d for d in _OTHER_OUTS[result.category] if result.bits != 16 or d is not dt.FLOAT64]
            yield with_out(case, result if turn % 2 else others[turn // 2 % len(others)])
