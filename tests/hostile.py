"""Back ends that do harm on float16 negations, and run everything else as eager does."""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

import dtconform
from dtconform.conformance.trial import FEWEST_TO_GUARD


def is_target(program):
    return program.case.op.name == "neg" and program.inputs[0].dtype == torch.float16


def hang():
    time.sleep(1000)


def spin():
    while True:
        pass


def eat_memory():
    blocks = []
    while True:
        blocks.append(b"x" * 2**24)
        time.sleep(0.01)


def flood():
    for _ in range(3000):
        os.write(1, b"x" * 2**16)
    os.abort()


def leave_a_daemon():
    command = [sys.executable, "-c", "import time; time.sleep(1000)", os.environ["HOSTILE_MARK"]]
    subprocess.Popen(command, start_new_session=True)
    os._exit(0)


def change_state():
    torch.set_default_dtype(torch.float64)
    torch.set_flush_denormal(True)
    torch.set_grad_enabled(False)


def crash_once():
    if not (mark := Path(os.environ["HOSTILE_MARK"])).exists():
        mark.touch()
        os.abort()


def kill_worker_once():
    if not (mark := Path(os.environ["HOSTILE_MARK"])).exists():
        mark.touch()
        os.kill(os.getppid(), 9)


RESULTS = {
    "too_many": lambda outputs: outputs * 2,
    "none": lambda outputs: None,
    "numbers": lambda outputs: [output.tolist() for output in outputs],
}


class Hostile(dtconform.Backend):
    dynamic_shapes = True

    def __init__(self, *, compiling="", running="", returning=""):
        self.compiling, self.running, self.returning = compiling, running, returning

    def compile(self, pack):
        if self.compiling and any(map(is_target, pack)):
            globals()[self.compiling]()
        return lambda draw: [inputs and self.run(program, inputs) for program, inputs in zip(pack, draw, strict=True)]

    def run(self, program, inputs):
        if self.running and is_target(program):
            globals()[self.running]()
        outcome = dtconform.Outcome.of(program.fn, *inputs)
        if self.returning and is_target(program) and not outcome.error:
            return dtconform.Outcome(RESULTS[self.returning](outcome.outputs))
        return outcome


class CrashingWhenFull(Hostile):
    """Dies when a whole pack runs at once, as if each call wore the heap down. Notes each compilation in `log`."""

    always_guarded = True

    def __init__(self, log):
        super().__init__()
        self.log = log

    def compile(self, pack):
        with self.log.open("a") as file:
            print(len(pack), file=file)
        run = super().compile(pack)
        return lambda draw: os.abort() if sum(map(bool, draw)) >= FEWEST_TO_GUARD else run(draw)


class Slow(Hostile):
    """Notes each case that it compiles, in the file that SLOW_LOG names, and waits while SLOW_GATE exists."""

    pack_size = 8

    def __init__(self):
        super().__init__(returning="too_many")

    def compile(self, pack):
        log = Path(os.environ["SLOW_LOG"])
        with log.open("a") as file:
            file.writelines(f"{program.case.id}\n" for program in pack)
        while len(log.read_text().split()) > 20 and Path(os.environ["SLOW_GATE"]).exists():
            time.sleep(0.05)
        return super().compile(pack)
