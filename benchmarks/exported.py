"""The compilers that start from torch.export, packed and unpacked: CPU time on the same cases, on one core, cold."""

import argparse

from speed import OPS
from sweep import measure

BACKENDS = ["torch-mlir", "iree", "openvino", "tvm", "executorch"]


def compare(backend: str, ops: list[str], sample: int, core: int) -> None:
    start_up, _ = measure(backend, ops, pack=False, sample=1, core=core)
    runs = [measure(backend, ops, pack=pack, sample=sample, core=core) for pack in (True, False)]
    packed, alone = ((seconds - start_up) / (sample - 1) for seconds, _ in runs)
    first, second = (table.set_index("case_id")[["status", "kind"]].sort_index() for _, table in runs)
    print(
        f"{backend}: {packed:.3f} CPU-s a case packed and {alone:.3f} alone, after {start_up:.0f} s of start-up; "
        f"{len(first.compare(second))} of {sample} verdicts differ",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", help=f"default: {' '.join(BACKENDS)}")
    parser.add_argument("--op", action="append", help=f"default: {' '.join(OPS)}")
    parser.add_argument("--sample", type=int, default=128, help="how many cases of the full profile")
    parser.add_argument("--core", type=int, default=0)
    given = parser.parse_args()
    for backend in given.backend or BACKENDS:
        compare(backend, given.op or OPS, given.sample, given.core)


if __name__ == "__main__":
    main()
