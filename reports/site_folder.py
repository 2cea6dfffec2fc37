"""Putting a site in a folder that may hold an earlier one, and files that are not ours."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dtconform.reference.errors import UsageError

_MANIFEST = "dtconform-site.txt"
_HEADING = "# The files of dtconform's report. A rebuild replaces or removes these, and no others."


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """An empty folder, whose files replace the earlier site's once all are written."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        ours = _listed(out)
        with TemporaryDirectory(prefix=".draft-", dir=out) as name:
            yield Path(name)
            _publish(Path(name), out, ours)
    except OSError as error:
        raise UsageError(f"cannot write the site in {out}: {error.strerror or error}") from None


def _listed(out: Path) -> set[Path]:
    if not os.path.lexists(out / _MANIFEST):
        return set()
    heading, *lines = (out / _MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines() or [""]
    if heading != _HEADING:
        raise _in_the_way(out / _MANIFEST)
    return {Path(line) for line in lines if line and (out / line).parent.resolve().is_relative_to(out.resolve())}


def _in_the_way(path: Path) -> UsageError:
    return UsageError(f"{path} is not from an earlier report, and would be overwritten; choose another folder")


def _record(out: Path, files: Iterable[Path]) -> None:
    (out / _MANIFEST).write_text("\n".join([_HEADING, *sorted(map(Path.as_posix, files)), ""]), encoding="utf-8")


def _publish(draft: Path, out: Path, ours: set[Path]) -> None:
    files = {path.relative_to(draft) for path in draft.rglob("*") if path.is_file()}
    for file in sorted(files - ours):
        if os.path.lexists(out / file):
            raise _in_the_way(out / file)
    for folder in {file.parent for file in files}:
        (out / folder).mkdir(exist_ok=True)
    _record(out, files | ours)  # first, so that a build that is cut short can be repeated
    for file in files:
        (draft / file).replace(out / file)
    for file in ours - files:
        (out / file).unlink(missing_ok=True)
    _record(out, files)
