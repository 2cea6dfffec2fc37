"""Which forms, modes, chains and rare dtypes each profile derives from an op's plain calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from dtconform.opdb import chains, forms, modes, rare_dtypes, signatures
from dtconform.opdb.case import Case
from dtconform.opdb.choices import Topic
from dtconform.opdb.entry import Op
from dtconform.opdb.seeded import seeded_case
from dtconform.opdb.signatures import Signature
from dtconform.opdb.varying import results_of
from dtconform.reference import dtypes as dt

_USUAL_FIRST = (dt.FLOAT32, dt.BFLOAT16, dt.FLOAT16, dt.INT32, dt.UINT8, dt.INT8, dt.INT64, dt.FLOAT64)


class Variations:
    def __init__(self, op: Op) -> None:
        self._op, own = op, op.inputs.forms
        dtypes = dict.fromkeys([*_USUAL_FIRST, *dt.STANDARD])
        uniform = [signatures.signature(own[0], [dtype]) for dtype in dtypes]
        # Trying uint8 indices would print torch's warning in the calling process.
        core = [s for s in signatures.core(own) if ("I", dt.UINT8) not in zip(*s, strict=True)]
        self._core = self._cases([*uniform, *core])
        self._valid = [case for case in self._core if case.declared_valid and results_of(case)]
        self._uniform = [case for case in self._valid if case.signature in uniform]
        # Mixed dtypes and scalars first, since they are where forms differ.
        others = [case for case in self._valid if case not in self._uniform]
        self._varied = others[::-1][::2] + self._uniform + others[::-1][1::2]
        self._highest_rank = list(self._in_highest_rank(case.signature for case in self._uniform[:4]))

    def _cases(self, wanted: Iterable[Signature]) -> list[Case]:
        return [case for signature in dict.fromkeys(wanted) if (case := seeded_case(self._op, signature))]

    def _in_highest_rank(self, wanted: Iterable[Signature | None]) -> Iterator[Case]:
        """The usual geometry that has the most layouts."""
        inputs = self._op.inputs
        ranks = [len(geometry.shapes[0]) if geometry.shapes else 0 for geometry in inputs.usual]
        demand = Topic.GEOMETRY, "geometry", len(inputs.edges) + ranks.index(max(ranks))
        cases = (seeded_case(self._op, signature, demand) for signature in wanted if signature)
        return (case for case in cases if case and case.declared_valid and results_of(case))

    def _fusible(self) -> list[Case]:
        own = self._op.inputs.forms if self._op.fuses else ()
        return self._cases(signatures.signature(form, [dtype]) for dtype in _USUAL_FIRST[:3] for form in own)

    def _kinds(self) -> list[tuple[Iterable[Case | None], int, int | None]]:
        """Each kind of variation, with how many of it `ci` and `full` take."""
        op, valid, varied, uniform = self._op, self._valid, self._varied, self._uniform
        # Fusers generate code for these ops, and call a kernel for most others.
        generated = int(op.inputs.elementwise)
        return [
            (forms.methods(varied), 0, 6),
            (forms.operators(varied), 2, 60),
            (forms.overloads(varied), 1, 30),
            (forms.in_place([*uniform[:1], *varied]), 1, 60),
            (forms.outs([*uniform[:1], *varied]), 1, 50),
            (rare_dtypes.alone(op), 1, None),
            (rare_dtypes.mixed(op), 0, 60),
            (rare_dtypes.casts(op), 0, None),
            (modes.autocast(self._core, changed=True), 1, 24),
            (modes.autocast(uniform[:2], changed=False), 0, 2),
            (modes.backward(uniform[1:2] + uniform[:1] + varied), 1, 16),
            (modes.backward(chains.scalings(uniform[:2])), 0, None),
            (modes.dynamic(uniform[:4] + varied[:4]), generated, 6),
            (modes.default_float64(valid), 1, 16),
            (chains.casts(self._highest_rank), generated, None),
            (chains.widenings(uniform), generated, None),
            (chains.constants(varied), generated * (len(op.inputs.forms[0]) > 1), 25),
            (chains.fusions(self._fusible()), 5, None),
        ]

    def featured(self) -> Iterator[Case | None]:
        return chain.from_iterable(islice(cases, most) for cases, most, _ in self._kinds())

    def of_overloads(self) -> Iterator[Case]:
        """Those that reach other ATen overloads than the plain calls do."""
        by_form = {(case.signature and case.signature.form, *case.arguments): case for case in self._valid[::-1]}
        cases = list(by_form.values())
        derived = (derive([case]) for case in cases for derive in (forms.overloads, forms.in_place, forms.outs))
        return chain(*derived, modes.backward(self._uniform[:3]))

    def every(self) -> Iterator[Case | None]:
        return chain.from_iterable(islice(cases, most) for cases, _, most in self._kinds())
