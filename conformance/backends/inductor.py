"""Inductor, on the CPU or on CUDA. Built on its private names."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch._inductor import cpp_builder, exc

from dtconform.conformance.backend import Backend, Promises, Unsupported
from dtconform.conformance.backends.dynamo import TorchCompile
from dtconform.conformance.backends.eager import require_device


class Inductor(TorchCompile):
    refusals = ()  # it falls back to eager kernels for what it lacks, so every error is one
    pack_size = 64

    def __init__(self, device: str = "cpu") -> None:
        super().__init__("inductor", "inductor" if device == "cpu" else f"inductor-{device}")
        self.device = device
        self.promises = Promises(zero_division=device == "cpu")

    def prepare(self) -> None:
        require_device(self.device)
        if self.device != "cpu":
            return super().prepare()
        try:
            cpp_builder.get_cpp_compiler()
        except exc.InvalidCxxCompiler:
            raise Unsupported("it needs a C++ compiler: install g++, or name one in the CXX variable") from None
        # Finds the instruction set and builds the precompiled header, once for all trials.
        torch.compile(lambda x: x + 1, backend="inductor")(torch.ones(37))

    def stages(self) -> Sequence[tuple[str, Backend | None]]:
        return [
            ("Dynamo", self._stopping_at("eager")),
            ("AOTAutograd and decompositions", self._stopping_at("aot_eager_decomp_partition")),
            ("code generation", None),
        ]
