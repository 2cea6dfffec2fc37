"""The ops that are known, and selection among them."""

import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dtconform.opdb.aten import aten_names
from dtconform.opdb.entry import Op
from dtconform.opdb.library import note_home
from dtconform.opdb.ops import BUILT_IN
from dtconform.reference.errors import UsageError, unknown_name

_BUILT_IN = {op.name: op for op in BUILT_IN}
_OPS = dict(_BUILT_IN)
_LISTING = "`dtconform ops` lists them all."


def register_op(op: Op) -> Op:
    """Add an op of your own for the rest of this process. It takes the place of a built-in one of its name."""
    if not isinstance(op, Op):
        raise TypeError(f"register_op takes a dtconform.Op, not {op!r}")
    if _OPS.get(op.name) not in (None, op, _BUILT_IN.get(op.name)):
        raise UsageError(f"there is already an op named {op.name!r}")
    note_home(op.function, sys._getframe(1).f_globals["__name__"])
    _OPS[op.name] = op
    return op


def built_in(name: str) -> Op:
    return _BUILT_IN[name]


def is_built_in(op: Op) -> bool:
    return _BUILT_IN.get(op.name) is op


def find_op(name: str) -> Op:
    if name not in _OPS:
        raise unknown_name("op", name, _OPS, _LISTING)
    return _OPS[name]


def select_ops(patterns: Sequence[str]) -> list[Op]:
    """The ops that match any of the globs, or all of them. Each glob must match something."""
    chosen = {op.name for pattern in patterns for op in _matching(pattern)}
    return [_OPS[name] for name in sorted(chosen or _OPS)]


def _matching(pattern: str) -> list[Op]:
    glob = pattern.strip().removeprefix("torch.").removeprefix("ops.").removeprefix("nn.functional.")
    if glob.startswith(("aten.", "aten::")):
        glob = glob.replace("::", ".")
        names = [(name, op) for op in _OPS.values() for name in aten_names(op)]
        names += [(name.rpartition(".")[0], op) for name, op in names]
    else:
        names = list(_OPS.items())
    # `max` also selects `max.default`, and `fft` every `fft.` op.
    matches = [op for name, op in names if fnmatchcase(name, glob) or name.partition(".")[0] == glob]
    if not matches:
        raise unknown_name("op", pattern, (name for name, _ in names), _LISTING)
    return matches
