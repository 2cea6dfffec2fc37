import multiprocessing
import os
import runpy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

from rich.progress import Progress

from dtconform.conformance.backend import Backend, Outcome, Promises, each_alone
from dtconform.conformance.engine import refs_of, run_subjects
from dtconform.conformance.kept_workers import kept_for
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


def _as_main(script):
    os.dup2(os.open(script.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    runpy.run_path(str(script), run_name="__main__")


def run_script(folder, source):
    """Its exit status and error output. It runs in a fork of a process that has loaded torch, to save seconds."""
    context, script = multiprocessing.get_context("forkserver"), folder / "script.py"
    context.set_forkserver_preload(["torch._dynamo", "helpers"])
    script.write_text(source)
    process = context.Process(target=_as_main, args=(script,))
    process.start()
    process.join(600)
    return process.exitcode, script.with_suffix(".log").read_text()


def run_cli(folder, *arguments, **environment):
    return run_python(folder, "-m", "dtconform", *arguments, **environment)


def tensor(dtype, *shape, layout="contiguous"):
    return TensorSpec.laid_out(lookup(dtype), shape, layout)


def case(op, *operands, **arguments):
    if "dtype" in arguments:
        arguments["dtype"] = lookup(arguments["dtype"])
    return Case(find_op(op), operands, arguments)


def run_cases(cases, *backends, shrink=False, pack=True):
    """One back end keeps its worker for later tests, since starting one costs more than they do."""
    settings = Settings.of(backends=backends, jobs=1, shrink=shrink, shrink_budget=120, pack=pack)
    refs = refs_of(settings)
    with kept_for(refs[0]) if len(refs) == 1 else nullcontext() as workers:
        return run_subjects(list(map(CaseSubject, cases)), refs, settings, Progress(disable=True), workers)


def verdicts(results):
    return list((results.table["status"] + " " + results.table["kind"]).str.strip())


def expect(backend, wanted, pack=True):
    """Runs the cases that are `wanted`'s keys, and asserts that they get its values as status and kind."""
    results = run_cases(wanted, backend, pack=pack)
    assert dict(zip(results.table["call"], verdicts(results), strict=True)) == {repr(c): v for c, v in wanted.items()}
    return results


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
