"""The sizes at which a case of the `dynamic` mode is called."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from torch import Tensor

from dtconform.opdb.case import Case
from dtconform.opdb.tensors import TensorSpec
from dtconform.reference.calls import DYNAMIC

# Longer, with another vector tail; then shorter than a vector. Tracers specialise on 0 and 1, so those stay.
_CHANGES: tuple[Callable[[int], int], ...] = (lambda size: 2 * size + 5, lambda size: size // 8 + 2 + (size == 2))


@lru_cache(maxsize=2048)
def sizes_of(case: Case) -> tuple[Case, ...]:
    """The case itself, and in the `dynamic` mode the same call at other sizes."""
    if case.mode != DYNAMIC:
        return (case,)
    return case, *(case.with_tensors(partial(_resized, case, change)) for change in _CHANGES)


def sized_like(case: Case, tensors: Sequence[Tensor]) -> Case:
    """The case at the size of one of its draws."""
    shapes = [tensor.shape for tensor in tensors]
    return next(sized for sized in sizes_of(case) if [spec.shape for spec in sized.tensors] == shapes)


def _resized(case: Case, change: Callable[[int], int], spec: TensorSpec) -> TensorSpec:
    """Where arguments depend on the sizes, only the batch changes."""
    batched = spec.shape[:1] == case.tensors[0].shape[:1]
    free = range(len(spec.shape)) if case.op.inputs.resizable else range(batched)
    shape = tuple(change(size) if dim in free and size > 1 else size for dim, size in enumerate(spec.shape))
    return TensorSpec.laid_out(spec.dtype, shape, spec.layout)


def dynamic_dims(case: Case | None) -> list[tuple[int, int]]:
    """The tensors and dimensions whose sizes differ between draws."""
    if case is None or case.mode != DYNAMIC:
        return []
    pairs = enumerate(zip(case.tensors, sizes_of(case)[1].tensors, strict=True))
    return [(place, dim) for place, (a, b) in pairs for dim in range(len(a.shape)) if a.shape[dim] != b.shape[dim]]
