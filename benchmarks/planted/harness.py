"""A plant wraps some ops' eager functions. This applies it to one call, or to the nodes of a graph."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

_OPERATORS = operator.add, operator.sub


class PlantedError(RuntimeError):
    """What a fault raises on purpose."""


class BrokenPlant(RuntimeError):
    """A wrapper failed by accident on a valid call. No tester gets credit or blame for that."""


@dataclass(frozen=True)
class Plant:
    name: str
    category: str
    ops: tuple[str, ...]
    kinds: frozenset[str]
    """A tester should report one of these. Empty for a correct back end."""
    wrapper: Callable[..., Any]
    witness: Callable[[Callable[..., Any]], Any]
    """Given the function of the first op, makes one call on which the wrapper differs from eager."""

    def __call__(self, op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # Wrappers patch eager's result in place, which autograd forbids, and pass keywords that operators lack.
        differentiated = any(torch.is_tensor(x) and x.requires_grad for x in tree_leaves((args, kwargs)))
        if kwargs.get("out") is not None or kwargs.get("inplace") or differentiated or op in _OPERATORS:
            return op(*args, **kwargs)
        try:
            return self.wrapper(op, *args, **kwargs)
        except PlantedError:
            raise
        except Exception as error:
            op(*args, **kwargs)  # an invalid call raises eager's own error
            raise BrokenPlant(f"{BrokenPlant.__name__} {self.name}: {error!r}") from error


def category(name: str, usual_kinds: str) -> Callable[..., Callable[[Callable[..., Any]], Plant]]:
    """A decorator that makes plants of one category. Ops and kinds are separated by spaces."""

    def plant(ops: str, witness: Callable[..., Any], kinds: str = usual_kinds):
        return lambda wrapper: Plant(
            wrapper.__name__, name, tuple(ops.split()), frozenset(kinds.split()), wrapper, witness
        )

    return plant


def eager_function(op: str) -> Callable[..., Any]:
    owners = torch, torch.nn.functional, torch.Tensor
    return next(getattr(owner, op) for owner in owners if hasattr(owner, op))


def on_separate_ops(plants: Iterable[Plant]) -> list[list[Plant]]:
    """A few groups, in each of which no two plants share an op."""
    groups: list[list[Plant]] = []
    for plant in plants:
        for group in groups:
            if not any(op in other.ops for other in group for op in plant.ops):
                group.append(plant)
                break
        else:
            groups.append([plant])
    return groups


class PlantedBackend:
    """A torch.compile back end that runs each node eagerly, through the plant of its op if there is one."""

    name = "planted"

    def __init__(self, plants: Iterable[Plant]) -> None:
        self.plants: dict[str, Plant] = {}
        for plant in plants:
            for op in plant.ops:
                if self.plants.setdefault(op, plant) is not plant:
                    raise ValueError(f"{plant.name} and {self.plants[op].name} both change {op}")

    def __call__(self, graph: torch.fx.GraphModule, example_inputs: Any) -> Callable[..., Any]:
        return _Interpreter(graph, self.plants).run


class _Interpreter(torch.fx.Interpreter):
    def __init__(self, graph: torch.fx.GraphModule, plants: dict[str, Plant]) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self._plants = plants

    def call_function(self, target, args, kwargs):
        plant = self._plants.get(getattr(target, "__name__", ""))
        return (partial(plant, target) if plant else target)(*args, **kwargs)

    def call_method(self, target, args, kwargs):
        if target in self._plants and isinstance(args[0], torch.Tensor):
            return self._plants[target](getattr(torch.Tensor, target), *args, **kwargs)
        return super().call_method(target, args, kwargs)
