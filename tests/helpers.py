import os
import subprocess
import sys
from pathlib import Path

from rich.progress import Progress

from dtconform.conformance.backend import Backend, Outcome, Promises, each_alone
from dtconform.conformance.engine import refs_of, run_subjects
from dtconform.conformance.settings import Settings
from dtconform.conformance.subjects import CaseSubject, FunctionSubject
from dtconform.conformance.trial import run_trial
from dtconform.opdb.case import Case
from dtconform.opdb.registry import find_op
from dtconform.opdb.tensors import TensorSpec
from dtconform.reference.dtypes import lookup

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def run_python(folder, *arguments, **environment):
    environment = {**os.environ, "PYTHONPATH": f"{TESTS}{os.pathsep}{ROOT / 'examples'}", **environment}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)


def run_cli(folder, *arguments, **environment):
    return run_python(folder, "-m", "dtconform", *arguments, **environment)


def tensor(dtype, *shape, layout="contiguous"):
    return TensorSpec.laid_out(lookup(dtype), shape, layout)


def case(op, *operands, **arguments):
    if "dtype" in arguments:
        arguments["dtype"] = lookup(arguments["dtype"])
    return Case(find_op(op), operands, arguments)


def run_cases(cases, *backends, shrink=False):
    settings = Settings.of(backends=backends, jobs=1, shrink=shrink, shrink_budget=10)
    return run_subjects(list(map(CaseSubject, cases)), refs_of(settings), settings, Progress(disable=True))


class Stand(Backend):
    """A back end that runs `instead` in place of whatever it is given."""

    def __init__(self, instead, **promises):
        self.instead, self.promises = instead, Promises(**promises)

    def compile(self, pack):
        return each_alone([lambda *inputs: Outcome.of(self.instead, *inputs) for _ in pack])


def verdict_on(subject, instead, **promises):
    """Judges in this process, which is quicker than in a worker."""
    subject = CaseSubject(subject) if isinstance(subject, Case) else FunctionSubject(subject[0], subject[1:])
    (verdict,) = run_trial(Stand(instead, **promises), [subject], timeout=60)
    return verdict
