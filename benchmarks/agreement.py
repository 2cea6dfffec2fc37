"""Whether packing changes verdicts: random cases of the whole database, packed and then each alone."""

import argparse

from sweep import measure


def compare(backend: str, cases: int, seed: int, core: int) -> None:
    packed, alone = (
        measure(backend, [], "ci", pack=pack, sample=cases, seed=seed, core=core).table.set_index("case_id")
        for pack in (True, False)
    )
    both = packed.join(alone.add_suffix("_alone"))
    differ = both[(both["status"] != both["status_alone"]) | (both["kind"] != both["kind_alone"])]
    print(f"{backend}: {len(both) - len(differ)} of {len(both)} verdicts agree in status and kind")
    print("  " + ", ".join(f"{count} {status}" for status, count in both["status"].value_counts().items()))
    for row in differ.itertuples():
        print(f"  {row.call}\n    packed: {row.status} {row.kind} {row.message}")
        print(f"    alone:  {row.status_alone} {row.kind_alone} {row.message_alone}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", help="default: inductor and onnxruntime")
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--core", type=int, default=0)
    given = parser.parse_args()
    for backend in given.backend or ["inductor", "onnxruntime"]:
        compare(backend, given.cases, given.seed, given.core)


if __name__ == "__main__":
    main()
