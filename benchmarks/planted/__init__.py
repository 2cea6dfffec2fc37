"""Back ends with one known fault each, and correct ones that differ from eager. All are model-labelled.

Every module in `faults/` is loaded. Write a fault from a class of bug, never from what a tester generates.
"""

import importlib
import pkgutil
from types import ModuleType

from planted import correct, faults
from planted.harness import Plant


def _plants_in(module: ModuleType) -> list[Plant]:
    return [value for value in vars(module).values() if isinstance(value, Plant)]


FAULTS = [
    plant
    for module in pkgutil.iter_modules(faults.__path__, f"{faults.__name__}.")
    for plant in _plants_in(importlib.import_module(module.name))
]
CORRECT = _plants_in(correct)
