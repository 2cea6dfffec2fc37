"""One finding for each wrong function: its smallest wrong call, a grid of wrong dtypes, and the rule that fits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import combinations, islice
from typing import Any

from dtconform.conformance.dtype_checker.answers import Dtypes
from dtconform.conformance.dtype_checker.calls import SCALAR_DTYPES, Call, Slot, SlotType, type_name
from dtconform.conformance.dtype_checker.verdicts import Evidence
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.tensors import our_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference import typing_rules
from dtconform.reference.errors import UsageError
from dtconform.reference.promotion import Form, Operand, PromotionError
from dtconform.reports.dtype_grid import grid, short_name
from dtconform.reports.dtype_terms import describe_dtypes
from dtconform.reports.text import plural

Judged = tuple[Evidence, Verdict]


def _is_operand(call: Call, slot: Slot) -> bool:
    """A scalar with a default, such as `alpha`, is a setting."""
    return slot.is_tensor or (slot.is_scalar and call.form.overload.parameters[slot.place].default is None)


_RULES = [rule for rule in vars(typing_rules).values() if isinstance(rule, typing_rules.DtypeRule)]
_OPERANDS: dict[str, Callable[[Call, int, Slot], bool]] = {
    "the tensors": lambda call, index, slot: slot.is_tensor,
    "the tensors and scalars": lambda call, index, slot: _is_operand(call, slot),
    "the first operand": lambda call, index, slot: index == 0,
    "the tensors that hold data": lambda call, index, slot: slot.is_tensor and index in call.form.data_slots,
}
"""The operands that may take part in promotion."""


def operand_words(call: Call) -> list[str]:
    """As the `operands` column spells them."""
    operands = ((slot, kind) for slot, kind in call.typed_slots() if _is_operand(call, slot))
    return [type_name(kind) + "[]" * (slot.is_tensor and not slot.value.shape) for slot, kind in operands]


def _size(evidence: Evidence) -> tuple[Any, ...]:
    """A call that the CPU can make, on dimensioned tensors of everyday dtypes, is the easiest to confirm."""
    call = evidence.call
    zero_dims = sum(slot.is_tensor and not slot.value.shape for slot in call.form.slots)
    rare = sum(type_name(kind) not in ("float32", "int64", "Python int", "Python float") for kind in call.types)
    return (
        not evidence.cpu.accepts,
        not call.form.thorough,
        len(call.types),
        zero_dims,
        rare,
        call.form.elements,
        len(str(call)),
    )


def _severity(judged: Judged) -> tuple[Any, ...]:
    """Lower is worse. A wrong dtype comes first, since a compiler goes on with it."""
    return judged[1].kind != "dtype", judged[1].rank


def smallest(judged: Sequence[Judged]) -> int:
    """The position of the smallest call with the worst fault."""
    wrong = (index for index, (_, verdict) in enumerate(judged) if verdict.status == "mismatch")
    return min(wrong, key=lambda index: (_severity(judged[index]), _size(judged[index][0])))


def describe(judged: Sequence[Judged], shown: Judged) -> dict[str, Any]:
    """The columns that a finding has beside those of its smallest call."""
    wrong = [(evidence, verdict) for evidence, verdict in judged if verdict.status == "mismatch"]
    alike = [operand_words(evidence.call) for evidence, verdict in wrong if verdict.symptom == shown[1].symptom]
    dtypes = ""
    with suppress(UsageError):  # quantized dtypes are not in the registry
        dtypes = describe_dtypes(filter(None, alike))
    symptoms = Counter(verdict.symptom for _, verdict in sorted(wrong, key=_severity))
    tally = "; ".join(f"{symptom} in {plural(count, 'case')}" for symptom, count in symptoms.items())
    return {
        "cases": len(wrong),
        "dtypes": dtypes,
        "symptom": tally,
        "cause": _fitting_rule([evidence for evidence, _ in judged]),
        "message": _grid([each for each in judged if each[0].call.form is shown[0].call.form], shown),
    }


def _grid(judged: Sequence[Judged], shown: Judged) -> str:
    """Over the two slots that best set the wrong calls of a form apart from the right ones."""
    form = shown[0].call.form

    def cells(axes: Sequence[int]) -> dict[tuple[SlotType, ...], list[Judged]]:
        found = defaultdict(list)
        for each in judged:
            found[tuple(each[0].call.types[axis] for axis in axes)].append(each)
        return found

    def blur(axes: Sequence[int]) -> tuple[int, int]:
        tallies = [Counter(verdict.status for _, verdict in cell) for cell in cells(axes).values()]
        return sum(min(t["mismatch"], t["pass"]) for t in tallies), -sum(t["mismatch"] > 0 for t in tallies)

    if not form.slots or shown[1].kind in ("crash", "timeout"):
        return ""
    axes = min(combinations(range(len(form.slots)), min(2, len(form.slots))), key=blur)
    marks = {
        (type_name(key[0]) if len(key) > 1 else "", type_name(key[-1])): _mark(cell)
        for key, cell in cells(axes).items()
    }
    names = [form.slot_name(form.slots[axis]) for axis in axes]
    heading = f"{names[0]} (rows) with {names[1]}" if len(names) > 1 else names[0]
    return f"{heading}: torch's dtype where the function is wrong, ! another fault, . no fault\n{grid(marks)}"


def _mark(cell: Sequence[Judged]) -> str:
    evidence, verdict = min(cell, key=_severity)
    if verdict.status != "mismatch":
        return "." if evidence.authority else ""
    if verdict.kind != "dtype" or not evidence.authority:
        return "!"
    pairs = zip(evidence.authority[1].dtypes, evidence.claim.dtypes, strict=False)
    return next((short_name(type_name(right)) for right, given in pairs if right not in (None, given)), "!")


def _fitting_rule(evidence: Sequence[Evidence]) -> str:
    """The rule that gives what the CPU returns most often."""
    valid = [each for each in evidence if each.cpu.accepts]
    best, fewest = "", len(valid) // 2
    for operands, takes_part in _OPERANDS.items():
        seen = Counter((_typed_call(each.call, takes_part), each.cpu.dtypes) for each in valid)
        for rule in _RULES:
            misses = list(islice((call for call in seen.elements() if not _gives(rule, *call)), fewest + 1))
            if valid and not misses:
                return f"torch follows {rule.name!r} over {operands}"
            if len(misses) < fewest:
                best, fewest = f"{rule.name!r} over {operands}", len(misses)
    return (
        f"none fits throughout; {best} fits {len(valid) - fewest} of {len(valid)} valid calls" if best else "none fits"
    )


_TypedCall = tuple[tuple[tuple[SlotType, Form], ...], tuple[tuple[str, Any], ...]]


def _typed_call(call: Call, takes_part: Callable[[Call, int, Slot], bool]) -> _TypedCall:
    """The operands and the arguments that rules read, in a shape that can be counted."""
    operands, arguments = [], []
    for index, (slot, kind) in enumerate(call.typed_slots()):
        if not (slot.is_tensor or slot.is_scalar):
            arguments.append(("dtype", kind))
        elif takes_part(call, index, slot):
            form = Form.SCALAR if slot.is_scalar else Form.TENSOR if slot.value.shape else Form.ZERO_DIM
            operands.append((SCALAR_DTYPES.get(kind, kind), form))
    named = zip(call.form.overload.parameters, call.form.arguments, strict=True)
    return tuple(operands), (*arguments, *((p.name, value) for p, value in named if p.kind == "str"))


@lru_cache(maxsize=1 << 16)
def _gives(rule: typing_rules.DtypeRule, typed: _TypedCall, results: Dtypes) -> bool:
    try:
        operands = [Operand(our_dtype(dtype), form) for dtype, form in typed[0]]
        arguments = {name: dt.lookup(value) if name == "dtype" else value for name, value in typed[1]}
        given = rule.results(typing_rules.TypedCall(operands, arguments))
    except (PromotionError, UsageError, LookupError):
        return False
    names = [dtype.name for dtype in given] * (len(results) if len(given) == 1 else 1)
    return names == list(map(type_name, results))
