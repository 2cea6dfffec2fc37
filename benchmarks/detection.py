"""How many planted faults dtconform finds, and how many correct back ends it flags, beside OpInfo's inputs.

python benchmarks/detection.py [--profile ci] [--only GLOB] [--jobs N]
"""

import argparse
import logging
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial

import torch
from planted import CORRECT, FAULTS
from planted.harness import Plant
from planted.testers import Reports, run_dtconform, run_opinfo

LEGEND = """\
Each cell is found / found with the right kind / missed. Faults and their kinds are model-labelled.
dtconform: a fault counts only through cases that stop mismatching in a control run without it.
OpInfo: sample and reference inputs in every CPU dtype, under assert_close with equal_nan.
OpInfo strict: also its error inputs, and checks of strides, aliases and changed inputs."""


@contextmanager
def timed(seconds: Counter[str], name: str) -> Iterator[None]:
    """CPU time, with that of the workers, which have ended by then."""
    start = sum(os.times()[:4])
    yield
    seconds[name] += sum(os.times()[:4]) - start


def score(faults: Sequence[Plant], reports: Reports) -> str:
    found = sum(bool(reports[fault.name].kinds) for fault in faults)
    right = sum(bool(fault.kinds & reports[fault.name].kinds.keys()) for fault in faults)
    return f"{found} / {right} / {len(faults) - found}"


def print_table(faults: Sequence[Plant], correct: Sequence[Plant], testers: dict[str, Reports]) -> None:
    def row(label: str, count: object, cells: Sequence[object]) -> None:
        print(f"{label:<24}{count:>10}" + "".join(f"{cell:>18}" for cell in cells))

    row("", "back ends", list(testers))
    for category in dict.fromkeys(fault.category for fault in faults):
        members = [fault for fault in faults if fault.category == category]
        row(category, len(members), [score(members, reports) for reports in testers.values()])
    row("all faults", len(faults), [score(faults, reports) for reports in testers.values()])
    alarms = [sum(bool(reports[plant.name].kinds) for plant in correct) for reports in testers.values()]
    row("false alarms", len(correct), alarms)


def remarks(plants: Sequence[Plant], reports: Reports) -> Iterator[str]:
    for plant in plants:
        reported, title = reports[plant.name], f"{plant.name} ({', '.join(plant.ops)})"
        if plant.kinds and not reported.kinds:
            yield f"missed       {title}"
        for kind, example in reported.kinds.items():
            if kind not in plant.kinds:
                yield f"{'other kind' if plant.kinds else 'false alarm':<13}{title}: {kind} in {example}"
        if reported.broken:
            yield f"broken plant {title}: {reported.broken}"
        if not reported.cases:
            yield f"no cases     {title}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--profile", choices=["quick", "ci", "full"], default="full")
    parser.add_argument("--only", action="append", metavar="GLOB", help="back ends by name, category, file or op")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--tester", choices=["dtconform", "opinfo"], help="run only this one")
    options = parser.parse_args()

    def selected(plant: Plant) -> bool:
        names = plant.name, plant.category, plant.wrapper.__module__.rpartition(".")[2], *plant.ops
        return any(fnmatch(name, glob) for name in names for glob in options.only or ["*"])

    faults, correct = list(filter(selected, FAULTS)), list(filter(selected, CORRECT))
    if not (plants := faults + correct):
        parser.error("--only matches no back end")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    # Progress goes to stderr, so that a run that is cut short still tells something.
    logging.getLogger("planted").addHandler(logging.StreamHandler())
    logging.getLogger("planted").setLevel(logging.INFO)

    testers: dict[str, Reports] = {}
    seconds: Counter[str] = Counter()
    if options.tester != "opinfo":
        with timed(seconds, "dtconform, with its control"):
            run, found = partial(run_dtconform, jobs=options.jobs), Reports()
            # A larger profile contains the smaller: it need only look for what that one missed, and has its alarms.
            alarms = run(correct, profile=options.profile)
            for profile in ["ci", "full"] if options.profile == "full" else [options.profile]:
                left = [f for f in faults if f.name not in found or not f.kinds & found[f.name].kinds.keys()]
                found = found | run(left, profile=profile, control=True)
                again = [plant for plant in correct if alarms[plant.name].kinds and profile != options.profile]
                testers[f"dtconform {profile}"] = found | alarms | run(again, profile=profile)
    if options.tester != "dtconform":
        with timed(seconds, "OpInfo, both columns"):
            testers["OpInfo"], testers["OpInfo strict"] = run_opinfo(plants)

    print(f"torch {torch.__version__}, profile {options.profile}\n{LEGEND}\n")
    print_table(faults, correct, testers)
    print("\nCPU-seconds: " + "; ".join(f"{name} {spent:.0f}" for name, spent in seconds.items()))
    for tester, reports in testers.items():
        print(f"\n{tester}", *sorted(remarks(plants, reports)), sep="\n  ")


if __name__ == "__main__":
    main()
