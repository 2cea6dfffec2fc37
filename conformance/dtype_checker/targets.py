"""Finding the dtype functions of a file, a module or torch-mlir's wheel."""

from __future__ import annotations

import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock, patch

from dtconform.conformance.dtype_checker.functions import MARK, DtypeFunction, python_function
from dtconform.conformance.dtype_checker.overloads import find_overload
from dtconform.conformance.verdict import describe_error
from dtconform.opdb.aten import aten_names
from dtconform.opdb.registry import select_ops
from dtconform.reference.errors import UsageError, unknown_name

WHEEL = "torch-mlir"

_DOT, _SUFFIX = "\u3007", "\u3021dtype"
_PACKAGE = "_dtconform_target"
_BUILT_MODULES = ("torch_mlir.jit_ir_importer", "torch_mlir.passmanager", "torch_mlir._mlir_libs._jit_ir_importer")
"""What torch-mlir's generator imports from a build. Its dtype functions use none of it."""


def functions_of(target: str, patterns: Sequence[str]) -> list[DtypeFunction]:
    """Those whose ops match any of the globs, or all. Each glob must match something."""
    if target == WHEEL:
        from dtconform.conformance.dtype_checker.torch_mlir_wheel import library_functions

        functions = library_functions()
    else:
        functions = _functions_in(load_module(target))
    if not functions:
        wanted = f"named like aten{_DOT}add{_DOT}Tensor{_SUFFIX} or marked with dtconform.dtype_function_for"
        raise UsageError(f"{target} has no function that is {wanted}")
    chosen = {op for pattern in patterns for op in _matching(pattern, [function.op for function in functions], target)}
    return [function for function in functions if function.op in chosen or not patterns]


def ops_to_record(target: str | None, patterns: Sequence[str]) -> list[str]:
    """The full names of the target's ops, or else of opdb's overloads. An overload's own name needs neither."""
    if target:
        return list(dict.fromkeys(function.op for function in functions_of(target, patterns)))
    exact = [pattern for pattern in patterns if re.fullmatch(r"\w+\.\w+\.\w+", pattern)]
    globs = [pattern for pattern in patterns if pattern not in exact]
    known = [name for op in select_ops(globs) for name in aten_names(op)] if globs or not exact else []
    return list(dict.fromkeys([*(find_overload(name).name for name in exact), *known]))


def _matching(pattern: str, ops: Sequence[str], target: str) -> list[str]:
    glob = pattern.strip().removeprefix("torch.").removeprefix("ops.").replace("::", ".")
    names = [(name, op) for op in ops for name in _spellings(op)]
    if matches := [op for name, op in names if fnmatchcase(name, glob)]:
        return matches
    raise unknown_name("op", pattern, (name for name, _ in names), f"{target} has no dtype function for it.")


def _spellings(op: str) -> Iterator[str]:
    packet = op.rpartition(".")[0]
    bare = packet.partition(".")[2]
    yield from (bare, re.sub(r"^(linalg|fft|special)_", r"\1.", bare), packet, op, op.partition(".")[2])


def full_name(op: str) -> str:
    """torch-mlir leaves the default overload unnamed."""
    return op if op.count(".") > 1 else f"{op}.default"


def _functions_in(module: ModuleType) -> list[DtypeFunction]:
    functions: list[DtypeFunction] = []
    for name, value in vars(module).items():
        if marked := getattr(value, "__dict__", {}).get(MARK):
            functions += [function for function in marked if function not in functions]
        elif name.endswith(_SUFFIX) and callable(value):
            op = full_name(name.removesuffix(_SUFFIX).replace(_DOT, "."))
            functions.append(python_function(value, op, "torch-mlir"))
    return functions


def load_module(target: str) -> ModuleType:
    path = Path(target)
    is_file = path.suffix == ".py" or len(path.parts) > 1
    if is_file and not (path.is_file() and path.suffix == ".py"):
        raise UsageError(f"there is no Python file {target}")
    try:
        if is_file:
            return _load_file(path.resolve())
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(target)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).name == path.name]
        place = f" at line {frames[-1].lineno}" if frames else ""
        raise UsageError(f"importing {target} failed{place}: {describe_error(error)}") from None


def _load_file(path: Path) -> ModuleType:
    """As a member of a stand-in package, so that it finds its siblings and no `__init__.py` runs."""
    for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
        del sys.modules[name]
    package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    package.__path__ = [str(path.parent)]
    sys.path.append(str(path.parent))
    is_generator = all((path.parent / name).is_file() for name in ("testing_framework.py", "library_generator.py"))
    with patch("sys.dont_write_bytecode", True), _without_a_build() if is_generator else nullcontext():
        spec = importlib.util.spec_from_file_location(f"{_PACKAGE}.{path.stem.replace('.', '_')}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


@contextmanager
def _without_a_build() -> Iterator[None]:
    """Let torch-mlir's generator load from a checkout, without its own checks, which stop at the first failure."""
    stand_ins = {name: MagicMock() for name in _BUILT_MODULES if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        framework = importlib.import_module(f"{_PACKAGE}.testing_framework")
        for name in filter(re.compile(r"check_\w+_function").fullmatch, dir(framework)):
            setattr(framework, name, lambda *invocations, **options: lambda function: function)
        yield
    finally:
        for name in stand_ins:
            del sys.modules[name]
