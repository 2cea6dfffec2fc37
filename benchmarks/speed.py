"""Packed against one compile per case: whole-process CPU time for each judged case, on one core, cold."""

import argparse

from sweep import measure

from dtconform.reports.schema import JUDGED

OPS = ["add", "remainder", "eq", "exp", "sum", "to"]


def compare(backend: str, ops: list[str], sample: int, core: int) -> None:
    packed, table = measure(backend, ops, pack=True, core=core)
    # One compile for each of thousands of cases takes hours, so a random sample stands for them.
    # Start-up is measured apart and counted once, or it would flatter the ratio.
    start_up, _ = measure(backend, ops, pack=False, sample=1, core=core)
    sampled, _ = measure(backend, ops, pack=False, sample=sample, core=core)
    alone = start_up + (sampled - start_up) / (sample - 1) * (len(table) - 1)

    judged = table["status"].isin(JUDGED).sum()
    print(f"{backend}: {len(table)} cases of {', '.join(ops)}; {judged} judged")
    print("  " + ", ".join(f"{count} {status}" for status, count in table["status"].value_counts().items()))
    print(f"  packed: {packed / judged:.4f} CPU-s a judged case ({packed:.0f} s in all)")
    print(f"  alone:  {alone / judged:.4f} CPU-s a judged case (from {sample} cases; start-up {start_up:.0f} s)")
    print(f"  ratio:  {alone / packed:.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", help="default: inductor and onnxruntime")
    parser.add_argument("--op", action="append", help=f"default: {' '.join(OPS)}")
    parser.add_argument("--sample", type=int, default=120, help="how many cases to compile alone")
    parser.add_argument("--core", type=int, default=0)
    given = parser.parse_args()
    for backend in given.backend or ["inductor", "onnxruntime"]:
        compare(backend, given.op or OPS, given.sample, given.core)


if __name__ == "__main__":
    main()
