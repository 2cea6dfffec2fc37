"""The interface between the engine and whatever is under test."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

    from dtconform.opdb.case import Case


class Unsupported(Exception):
    """A back end's way to say that it has no kernel or translation for a call."""


class Crashed(Exception):
    """A back end's way to say that a process of its own died."""


@dataclass(frozen=True, kw_only=True)
class Promises:
    """What a back end is held to. By default, everything that eager does."""

    values: bool = True
    strides: bool = True
    aliasing: bool = True
    """Results are views where eager's are, and in-place ops change their inputs."""
    rejects_invalid: bool = True
    zero_division: bool = True
    """Integer division by zero raises."""
    gradients: bool = True
    signed_zeros: bool = True
    subnormals: bool = True
    wide_steps: bool = True
    """An op on 16-bit floats rounds once, at its end."""
    promotion: str = "torch"
    """Whose promotion rules it follows: torch, jax, numpy or array-api."""

    def __str__(self) -> str:
        kept = [name.replace("_", " ") for name, value in vars(self).items() if value is True]
        return ", ".join([*kept, f"{self.promotion} promotion"])


@dataclass(frozen=True)
class Program:
    """One member of a pack."""

    fn: Callable[..., Any]
    """A function of tensors that returns a flat tuple of tensors."""
    inputs: tuple[Tensor, ...]
    """Example inputs. Every draw has their dtypes and, outside the `dynamic` mode, their shapes and strides."""
    case: Case | None = None
    """None for a user's function."""


@dataclass(frozen=True)
class Outcome:
    """What became of one program on one draw."""

    outputs: Any = None
    """A tensor, or a sequence of them."""
    error: BaseException | None = None
    """`Unsupported` for a refusal."""
    stage: str = ""
    """Where the error came from."""
    taken: bool = True
    """False if the compiler never saw the call: something before it raised, or ran the call instead."""
    inputs: Sequence[Tensor] | None = None
    """The tensors that it really ran on, if not those it was given."""

    @classmethod
    def of(cls, fn: Callable[..., Any], *inputs: Any) -> Outcome:
        """The outcome of calling `fn`, which may raise."""
        try:
            return cls(fn(*inputs))
        except Exception as error:
            return cls(error=error, stage="run")


class StageError(Exception):
    """Raised for a whole pack in place of a bare error, to say at which stage and whether the compiler saw it."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.error)
        self.outcome = outcome


class Coverage(NamedTuple):
    """How much of a model the compiler took."""

    whole: bool = True
    """False if ops ran that the compiler never saw."""
    note: str = ""


def tally(ops: Iterable[str]) -> str:
    """For a coverage's note, as in `relu ×2, add`."""
    counts = Counter(op.removeprefix("aten::") for op in ops)
    return ", ".join(op + f" ×{count}" * (count > 1) for op, count in counts.most_common())


Draw = Sequence["Sequence[Tensor] | None"]
"""The inputs of each program of a pack. None where the outcome is not needed."""
Runner = Callable[[Draw], Sequence[Outcome | None]]


class Backend(ABC):
    """Subclass this and implement `compile`. Every method runs in a child process."""

    name: str = ""
    promises = Promises()
    device: str = "cpu"
    """Where its inputs are put."""
    pack_size: int = 64
    dynamic_shapes: bool = False
    """Whether it takes cases of the `dynamic` mode, whose draws differ in size."""
    warm_up_calls: int = 0
    """How many calls it takes before it runs its final code. Each of them is judged too."""
    supported_ops: Collection[Any] | None = None
    """ATen ops or ops' names. Cases of other ops are `unsupported`, and are not compiled. None stands for all."""
    supported_dtypes: Collection[Any] | None = None
    always_guarded: bool = False
    """True if compiling is costly, crashes are common, and the runner works in a fork. Packs of 16 up run in one."""
    is_reference: bool = False
    """True for eager on the CPU alone, which is judged against the declared rules and not against itself."""

    def version(self) -> str:
        return "unknown"

    def prepare(self) -> None:  # noqa: B027
        """Import and warm up, once for each worker. Raise `Unsupported` if it cannot run here."""

    @abstractmethod
    def compile(self, pack: Sequence[Program]) -> Runner:
        """Compile independent programs together.

        If this or the runner raises, the engine finds the programs at fault by splitting the pack.
        """

    def screen(self, program: Program) -> Outcome | None:
        """A cheap trial before packing: the outcome of a program that cannot get as far as the compiler."""
        return None

    def suspects(self, error: BaseException, pack: Sequence[Program]) -> set[int]:
        """The programs that probably made a pack fail. A wrong guess costs only time."""
        return set()

    def stages(self) -> Sequence[tuple[str, Backend | None]]:
        """The names of its stages in order, each but the last with a back end that stops after it."""
        return ()

    def upstream(self) -> Backend | None:
        """A front end that is not its own, alone. A case that goes wrong there is not held against it."""
        return None

    def coverage(self, run: Callable[[], Any]) -> Coverage | None:
        """Asked straight after a model's last warm-up call. `run` calls it again.

        With None, the model counts as compiled unless its own Python code is seen to run on eager's kernels.
        """
        return None

    def script(self, case: Case) -> str | None:
        """Source for a reproduction: imports, and `run(fn, *inputs)` that returns what `fn` does."""
        return None


def each_alone(runs: Sequence[Callable[..., Outcome]]) -> Runner:
    """The runner of a back end that runs a pack's programs one by one."""
    return lambda draw: [None if inputs is None else run(*inputs) for run, inputs in zip(runs, draw, strict=True)]
