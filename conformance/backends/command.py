"""A compiler that is a separate program. It reads an ONNX model and input files, and writes output files."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import onnx
import torch
from torch import Tensor

from dtconform.conformance.backend import Crashed, Outcome, Program, Unsupported
from dtconform.conformance.backends.dense import dense, tensor_at
from dtconform.conformance.backends.onnx_export import Exported, OnnxBackend, export_pack
from dtconform.opdb.tensors import our_dtype, torch_dtype
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError

REFUSED = 3
"""The exit status by which the program says that it has no kernel or translation."""
_PLACES = ("{model}", "{inputs}", "{outputs}")


class Command(OnnxBackend):
    name = "command"
    pack_size = 4  # each draw starts the program, and a pack shares one time-out

    def __init__(self, *, run: str = "") -> None:
        try:
            self._words = shlex.split(str(run))
        except ValueError as error:
            raise UsageError(f"its command {run!r} cannot be read: {error}") from None
        if not self._words:
            raise Unsupported("it needs a program: write command[run=PROGRAM ARGUMENT...]")
        self._words += [place for place in _PLACES if place not in run]

    def version(self) -> str:
        return f"onnx {onnx.__version__}"

    def prepare(self) -> None:
        if not shutil.which(self._words[0]):
            raise Unsupported(f"there is no program {self._words[0]!r} that can be run")
        super().prepare()

    def compile_each(self, programs: Sequence[Program]) -> list[Callable[..., Outcome]]:
        return [partial(self._run, exported) for exported in export_pack(programs)]

    def _run(self, exported: Exported | Outcome, *inputs: Tensor) -> Outcome:
        if isinstance(exported, Outcome):
            return exported
        with tempfile.TemporaryDirectory(prefix="dtconform-") as scratch:
            model, given, made = paths = [Path(scratch, name) for name in ("model.onnx", "inputs", "outputs")]
            given.mkdir()
            made.mkdir()
            onnx.save(exported.model, model)
            for number, value in enumerate(exported.model.graph.input):
                onnx.save_tensor(
                    _to_onnx(inputs[exported.inputs[value.name]], value.name), given / f"input_{number}.pb"
                )
            try:
                self._call(paths)
                results = [_to_torch(made / f"output_{number}.pb") for number in range(len(exported.outputs))]
            except Exception as error:
                return Outcome(error=error, stage="run")
        return Outcome(exported.paired(results))

    def _call(self, paths: Sequence[Path]) -> None:
        words = self._words
        for place, path in zip(_PLACES, paths, strict=True):
            words = [word.replace(place, str(path)) for word in words]
        ended = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        last = (
            ended.stderr.decode(errors="replace").strip().rpartition("\n")[2].replace(f"{paths[0].parent}{os.sep}", "")
        )
        if ended.returncode < 0:
            raise Crashed(f"killed by {signal.Signals(-ended.returncode).name}: {last}".removesuffix(": "))
        if ended.returncode:
            kind = Unsupported if ended.returncode == REFUSED else RuntimeError
            raise kind(last or f"the program exited with status {ended.returncode}")


def _to_onnx(tensor: Tensor, name: str) -> onnx.TensorProto:
    real = torch.view_as_real(dense(tensor)) if tensor.is_complex() else dense(tensor)
    kind = onnx.TensorProto.DataType.Value(our_dtype(real.dtype).onnx or "UNDEFINED")
    data = real.reshape(-1).view(torch.uint8).numpy().tobytes() if real.numel() else b""
    return onnx.TensorProto(name=name, data_type=kind, dims=real.shape, raw_data=data)


def _to_torch(path: Path) -> Tensor:
    if not path.is_file():
        raise RuntimeError(f"the program wrote no {path.name}")
    array = onnx.numpy_helper.to_array(onnx.load_tensor(path)).copy(order="C")
    return tensor_at(array.ctypes.data, array.shape, torch_dtype(dt.lookup(array.dtype.name)))
