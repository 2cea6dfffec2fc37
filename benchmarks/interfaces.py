"""The same run through the command line, Python and pytest; and the waits that a user meets first."""

import argparse
from collections.abc import Iterator

from processes import cost_of, print_table

_CHECKS = """
import time, torch, dtconform
for fn in (torch.sin, torch.cos):
    begun = time.perf_counter()
    dtconform.assert_conforms(fn, torch.ones(3), backend="inductor")
    print(time.perf_counter() - begun)
"""


def runs(backend: str, ops: str) -> Iterator[tuple[str, list[str]]]:
    """Each records what it finds as expected, so that none shrinks or fails."""
    file = "expected.toml"
    options = f"--backend={backend}", f"--op={ops}", f"--expectations={file}", "--update-expectations"
    yield "command line", ["-m", "dtconform", "run", *options]
    call = f"dtconform.run({backend!r}, {ops!r}, expectations={file!r}, update_expectations=True)"
    yield "Python", ["-c", f"import dtconform; {call}"]
    yield "pytest", ["-m", "pytest", f"--dtconform={backend}", f"--dtconform-op={ops}", "--dtconform-update"]


def rows(backend: str, selections: list[str]) -> Iterator[list[str]]:
    commands = [("`dtconform --help`", ["-m", "dtconform", "--help"])]
    commands += [(f"`{ops}` on `{backend}`, {door}", c) for ops in selections for door, c in runs(backend, ops)]
    for title, command in commands:
        cost = cost_of(command)
        yield [title, f"{cost.wall:.2f}", f"{cost.cpu:.2f}"]
    for turn, seconds in zip(("First", "Second"), cost_of(["-c", _CHECKS]).printed.split()[-2:], strict=True):
        yield [f"{turn} `check` on `inductor`", f"{float(seconds):.2f}", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="meta")
    parser.add_argument("--op", action="append", help="a selection; default: add, and then *")
    given = parser.parse_args()
    print_table(["", "Wall, s", "CPU, s"], rows(given.backend, given.op or ["add", "*"]))


if __name__ == "__main__":
    main()
