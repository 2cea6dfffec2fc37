"""PyTorch itself: eager on a device, meta tensors and fake tensors."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from dtconform.conformance.backend import Backend, Outcome, Program, Promises, Runner, Unsupported, each_alone
from dtconform.conformance.shadow import Reading, run_shadowed
from dtconform.conformance.torch_private import NEEDS_VALUES, call_on_fakes
from dtconform.opdb.case import Case

_CANNOT_RUN = (
    "not implemented for",
    "Could not run",
    "meta tensor",
    "with Meta tensors",
    "expected device meta",
    "data-independent",
    "same device",
)


EXACT_CUDA = "torch.backends.cudnn.allow_tf32 = False\n\n"
"""What `prepare_device` does, for a script."""


def prepare_device(device: str) -> None:
    # Asked of the driver's management library, since starting CUDA here would break forked children.
    if device == "cuda" and not torch.cuda.device_count():
        built = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise Unsupported(f"it needs an NVIDIA GPU and a CUDA build of torch, and torch {torch.__version__} {built}")
    if device == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # a documented loss of precision, and no fault


def _refusing(outcome: Outcome) -> Outcome:
    error = outcome.error
    if isinstance(error, NEEDS_VALUES) or (error and any(words in str(error) for words in _CANNOT_RUN)):
        return replace(outcome, error=Unsupported(f"{type(error).__name__}: {error}"))
    return outcome


class Eager(Backend):
    pack_size = 256
    dynamic_shapes = True

    def __init__(self, device: str) -> None:
        self.name = self.device = device
        self.is_reference = device == "cpu"
        self.promises = Promises(values=device != "meta", zero_division=device == "cpu")

    def version(self) -> str:
        return str(torch.__version__)

    def prepare(self) -> None:
        prepare_device(self.device)
        # Loads what torch imports on first use: meta functions in Python, dispatch modes and autograd's helpers.
        example = torch.ones(2, requires_grad=True)
        if self.promises.values:
            run_shadowed(lambda x: [x * x], [example], Reading())
        else:
            self._run(torch.mul, *[example.to(self.device)] * 2)

    def compile(self, pack: Sequence[Program]) -> Runner:
        return each_alone([partial(self._run, program.fn) for program in pack])

    def _run(self, fn: Callable[..., Any], *inputs: torch.Tensor) -> Outcome:
        # The device is made the default so that tensors made inside a function land there too.
        with nullcontext() if self.device == "cpu" else torch.device(self.device):
            return _refusing(Outcome.of(fn, *inputs))

    def script(self, case: Case) -> str:
        return EXACT_CUDA * (self.device == "cuda") + "def run(fn, *inputs):\n    return fn(*inputs)\n"


class Fake(Eager):
    def __init__(self) -> None:
        super().__init__("cpu")
        self.name, self.is_reference, self.promises = "fake", False, Promises(values=False)

    def _run(self, fn: Callable[..., Any], *inputs: torch.Tensor) -> Outcome:
        outcome = _refusing(Outcome.of(call_on_fakes, fn, inputs))
        return outcome if outcome.error else Outcome(outcome.outputs[0], inputs=outcome.outputs[1])

    def script(self, case: Case) -> str:
        return """\
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode

def run(fn, *inputs):
    with FakeTensorMode() as mode, enable_python_dispatcher():
        return fn(*map(mode.from_tensor, inputs))
"""
