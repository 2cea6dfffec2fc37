"""Imported into workers, it notes the CPU time spent inside back ends in the file that STOPWATCH names."""

import os
from pathlib import Path

from dtconform.conformance import trial
from dtconform.conformance.catalogue import BackendRef


def timed(function):
    def call(*arguments):
        before = sum(os.times()[:4])
        try:
            return function(*arguments)
        finally:
            with Path(os.environ["STOPWATCH"]).open("a") as file:
                print(sum(os.times()[:4]) - before, file=file)

    return call


def make(ref, plain=BackendRef.make):
    backend = timed(plain)(ref)
    compile_pack = timed(backend.compile)
    backend.prepare, backend.compile = timed(backend.prepare), lambda pack: timed(compile_pack(pack))
    return backend


BackendRef.make = make
trial.gradients_of = timed(trial.gradients_of)  # a compiled backward
