"""The templates. Whatever they insert is escaped, for HTML or for Markdown."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dtconform.reports.schema import records
from dtconform.reports.text import plural, printable

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# An underscore within a word is no emphasis, and op names are full of them.
_MARKDOWN = re.compile(r"[&<>\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.")


def clipped(value: object, length: int = 160) -> str:
    """On one line."""
    line = printable(" ".join(str(value)[: 4 * length].split()))
    return line if len(line) <= length else line[: length - 1] + "…"


def _markdown_text(value: object, length: int = 160) -> str:
    return _MARKDOWN.sub(lambda match: _ENTITIES.get(match[0], "\\" + match[0]), clipped(value, length))


def _markdown_code(value: object) -> str:
    """GitHub makes no link or mention within code. Backticks are easier to read, but have no escapes."""
    line = clipped(value)
    return f"<code>{_markdown_text(value)}</code>" if re.search(r"[`|<>&\\]", line) else line and f"`{line}`"


@cache
def _environment(is_html: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=is_html,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "clipped": clipped,
        "code": _markdown_code,
        "text": _markdown_text,
        "number": "{:,}".format,
        "plural": plural,
        "records": records,
        "time": "{:%Y-%m-%d %H:%M} UTC".format,
    }
    return environment


def render(template: str, **context: Any) -> str:
    return _environment(template.endswith(".html")).get_template(template).render(context)
