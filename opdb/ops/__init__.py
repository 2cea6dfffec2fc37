"""The built-in entries. Each file here is one family, and lists its entries in `OPS`."""

import pkgutil
from importlib import import_module

FAMILIES = {module.name: import_module(f"{__name__}.{module.name}").OPS for module in pkgutil.iter_modules(__path__)}
BUILT_IN = tuple(op for entries in FAMILIES.values() for op in entries)
