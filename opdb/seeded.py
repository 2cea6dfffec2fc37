"""One fixed case for a signature, with choices that follow from a hash of what is asked for."""

from __future__ import annotations

import random
from typing import Any

from dtconform.opdb.case import Case
from dtconform.opdb.choices import Choice, Chooser, Topic, build_case
from dtconform.opdb.entry import Op
from dtconform.opdb.signatures import Signature

_VARIED = 0.35
"""How often a case takes a layout or an argument at random, where nothing prescribes one."""

Demand = tuple[Topic, str, Any]
"""A choice, by topic and name, and the option that a case must take."""


class _SeededChooser(Chooser):
    """Meets one demand if it can, and otherwise chooses by a hash of what it is asked for."""

    def __init__(self, key: str, demand: Demand | None, plain: bool) -> None:
        self._random = random.Random(key)
        self._demand, self._plain = demand, plain
        self.met = demand is None

    def pick(self, choice: Choice) -> Any:
        topic, name, option = self._demand or (None, None, None)
        if name == choice.name and option in choice.options:
            self.met = True
            return option
        # Vector tails show on contiguous operands, so an edge geometry keeps those.
        varies = {Topic.LAYOUT: topic is not Topic.GEOMETRY, Topic.ARGUMENT: not self._plain}
        options = choice.options if self._random.random() < _VARIED and varies.get(choice.topic) else choice.usual
        return options[int(self._random.random() * len(options))]


def seeded_case(op: Op, signature: Signature, demand: Demand | None = None) -> Case | None:
    """None if no usual geometry allows the demand."""
    for attempt in range(40):
        key = f"{op.name} {signature} {demand and demand[1:]} {attempt}"
        chooser = _SeededChooser(key, demand, plain=False)
        case = build_case(op, signature, chooser)
        if not case.declared_valid:
            # An unlucky argument must not cost a signature its only case.
            case = build_case(op, signature, _SeededChooser(key, demand, plain=True))
        if chooser.met:
            return case
    return None


class _Plainest(Chooser):
    def pick(self, choice: Choice) -> Any:
        return choice.usual[0]


def plain_case(op: Op, signature: Signature) -> Case:
    """The signature with a usual geometry, contiguous operands and the plainest arguments."""
    return build_case(op, signature, _Plainest())


def is_valid(op: Op, signature: Signature) -> bool:
    return plain_case(op, signature).declared_valid
