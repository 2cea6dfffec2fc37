"""An expectations file as text. It is held in blocks, so that an edit leaves every other entry's bytes alone."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from dtconform.conformance.expectations.entries import CHECKED, SECTIONS, Checked, Entry
from dtconform.conformance.toml_input import keyed, located, plain, read_toml
from dtconform.reference.errors import UsageError

FORMAT_VERSION = 1
_VERSION_KEY = "format_version"
_HEADING = "# What dtconform expects of these back ends. An update keeps your comments, reasons and order.\n"
_HEADER = re.compile(r"""(?P<comments>(?:^[ \t]*#.*\n)*)^[ \t]*\[\[[ \t]*["']?\w+["']?[ \t]*\]\]""", re.MULTILINE)
_LOOSE_END = re.compile(r"^[ \t]*\n(?:[ \t]*(?:#.*)?\n)*\Z", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|(#.*)""")
_LINE_WIDTH = 100


@dataclass
class _Block:
    text: str
    """An entry with the comments directly above it."""
    after: str
    """The blank lines and free-standing comments that follow."""


class Document:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self._original = path, text
        self._blocks: dict[Entry | Checked | int, _Block] = {}
        self._versioned = False
        for line, piece, content in _pieces(text if text.endswith("\n") else f"{text}\n"):
            self._take(line, piece, content)
        self.entries = [item for item in self._blocks if isinstance(item, Entry)]
        self.records = [item for item in self._blocks if isinstance(item, Checked)]

    @classmethod
    def read(cls, path: Path, missing_ok: bool = False) -> Document:
        if not path.exists():
            if not missing_ok:
                raise UsageError(f"there is no expectations file {path}; an update creates it")
            return cls(path, "")
        text, content = read_toml(path)
        version = next((value for key, value in content.items() if plain(key) == _VERSION_KEY), FORMAT_VERSION)
        if str(version) != str(FORMAT_VERSION):
            raise UsageError(f"{path} has format version {version!r}, and this dtconform reads {FORMAT_VERSION}")
        return cls(path, text)

    def _take(self, line: int, piece: str, content: dict[str, Any]) -> None:
        with located(f"{self.path}:{line}"):
            sections = keyed(content, (_VERSION_KEY, *SECTIONS))
            self._versioned |= sections.pop(_VERSION_KEY, None) is not None
            for section in (section for section, tables in sections.items() if not isinstance(tables, list)):
                raise UsageError(f"each entry begins with [[{section}]], in double brackets")
        found = [(section, table) for section, tables in sections.items() for table in tables]
        items = [self._item(line, section, table) for section, table in found]
        if len(items) == 1 and _HEADER.match(piece):
            end = _LOOSE_END.search(piece)
            self._blocks[items[0]] = _Block(piece[: end.start()], end.group()) if end else _Block(piece, "")
            return
        # Entries that were written as an inline array get blocks of their own.
        self._blocks[len(self._blocks)] = _Block(_edited(piece, dict.fromkeys(sections)) if sections else piece, "")
        self._blocks |= {item: _Block(f"\n{_rendered(*entry)}", "") for item, entry in zip(items, found, strict=True)}

    def _item(self, line: int, section: str, table: Any) -> Entry | Checked:
        names = [str(table[key]) for key in table if plain(key) in ("op", "test")] if isinstance(table, dict) else []
        place = " for ".join([f"{self.path}:{line}: the [[{section}]] entry", *names[:1]])
        with located(place):
            return Checked.read(table) if section == CHECKED else Entry.read(section, table, place)

    def add(self, section: str, table: Mapping[str, Any]) -> None:
        self._blocks[len(self._blocks)] = _Block(f"\n{_rendered(section, table)}", "")

    def drop(self, item: Entry | Checked) -> None:
        self._blocks[item] = _Block("", self._blocks[item].after.lstrip("\n"))

    def change(self, item: Entry | Checked, values: Mapping[str, Any]) -> None:
        """None removes a key."""
        self._blocks[item].text = _edited(self._blocks[item].text, values, in_entry=True)

    def save(self) -> Document:
        """Replace the file in one step, with its own line ends and byte-order mark. Returns what it then holds."""
        text = "".join(block.text + block.after for block in self._blocks.values()).strip("\n") + "\n"
        if not self._versioned:
            text = f"{_HEADING}{_VERSION_KEY} = {FORMAT_VERSION}\n\n{text}"
        saved, target = Document(self.path, text), self.path.resolve()
        if text == self._original:
            return saved
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            old = target.read_bytes() if target.exists() else b""
            encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, encoding=encoding, newline="\r\n" if b"\r\n" in old else "\n")
            if old:
                shutil.copymode(target, draft)
            draft.replace(target)
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None
        finally:
            if draft.exists():
                draft.unlink()
        return saved


def _pieces(text: str) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """What comes before the first entry, then each entry: the line of its header, its text and its content."""
    start, line = 0, 1
    for header in _HEADER.finditer(text):
        # A comment at the very top is about the file.
        end = header.start() or header.end("comments")
        try:
            content = tomllib.loads(text[start:end])
        except tomllib.TOMLDecodeError:  # it only looks like a header, inside a long string
            continue
        yield line, text[start:end], content
        start, line = end, text.count("\n", 0, header.end()) + 1
    yield line, text[start:], tomllib.loads(text[start:])


def _edited(text: str, values: Mapping[str, Any], in_entry: bool = False) -> str:
    document = tomlkit.parse(text)
    table: Any = next(iter(document.values()))[0] if in_entry else document
    for key in [key for key in table if plain(key) in values]:
        del table[key]
    table.update(_items(values))
    edited = document.as_string().rstrip("\n") + "\n"
    kept = _comments(edited)
    return "".join(f"{comment}\n" for comment in _comments(text) if comment not in kept) + edited


def _comments(text: str) -> list[str]:
    return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]


def _rendered(section: str, table: Mapping[str, Any]) -> str:
    return f"[[{section}]]\n" + tomlkit.dumps(_items(table))


def _items(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _item(value) for key, value in values.items() if value is not None}


def _item(value: Any) -> Any:
    """Tables are inline, and a list of them or a long list takes several lines."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if not isinstance(value, list):
        return value
    array = tomlkit.array()
    array.extend(map(_item, value))
    return array.multiline(any(isinstance(member, dict) for member in value) or len(str(value)) > _LINE_WIDTH)
