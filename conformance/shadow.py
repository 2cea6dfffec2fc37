"""Running any function with a shadow of each tensor, in which every op is computed another way.

The real tensors keep control flow and dtypes as they are. Shadows are kept for each storage, so views and
in-place ops need no handling of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dtconform.conformance import aten_classes
from dtconform.conformance.gradients import with_gradients
from dtconform.conformance.memory import replicate
from dtconform.conformance.torch_private import (
    TorchDispatchMode,
    has_no_memory,
    named_arguments,
    tree_leaves,
    tree_map_only,
    written_arguments,
)
from dtconform.opdb.tensors import our_dtype, to_array, torch_dtype
from dtconform.reference import accuracy as rule
from dtconform.reference.accuracy import Accuracy, Array
from dtconform.reference.casts import fits
from dtconform.reference.dtypes import Category, DType

_CLASS_ORDER = list(Accuracy)
_OWN_ERROR = 4
"""In unit roundoffs. Times the spread factor, it is the ULPs that one op is allowed."""


@dataclass(frozen=True)
class Reading:
    """One way to compute a function."""

    wide: bool = True
    """In float64, or else in each op's compute type."""
    rounded: Container[int] = ()
    """Which of the 16-bit intermediate results, by their order, are rounded."""
    probe: int | None = None
    step: float | None = None
    variant: int | None = None
    """Resolves whatever is undefined, differently for each number."""
    magnitudes: Callable[[Array], Array] | None = None
    """Applied to the operands of accumulating ops."""


@dataclass
class _Shadow:
    flat: Tensor
    accuracy: Accuracy = Accuracy.EXACT
    """The loosest class among the ops that it came from."""
    selection: tuple[Array, int | None] | None = None


@dataclass
class ShadowRun:
    results: list[Array]
    accuracies: list[Accuracy]
    selections: list[tuple[Array, int | None] | None]
    sites: int
    """How many 16-bit intermediate results there are."""
    steps: int
    """How many ops computed something."""


def run_shadowed(
    fn: Callable[..., Sequence[Tensor]],
    tensors: Sequence[Tensor],
    reading: Reading,
    products: dict[int, Tensor] | None = None,
) -> ShadowRun:
    """The results, gradients and inputs after the call, as that reading has them.

    `products` keeps eager's products, which are slow in 16 bits, for further runs on these tensors.
    """
    inputs, mode = replicate(tensors), _Shadowing(reading, {} if products is None else products)
    for tensor in inputs:
        mode.shadow(tensor)
    with torch.random.fork_rng(devices=[]), mode:
        results = [*with_gradients(fn(*inputs), inputs), *inputs]
    shadows = [mode.shadow(result) for result in results]
    whole = [
        result.is_contiguous() and result.numel() == s.flat.numel() for result, s in zip(results, shadows, strict=True)
    ]
    return ShadowRun(
        [to_array(mode.view(result)) for result in results],
        [shadow.accuracy for shadow in shadows],
        [shadow.selection if is_whole else None for shadow, is_whole in zip(shadows, whole, strict=True)],
        mode.sites,
        mode.steps,
    )


def _made(result: Any, written: Sequence[Any]) -> list[Tensor]:
    """What an op returns, then what it only writes to, as batch norm does its running statistics."""
    return list({id(leaf): leaf for leaf in (*tree_leaves(result), *written) if isinstance(leaf, Tensor)}.values())


def _like(tensor: Tensor, flat: Array) -> Tensor:
    return torch.empty_like(tensor).copy_(torch.from_numpy(flat).reshape(tensor.shape))


def _is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


@dataclass(eq=False, repr=False)  # torch quotes a mode in its errors
class _Shadowing(TorchDispatchMode):
    reading: Reading
    products: dict[int, Tensor]
    sites: int = 0
    steps: int = 0
    _shadows: dict[tuple[torch.UntypedStorage, torch.dtype], _Shadow] = field(default_factory=dict)
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self) -> None:
        super().__init__()

    def _working(self, dtype: torch.dtype) -> torch.dtype:
        if not _is_inexact(dtype):
            return dtype
        if self.reading.wide:
            return torch.complex128 if dtype.is_complex else torch.float64
        return torch_dtype(rule.compute_type(our_dtype(dtype)))

    def shadow(self, real: Tensor) -> _Shadow:
        storage = real.untyped_storage()
        if (storage, real.dtype) not in self._shadows:
            flat = torch.empty(0, dtype=real.dtype)
            flat = flat.new_zeros(real.numel()) if has_no_memory(real) else flat.set_(storage)
            flat = flat.to(self._working(real.dtype), copy=True)
            made = _Shadow(flat)
            for (other, dtype), known in self._shadows.items():
                # The same memory under another dtype: complex numbers as pairs, or a bit cast.
                if other is storage and _is_inexact(dtype) and dtype.to_real() == real.dtype.to_real():
                    made = _Shadow(known.flat.view(flat.dtype), known.accuracy)
            self._shadows[storage, real.dtype] = made
        return self._shadows[storage, real.dtype]

    def view(self, real: Tensor) -> Tensor:
        view = self.shadow(real).flat.as_strided(real.shape, real.stride(), real.storage_offset())
        return view.conj() if real.is_conj() else view.neg() if real.is_neg() else view

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if aten_classes.base_name(op) == "_efficientzerotensor":
            op = torch.ops.aten.zeros.default  # the other has no memory, and reading it here kills the process
        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        inherited = [self.shadow(tensor).accuracy for tensor in operands]
        result = self._in_eager(op, args, kwargs)
        reals = _made(result, written := written_arguments(op, args, kwargs))
        storages = [tensor.untyped_storage() for tensor in operands]
        only_views = not written and all(any(r.untyped_storage() is s for s in storages) for r in reals)
        if only_views or torch.Tag.inplace_view in op.tags:
            return result

        self.steps += 1
        named = named_arguments(op, args, kwargs)
        accuracy = aten_classes.accuracy_of(op, named)
        if not any(_is_inexact(tensor.dtype) for tensor in (*operands, *reals)):
            accuracy = Accuracy.EXACT
        if aten_classes.is_unpredictable(op, named):
            accuracy, computed = Accuracy.EXACT, [self._arbitrary(real) for real in reals]
        else:
            computed = self._resolve(op, named, reals, self._compute(op, args, kwargs, named, reals, accuracy))
        for real, values in zip(reals, computed, strict=True):
            self.shadow(real).accuracy = max([accuracy, *inherited], key=_CLASS_ORDER.index)
            if accuracy.accumulates:
                values = self._overflow_kept(self._as_poor_as_eager(real, values))
            self.view(real).copy_(self._rounded(real, self._free_signs(values, accuracy), accuracy))
        return result

    def _in_eager(self, op: Any, args: Any, kwargs: Any) -> Any:
        if not aten_classes.is_plain_product(op):
            return op(*args, **kwargs)
        if self.steps not in self.products:
            self.products[self.steps] = op(*args, **kwargs)
        return self.products[self.steps].clone()

    def _compute(
        self, op: Any, args: Any, kwargs: Any, named: dict[str, Any], reals: list[Tensor], accuracy: Accuracy
    ) -> list[Tensor]:
        if not reals:
            return []
        common, written = (aten_classes.promoted_dtype(op, named, reals[0]), written_arguments(op, args, kwargs))
        terms = aten_classes.terms_of(op, named, reals[0])

        def operand(real: Tensor) -> Tensor:
            values = self.view(real)
            if common and real.dtype != common and real is not named.get("condition"):
                values = self._promoted(real, values, common, accuracy)
            if _is_inexact(values.dtype) and not accuracy.exact:
                values = self._disturbed(values, our_dtype(common or real.dtype), terms, accuracy)
            elif _is_inexact(values.dtype) and not self.shadow(real).accuracy.exact:
                # An exact op hands on the error of the op before it, and may widen it or round it up to a whole step.
                values = self._probed(values, _OWN_ERROR * rule.compute_type(our_dtype(real.dtype)).unit_roundoff)
            return values.clone() if any(real is target for target in written) else values

        if common and reals[0].dtype == torch.bool and not isinstance(args[1], Tensor):
            args = (args[0], torch.tensor(args[1], dtype=torch.complex128).to(common).item())
        args, kwargs = tree_map_only(torch.dtype, self._working, tree_map_only(Tensor, operand, (args, kwargs)))
        try:
            computed = _made(op(*args, **kwargs), written_arguments(op, args, kwargs))
        except (RuntimeError, IndexError):
            return reals  # no kernel at this width
        return computed if [c.shape for c in computed] == [r.shape for r in reals] else reals

    def _promoted(self, real: Tensor, values: Tensor, common: torch.dtype, accuracy: Accuracy) -> Tensor:
        """Promotion rounds, except that a 0-d operand of arithmetic may stay in the compute type."""
        float8 = 1 in (real.dtype.itemsize, common.itemsize)  # which `promote_types` refuses
        if not _is_inexact(real.dtype) or float8 or torch.promote_types(real.dtype, common) != common:
            unrounded = real.ndim == 0 and not accuracy.exact
            values = values.to(torch_dtype(rule.compute_type(our_dtype(common))) if unrounded else common)
        return values.to(self._working(common))

    def _disturbed(self, values: Tensor, dtype: DType, terms: int, accuracy: Accuracy) -> Tensor:
        if self.reading.magnitudes and accuracy.accumulates:
            return _like(values, self.reading.magnitudes(to_array(values)))
        return self._probed(values, self.reading.step or rule.probe_step(dtype, terms))

    def _probed(self, values: Tensor, step: float) -> Tensor:
        probe = self.reading.probe
        return values if probe is None else _like(values, rule.perturb(to_array(values), step, probe, self._rng))

    def _as_poor_as_eager(self, real: Tensor, values: Tensor) -> Tensor:
        """Some of eager's kernels accumulate in 16 bits, and compilers call them. Probes move as far as they err."""
        probe, same_operands = self.reading.probe, all(site in self.reading.rounded for site in range(self.sites))
        if probe is None or not same_operands or real.dtype not in (torch.float16, torch.bfloat16):
            return values
        dtype, right, eager = our_dtype(real.dtype), to_array(values), to_array(real)
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(np.abs(eager - right), nan=np.inf, posinf=np.inf)
            poor = ~rule.equal(eager, rule.round_to(right, dtype)) & (errors > 4 * rule.ulp(right, dtype))
            worst = np.max(errors, initial=0, where=poor & np.isfinite(right))
        return values + float(worst) * (1 - 2 * (probe % 2))

    def _overflow_kept(self, values: Tensor) -> Tensor:
        """As NaN, which an activation after it does not make finite again."""
        marked = self.reading.magnitudes and values.is_floating_point() and values.element_size() > 1
        return values.masked_fill(values.isinf(), torch.nan) if marked else values

    def _rounded(self, real: Tensor, values: Tensor, accuracy: Accuracy) -> Tensor:
        if not _is_inexact(real.dtype):
            return values
        bits = our_dtype(real.dtype).real.bits
        if bits == 16:
            self.sites += 1
            return values.to(real.dtype) if self.sites - 1 in self.reading.rounded else values
        return values.to(real.dtype) if bits < 16 or accuracy.exact else values

    def _arbitrary(self, real: Tensor) -> Tensor:
        variant = self.reading.variant
        if variant == 2 and _is_inexact(real.dtype):
            return torch.from_numpy(np.asarray(self._rng.uniform(-1e3, 1e3, real.shape)))
        return real if variant is None else torch.full_like(real, variant % 2)

    def _free_signs(self, values: Tensor, accuracy: Accuracy) -> Tensor:
        """The sign of a NaN is undefined, and so is that of a zero from a tie or a sum."""
        if self.reading.variant is None or not values.is_floating_point() or values.element_size() == 1:
            return values
        free = values.isnan() | ((values == 0) & (accuracy is Accuracy.SELECTION or accuracy.accumulates))
        return torch.where(free, values.copysign(1.0 - 2 * (self.reading.variant % 2)), values)

    def _resolve(self, op: Any, named: dict[str, Any], reals: list[Tensor], computed: list[Tensor]) -> list[Tensor]:
        """The results with this reading's choice of tied indices, and of integers that a cast cannot hold."""
        variant, source = self.reading.variant, named.get("src", named.get("self"))
        if not reals or not isinstance(source, Tensor) or not source.numel():
            return computed
        if aten_classes.returns_indices(op, named, len(reals)):
            values, dim = to_array(self.view(source)).reshape(source.shape), named.get("dim")
            self.shadow(reals[-1]).selection = values, dim
            if variant:
                moved = rule.untie(to_array(computed[-1]), values, dim)
                return [*computed[:-1], torch.from_numpy(moved).reshape(reals[-1].shape)]
        dtype, casts = our_dtype(reals[0].dtype), aten_classes.base_name(op) in ("copy", "_to_copy")
        to_integer = dtype.category is Category.INTEGER and _is_inexact(source.dtype)
        if variant is not None and to_integer and (casts or named.get("dtype")):
            defined = torch.from_numpy(fits(to_array(self.view(source)), dtype)).reshape(source.shape)
            return [torch.where(defined if casts else defined.all(), computed[0], (0, 1, int(dtype.max))[variant])]
        return computed
