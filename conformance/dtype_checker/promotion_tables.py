"""Promotion tables under several libraries' rules, side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import pandas as pd

from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError, unknown_name
from dtconform.reference.promotion import RULES, Form, Operand, Promotion, PromotionError
from dtconform.reference.typing_rules import PROMOTE, DtypeRule, TypedCall

_DTYPES = (*dt.STANDARD, *dt.WIDE_UNSIGNED)
_Cell = tuple[Operand, Operand | None, DtypeRule, TypedCall]


def promotion_table(op: str | None = None, rules: str | Sequence[str] | None = None) -> pd.DataFrame:
    """One row for each pair of operands, with the result dtype under each library's rules, or "" where there is none.

    Without `op` that is their common type. `differ` says whether the libraries disagree.
    """
    names = list(dict.fromkeys([rules] if isinstance(rules, str) else rules or RULES))
    for name in names:
        if name not in RULES:
            raise unknown_name("rules", str(name), RULES, f"There are {', '.join(RULES)}.")
    rows = [
        [str(left), str(right or ""), *(_result(rule, call, RULES[name]) for name in names)]
        for left, right, rule, call in (_op_cells(op) if op else _common_cells())
    ]
    table = pd.DataFrame(rows, columns=["left", "right", *names]).drop_duplicates(["left", "right"], ignore_index=True)
    return table.assign(differ=table[names].nunique(axis="columns") > 1)


def _result(rule: DtypeRule, call: TypedCall, rules: Promotion) -> str:
    try:
        return ", ".join(dtype.name for dtype in rule.results(call, rules))
    except PromotionError:
        return ""


def _common_cells() -> Iterator[_Cell]:
    rights = [Operand(dtype, form) for form in (Form.TENSOR, Form.ZERO_DIM) for dtype in _DTYPES]
    rights += [Operand(dt.of_scalar(value), Form.SCALAR) for value in (True, 1, 1.0, 1j)]
    for right, left in product(rights, map(Operand, _DTYPES)):
        yield left, right, PROMOTE, TypedCall([left, right], {})


def _op_cells(name: str) -> Iterator[_Cell]:
    """The calls that torch holds valid, with a dimensioned tensor first and all further operands alike."""
    from dtconform.opdb import registry, seeded, signatures  # loads torch

    matches = registry.select_ops([name])
    op, *others = [op for op in matches if op.name == name] or matches
    if others:
        raise UsageError(f"{name} matches several ops ({', '.join(each.name for each in (op, *others))}); name one")
    found = False
    for form, pair in product(op.inputs.forms, product(dt.STANDARD, repeat=2)):
        case = seeded.plain_case(op, signatures.signature(form, pair))
        if "D" in form or not case.declared_valid:
            continue
        places = zip(form, case.typed.operands, strict=False)
        operands = [operand for letter, operand in places if operand and letter in "TZS"]
        if operands and operands[0].form is Form.TENSOR and len(set(operands[1:])) <= 1:
            found = True
            yield operands[0], operands[1] if operands[1:] else None, op.dtypes, case.typed
    if not found:
        raise UsageError(f"{op.name} has no result dtype that follows from promoting tensors")
