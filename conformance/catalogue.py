"""Finding a back end by its name."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from dtconform.conformance.backend import Backend, Unsupported
from dtconform.conformance.options import construct, split_options
from dtconform.conformance.transport import Parcel
from dtconform.reference.errors import UsageError, unknown_name

ENTRY_POINT_GROUP = "dtconform.backends"

# Name: the module and class, its arguments, and the extra that installs what it imports.
BUILT_IN: dict[str, tuple[str, tuple[str, ...], str]] = {
    "cpu": ("eager:Eager", ("cpu",), ""),
    "meta": ("eager:Eager", ("meta",), ""),
    "fake": ("eager:Fake", (), ""),
    "torchscript": ("torchscript:TorchScript", (), ""),
    "onednn": ("torchscript:OneDnn", (), ""),
    "command": ("command:Command", (), "onnx"),
    "cuda": ("eager:Eager", ("cuda",), ""),
    "inductor": ("inductor:Inductor", ("cpu",), ""),
    "inductor-cuda": ("inductor:Inductor", ("cuda",), ""),
    "onnxruntime": ("onnxruntime:OnnxRuntime", (), "onnx"),
    "jax": ("jax:Jax", (), "jax"),
    "torch-mlir": ("torch_mlir:TorchMlir", (), "torch-mlir"),
    "iree": ("iree:Iree", (), "iree"),
    "openvino": ("openvino:OpenVino", (), "openvino"),
    "tvm": ("tvm:Tvm", (), "tvm"),
    "executorch": ("executorch:ExecuTorch", (), "executorch"),
}

BackendLike = str | Backend | type[Backend] | Callable[..., Any]


def installed_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *(entry.name for entry in entry_points(group=ENTRY_POINT_GROUP))]))


@dataclass(frozen=True)
class BackendRef:
    """What a worker needs to make a back end."""

    name: str
    parcel: Parcel | None = None
    """The back end itself, if it was given as an object or is registered in the calling process only."""

    @classmethod
    def of(cls, given: BackendLike) -> BackendRef:
        if not isinstance(given, str):
            _check_kind(given, repr(given))
            owner = given if hasattr(given, "__qualname__") else type(given)
            name = getattr(given, "name", "") or f"{owner.__module__}:{getattr(owner, '__qualname__', '')}"
            return cls(str(name), Parcel.of(given, f"the back end {name}", given))
        bare = split_options(given)[0]
        if ":" in bare or bare in installed_names():
            return cls(given)
        from dtconform.conformance.backends.dynamo import registered_compiler, registered_compilers

        if given not in registered_compilers():
            if bare.lower() in BUILT_IN:
                return cls(given.replace(bare, bare.lower(), 1))
            if bare in registered_compilers():
                raise UsageError(f"{bare} takes no options, since it is a plain torch.compile back end")
            listing = "`dtconform backends` lists them; give your own as module:attribute."
            raise unknown_name("back end", bare, [*installed_names(), *registered_compilers()], listing)
        compiler = registered_compiler(given)
        in_torch = getattr(compiler, "func", compiler).__module__.startswith("torch.")
        return cls(given, None if in_torch else Parcel.of(compiler, f"the back end {given}", compiler))

    @property
    def built_in(self) -> str:
        """Its name without options, if it is one of ours."""
        bare = self.name.partition("[")[0].strip()
        return bare if self.parcel is None and bare in BUILT_IN else ""

    def make(self) -> Backend:
        """Import it. Raises `Unsupported` if a package that it needs is missing."""
        bare, options = (self.name, {}) if self.parcel else split_options(self.name)
        if self.built_in:
            target, arguments, extra = BUILT_IN[bare]
            try:
                kind = pkgutil.resolve_name(f"dtconform.conformance.backends.{target}")
                return construct(bare, kind, arguments, options)
            except ModuleNotFoundError as error:
                needed = f"install the `{extra}` extra, as in pip install '.[{extra}]'"
                raise Unsupported(f"it needs the package {error.name}: {needed}") from None
        found = self._find(bare)
        if isinstance(found, type) and issubclass(found, Backend):
            return construct(bare, found, (), options)
        if options:
            raise UsageError(f"{bare} takes no options, since it is not a subclass of dtconform.Backend")
        if isinstance(found, Backend):
            return found
        from dtconform.conformance.backends.dynamo import TorchCompile

        backend = TorchCompile(found, bare)
        backend.supported_ops = getattr(found, "supported_ops", None)
        backend.supported_dtypes = getattr(found, "supported_dtypes", None)
        return backend

    def _find(self, name: str) -> Any:
        if self.parcel:
            return self.parcel.open()
        if ":" in name:
            return _check_kind(pkgutil.resolve_name(name), name)
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
            return _check_kind(entry.load(), entry.value)
        return name


def _check_kind(found: Any, name: str) -> Any:
    if not (isinstance(found, Backend) or callable(found)):
        raise UsageError(f"{name} is neither a dtconform.Backend nor a torch.compile back end")
    return found
