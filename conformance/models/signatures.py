"""`check_signature`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from dtconform.conformance.dtype_checker.table_members import Member, identify
from dtconform.conformance.models.artefacts import Declared, signature_of
from dtconform.conformance.models.rows import Row, row_of
from dtconform.conformance.verdict import Verdict
from dtconform.reference.errors import UsageError
from dtconform.reports.checker_results import checker_info
from dtconform.reports.model_results import ModelResults, model_results
from dtconform.reports.schema import spell_shape

_BACKEND = "signature"


def check_signature(
    artefact: Any, inputs: Any = None, outputs: Any = None, *, aliases: Mapping[str, Any] | None = None
) -> ModelResults:
    """Compare what an ONNX model or NNFusion's `para_info.json` declares with the tensors fed and returned.

    Tensors come in order or by name, and are anything with a `dtype` and a `shape`. Types are compared, and not
    their spellings; `aliases` says what further names stand for.
    """
    if inputs is None and outputs is None:
        raise UsageError("give the inputs that are fed, the outputs that are returned, or both")
    started, comparison = datetime.now(UTC), _Comparison(aliases or {})
    sides = zip(("input", "output"), signature_of(artefact), (inputs, outputs), strict=True)
    rows = [
        row for side, declared, given in sides if given is not None for row in comparison.rows(side, declared, given)
    ]
    if not rows:
        raise UsageError("no tensor is given, and none is declared")
    return model_results(rows, checker_info(started, {}))


def _by_name(declared: list[Declared], given: Any) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    tensors = list(given) if isinstance(given, list | tuple) else [given]
    names = [entry.name for entry in declared if len(tensors) >= len(declared) or not entry.optional]
    return {names[place] if place < len(names) else f"#{place}": tensor for place, tensor in enumerate(tensors)}


def _meanings(member: Member) -> set[str]:
    """`float` is C's here, although NumPy reads it as float64."""
    return {member.usual} if member.usual else set(member.readings)


class _Comparison:
    def __init__(self, aliases: Mapping[str, Any]) -> None:
        self._aliases = aliases
        self._sizes: dict[str, int] = {}
        """What each named size has been so far."""

    def rows(self, side: str, declared: list[Declared], given: Any) -> Iterator[Row]:
        tensors, entries = _by_name(declared, given), {entry.name: entry for entry in declared}
        for name in {**entries, **tensors}:
            if name not in entries:
                verdict = Verdict(
                    "mismatch", "error", f"{name} is not declared", message=f"it declares {', '.join(entries)}"
                )
            elif name in tensors:
                verdict = self._judge(entries[name], tensors[name])
            elif entries[name].optional:
                continue
            else:
                verdict = Verdict("mismatch", "error", f"{name} is declared and missing")
            yield row_of(_BACKEND, side, f"{side} {name}", verdict)

    def _judge(self, entry: Declared, tensor: Any) -> Verdict:
        if entry.type is None:
            return Verdict("not-run", message="it is not declared as a tensor")
        if not (hasattr(tensor, "dtype") and hasattr(tensor, "shape")):
            raise UsageError(f"{entry.name} must have a dtype and a shape, which {type(tensor).__name__} has not")
        said, held = identify(entry.type, self._aliases), identify(tensor.dtype, self._aliases)
        if unknown := [member.text for member in (said, held) if not member.readings]:
            return Verdict("mismatch", "error", f"{entry.name} has the unknown type {unknown[0]}")
        wanted, got = (" or ".join(sorted(_meanings(member))) for member in (said, held))
        same, stores = _meanings(said) & _meanings(held), _meanings(said) & set(held.stores)
        if not (same or stores):
            symptom = f"{entry.name} is declared as {wanted}, and is {got}"
            return Verdict("mismatch", "dtype", symptom, wanted, got, f"the artefact writes {said.text}")
        if entry.shape is not None and not self._fits(entry.shape, tuple(tensor.shape)):
            sizes = [f"{size}={self._sizes[size]}" if size in self._sizes else size for size in map(str, entry.shape)]
            wanted, got = f"[{','.join(sizes)}]", spell_shape(tensor.shape)
            return Verdict("mismatch", "shape", f"{entry.name} is declared as {wanted}, and is {got}", wanted, got)
        if same:
            return Verdict("pass", expected=wanted, actual=got)
        return Verdict("by-design", expected=wanted, actual=got, message=f"{got} serves as storage for {wanted}")

    def _fits(self, declared: tuple[int | str | None, ...], shape: tuple[int, ...]) -> bool:
        return len(declared) == len(shape) and all(
            (self._sizes.setdefault(size, real) if isinstance(size, str) else size) in (real, None, -1)
            for size, real in zip(declared, shape, strict=True)
        )
