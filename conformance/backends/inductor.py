"""Inductor, on the CPU or on CUDA. Built on its private names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from torch._functorch import config as functorch_config
from torch._inductor import config, cpp_builder, exc
from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir

from dtconform.conformance.backend import Backend, Program, Promises, Runner, Unsupported
from dtconform.conformance.backends.dynamo import TorchCompile, warm_up
from dtconform.conformance.backends.eager import EXACT_CUDA, prepare_device
from dtconform.conformance.backends.inductor_build import compile_jointly
from dtconform.conformance.backends.inductor_graphs import Graphs
from dtconform.conformance.worker_process import task_folder
from dtconform.opdb.case import Case
from dtconform.reference.calls import BACKWARD
from dtconform.reference.errors import unknown_name


class Inductor(TorchCompile):
    refusals = ()  # it falls back to eager kernels for what it lacks, so every error is one
    pack_size = 384
    always_guarded = True

    def __init__(self, device: str = "cpu", /, **options: Any) -> None:
        """`options` are those of `torch.compile`, such as `cpp.simdlen`."""
        for key in options.keys() - (known := config.get_config_copy()):
            raise unknown_name("option", key, known, "Inductor takes the names in torch._inductor.config.")
        super().__init__("inductor", "inductor" if device == "cpu" else f"inductor-{device}", options)
        self.device, self._passing_cache = device, False
        self.promises = Promises(zero_division=device == "cpu")

    def prepare(self) -> None:
        prepare_device(self.device)
        # For the whole worker, since a pack's kernels are built after its graphs are compiled.
        config.load_config(self._options)
        # A graph is compiled once, so keying it would only cost time, and a hit would skip the compiler under test.
        config.fx_graph_cache = functorch_config.enable_autograd_cache = False
        if self.device != "cpu":
            return super().prepare()
        try:
            cpp_builder.get_cpp_compiler()
        except exc.InvalidCxxCompiler:
            raise Unsupported("it needs a C++ compiler: install g++, or name one in the CXX variable") from None
        warm_up(self)
        # A sweep would leave gigabytes in the user's cache. One that they have named is theirs to fill.
        self._passing_cache = cache_dir() == default_cache_dir()

    def compile(self, pack: Sequence[Program]) -> Runner:
        if self._passing_cache and (folder := task_folder()):
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        if len(pack) == 1 or self.device != "cpu":
            return super().compile(pack)
        if pack[0].case and pack[0].case.mode == BACKWARD:  # it would read what a skipped kernel never wrote
            return self._using(compile_jointly).compile(pack)
        return Graphs(pack, self._runner)

    def upstream(self) -> None:
        """Dynamo is part of what `torch.compile` gives its users by default."""

    def script(self, case: Case) -> str:
        return EXACT_CUDA * (self.device == "cuda") + super().script(case)

    def stages(self) -> Sequence[tuple[str, Backend | None]]:
        return [
            ("Dynamo", self._using("eager")),
            ("AOTAutograd and decompositions", self._using("aot_eager_decomp_partition")),
            ("code generation", None),
        ]
