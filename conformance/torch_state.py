"""torch's global settings, which a back end may change and judging must not inherit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

_TINY = 1e-310
_MATMUL: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


def _set_default_device(device: torch.device) -> None:
    torch.set_default_device(None if device.type == "cpu" else device)


_SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_default_device, _set_default_device),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (partial(torch.is_autocast_enabled, "cpu"), partial(torch.set_autocast_enabled, "cpu")),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (
        lambda: _MATMUL.fp32_precision,
        partial(setattr, _MATMUL, "fp32_precision"),
    ),
    (lambda: _TINY * 2 == 0, torch.set_flush_denormal),
]


class TorchState:
    """The settings as they are when it is made."""

    def __init__(self) -> None:
        self._values = [read() for read, _ in _SETTINGS]
        self.was_changed = False

    def restore(self) -> bool:
        """Returns whether any had changed."""
        changed = [
            (write, value) for (read, write), value in zip(_SETTINGS, self._values, strict=True) if read() != value
        ]
        for write, value in changed:
            write(value)
        return bool(changed)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Afterwards the back end has its own settings back, as it would in a user's program."""
        theirs = TorchState()
        self.was_changed |= self.restore()
        try:
            yield
        finally:
            theirs.restore()
