"""Packed against one compile per case: whole-process CPU time for each judged case, on one core, cold."""

import argparse

from processes import print_table
from sweep import measure

from dtconform.opdb.ops import BUILT_IN
from dtconform.reports.schema import JUDGED

OPS = ["add", "remainder", "eq", "exp", "sum", "to"]
LARGE = ["inductor", "onnxruntime"]
OTHERS = ["jax", "torchscript", "onednn", "torch-mlir", "iree", "openvino", "tvm", "executorch"]
COLUMNS = [
    "Back end",
    "Profile",
    "Cases",
    "Judged",
    "Packed, CPU-s",
    "Alone, CPU-s",
    "Ratio",
    "Ours",
    "Start-up, CPU-s",
]


def compare(backend: str, ops: list[str], profile: str, sample: int, core: int) -> list[str]:
    packed = measure(backend, ops, profile, pack=True, core=core)
    # One compile for each of thousands of cases takes hours, so a random sample stands for them.
    # Start-up is measured apart and counted once, or it would flatter the ratio.
    start_up = measure(backend, ops, profile, pack=False, sample=1, core=core).seconds
    sampled = measure(backend, ops, profile, pack=False, sample=sample, core=core).seconds
    alone = start_up + (sampled - start_up) / (sample - 1) * (len(packed.table) - 1)

    judged = packed.table["status"].isin([*JUDGED, "fallback"]).sum()
    ours = 1 - packed.in_backend / packed.seconds
    costs = f"{packed.seconds / judged:.3f}", f"{alone / judged:.3f}", f"{alone / packed.seconds:.1f}×"
    return [f"`{backend}`", profile, f"{len(packed.table):,}", f"{judged:,}", *costs, f"{ours:.0%}", f"{start_up:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", help="default: every compiler")
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument("--op", action="append", help=f"default: {' '.join(OPS)}")
    chosen.add_argument("--every", type=int, metavar="N", help="take every N-th op of the database")
    parser.add_argument("--profile", help=f"default: full for {' and '.join(LARGE)}, else ci")
    parser.add_argument("--sample", type=int, default=60, help="how many cases to compile alone")
    parser.add_argument("--core", type=int, default=0)
    given = parser.parse_args()
    ops = [op.name for op in BUILT_IN[:: given.every]] if given.every else given.op or OPS
    profiles = {backend: "full" if backend in LARGE else "ci" for backend in given.backend or LARGE + OTHERS}
    rows = (compare(b, ops, given.profile or p, given.sample, given.core) for b, p in profiles.items())
    print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
