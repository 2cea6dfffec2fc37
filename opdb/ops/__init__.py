"""The built-in entries, one file for each family."""

from dtconform.opdb.ops import binary, movement, products, reductions, ternary, unary

BUILT_IN = tuple(op for family in (unary, binary, ternary, reductions, products, movement) for op in family.OPS)
