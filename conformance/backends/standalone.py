"""A back end's own functions as source that needs no dtconform, so that a script cannot drift from the adapter."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any


@cache
def source_of(*definitions: Callable[..., Any]) -> str:
    """These functions and classes, after the imports and definitions that they refer to."""
    imports: set[str] = set()
    blocks: list[str] = []
    seen: set[tuple[str, str]] = set()

    def require(module: str, name: str) -> None:
        if (module, name) in seen:
            return
        seen.add((module, name))
        for node, text in _bindings(module, name):
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("dtconform"):
                require(str(node.module), name)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                imports.add(text)
            else:
                for used in ast.walk(node):
                    if isinstance(used, ast.Name):
                        require(module, used.id)
                blocks.append(text)

    for definition in definitions:
        require(definition.__module__, definition.__name__)
    return "\n\n".join(["\n".join(sorted(imports - {"import torch"})), *blocks]) + "\n"


def _bindings(module: str, name: str) -> Iterator[tuple[ast.stmt, str]]:
    """The module's top-level statements that bind the name, each with its text."""
    if name not in vars(sys.modules[module]):
        return
    source = inspect.getsource(sys.modules[module])
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [alias for alias in node.names if (alias.asname or alias.name).partition(".")[0] == name]
            if node.names:
                yield node, ast.unparse(node)
        elif name == (ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else getattr(node, "name", None)):
            yield node, str(ast.get_source_segment(source, node))
