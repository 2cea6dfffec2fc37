"""`check_model`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from dtconform.conformance.catalogue import BackendLike, BackendRef
from dtconform.conformance.kept_workers import kept_for
from dtconform.conformance.models.examination import Examination, examine
from dtconform.conformance.models.exported import Saved
from dtconform.conformance.models.lowering import CONVERSION, Recipe
from dtconform.conformance.models.nested import Call, call_of
from dtconform.conformance.settings import Settings
from dtconform.conformance.transport import Parcel
from dtconform.conformance.workers import Workers, describe
from dtconform.reference.errors import UsageError
from dtconform.reports import store
from dtconform.reports.checker_results import checker_info
from dtconform.reports.model_results import ModelResults, model_results

DEFAULT_TIMEOUT = 600.0


def check_model(
    model: torch.nn.Module | ExportedProgram | str | os.PathLike[str],
    inputs: Any = None,
    *,
    backend: BackendLike = "inductor",
    precision: object = None,
    output_precision: object = None,
    lowering: str = CONVERSION,
    kwargs: Mapping[str, Any] | None = None,
    imports: str | Sequence[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    out: str | Path | None = None,
) -> ModelResults:
    """Lower a copy of a module, an exported program or a trusted `.pt2` file, and judge it and each of its ops.

    `inputs` is a tensor, a tuple or list of arguments, or a dict of keyword arguments; `kwargs` adds keywords.
    `lowering` is `conversion` or `autocast`. Without `precision` the model is checked as it is.
    """
    started, recipe = datetime.now(UTC), Recipe.of(precision, output_precision, lowering)
    settings, ref = Settings.of(timeout=timeout, imports=imports, out=out), BackendRef.of(backend)
    with store.reserved(settings.out), kept_for(ref, settings.imports) as workers:
        found = examine_on(workers, ref, model, call_of(inputs, kwargs), recipe, settings.timeout)
        info = checker_info(started, {"backends": [ref.name], **recipe.facts()}) | found.facts
        return stored(model_results(found.rows, info), settings.out)


def stored(results: ModelResults, out: Path | None) -> ModelResults:
    path = out and store.save(results, out).path
    return ModelResults(results.table, results.findings, results.info, path)


def examine_on(
    workers: Workers, ref: BackendRef, model: Any, call: Call, recipe: Recipe, timeout: float
) -> Examination:
    sendable = _sendable(model, call)
    described = workers.submit(describe, ref)  # the worker starts while the model is pickled
    code = [type(module) for module in model.modules()] if isinstance(model, torch.nn.Module) else []
    code += [*getattr(sendable, "containers", ()), *map(type, call[0]), *map(type, call[1].values())]
    parcel = Parcel.of((sendable, call), "the model", *code)
    info = described.result()
    if info.unavailable:
        raise UsageError(f"the back end {info.name} cannot run: {info.unavailable}")
    if info.device != "cpu" or not (info.promises and info.promises.values):
        raise UsageError(
            f"models are checked on back ends that compute values from CPU tensors, and {info.name} does not"
        )
    found = workers.call(examine, ref, parcel, recipe, timeout)
    found.facts["backends"] = {
        info.name: {"version": info.version, "device": info.device, "promises": asdict(info.promises)}
    }
    return found


def _sendable(model: Any, call: Call) -> torch.nn.Module | Saved:
    if isinstance(model, ExportedProgram):
        return Saved.of(model)
    if isinstance(model, str | os.PathLike):
        if not Path(model).is_file():
            raise UsageError(f"there is no file {model}")
        if not zipfile.is_zipfile(model):
            raise UsageError(f"{model} is not an archive from torch.export.save")
        return Saved(Path(model).resolve())
    if not isinstance(model, torch.nn.Module):
        wanted = "a torch.nn.Module, an ExportedProgram or the path of a .pt2 file"
        raise UsageError(f"the model must be {wanted}, not {type(model).__name__}")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise UsageError("the model is or holds a TorchScript module, whose ops cannot be seen; give the original")
    weights = *model.parameters(), *model.buffers()
    if any(map(torch.nn.parameter.is_lazy, weights)):
        raise UsageError("the model has lazy modules with no weights yet; run it once first")
    if any(tensor.is_meta for tensor in weights):
        raise UsageError("the model has weights on the meta device, which hold no values")
    if not any(call):
        raise UsageError("a module needs inputs: a tensor, a tuple or list of arguments, or a dict of keywords")
    return model
