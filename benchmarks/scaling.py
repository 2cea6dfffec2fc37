"""How a run scales: its wall time with a second worker, and its memory with ten times the cases."""

import argparse
import tempfile
from collections.abc import Iterator

from processes import Cost, cost_of, print_table
from speed import LARGE, OPS

import dtconform
from dtconform.opdb.ops import BUILT_IN


def _run(*options: str, watch: bool = False) -> tuple[int, Cost]:
    with tempfile.TemporaryDirectory() as out:
        cost = cost_of(["-m", "dtconform", "run", "--no-shrink", "--exit-zero", f"--out={out}", *options], watch=watch)
        return len(dtconform.load(out).table), cost


def with_two_workers(backends: list[str], ops: list[str]) -> Iterator[list[str]]:
    for backend in backends:
        options = f"--backend={backend}", "--profile=full", f"--op={','.join(ops)}"
        (cases, one), (_, two) = (_run(*options, f"--jobs={jobs}") for jobs in (1, 2))
        times = f"{one.wall:.0f} s", f"{two.wall:.0f} s", f"{one.wall / two.wall:.2f}×"
        yield [f"`{backend}`", f"{cases:,}", *times, f"{two.left:.0f} MiB"]


def ten_times_the_cases(backend: str) -> Iterator[list[str]]:
    for step in (10, 1):
        ops = ",".join(op.name for op in BUILT_IN[::step])
        cases, cost = _run(f"--backend={backend}", f"--op={ops}", "--jobs=1", watch=True)
        yield [f"`{backend}`", f"{cases:,}", f"{cost.memory:.2f} GiB", f"{cost.left:.0f} MiB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["workers", "memory"], help="`workers` needs two idle cores")
    parser.add_argument("--backend", action="append", help=f"default: {' and '.join(LARGE)}; for memory, meta")
    parser.add_argument("--op", action="append", help=f"for workers; default: {' '.join(OPS)}")
    given = parser.parse_args()
    if given.what == "workers":
        rows = with_two_workers(given.backend or LARGE, given.op or OPS)
        print_table(["Back end", "Cases", "One worker", "Two", "Ratio", "Left in caches"], rows)
    else:
        rows = (row for backend in given.backend or ["meta"] for row in ten_times_the_cases(backend))
        print_table(["Back end", "Cases", "Peak memory", "Left in caches"], rows)


if __name__ == "__main__":
    main()
