"""A back end's options, written after its name: `onnxruntime[optimization=none,provider=CPUExecutionProvider]`."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any

from dtconform.reference.errors import UsageError, unknown_name

_WORDS = {"true": True, "false": False}


def split_options(spelling: str) -> tuple[str, dict[str, Any]]:
    """The bare name and the options. A value is a Python literal, or else text."""
    name, bracket, rest = spelling.partition("[")
    if bracket and not rest.endswith("]"):
        raise UsageError(f"the options of {spelling} must end in ]")
    options: dict[str, Any] = {}
    for item in filter(str.strip, re.split(r",(?=\s*[\w.-]+\s*=)", rest[:-1])):
        key, equals, value = map(str.strip, item.partition("="))
        key = key.replace("-", "_")
        if not (key and equals) or key in options:
            raise UsageError(f"each option of {name} is given once, as name=value; not so {item.strip()!r}")
        options[key] = _value(value)
    return name.strip(), options


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


def construct(name: str, kind: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """A back end's options are its constructor's keyword-only parameters."""
    parameters = inspect.signature(kind).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for key in options.keys() - known:
            raise unknown_name("option", key, known, f"{name} takes {', '.join(known) or 'none'}.")
    return kind(*arguments, **options)
