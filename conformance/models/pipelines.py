"""`check_pipeline`."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.kept_workers import kept_for
from dtconform.conformance.models.api import DEFAULT_TIMEOUT, examine_on, stored
from dtconform.conformance.models.blame import failure_in_eager
from dtconform.conformance.models.boundaries import Boundaries
from dtconform.conformance.models.lowering import CONVERSION, Recipe
from dtconform.conformance.models.nested import Arguments, Call, call_of
from dtconform.conformance.models.parts import Terms, terms_of
from dtconform.conformance.models.readings import in_float64
from dtconform.conformance.models.rows import BOUNDARY, EAGER, Row, row_of, within
from dtconform.conformance.models.tape import module_paths
from dtconform.conformance.settings import Settings
from dtconform.conformance.torch_private import without_compiling
from dtconform.conformance.verdict import Verdict, describe_error
from dtconform.conformance.workers import Workers
from dtconform.reference.errors import UsageError
from dtconform.reports import store
from dtconform.reports.checker_results import checker_info
from dtconform.reports.model_results import MODEL, ModelResults, model_results
from dtconform.reports.schema import items


def check_pipeline(
    pipeline: torch.nn.Module,
    inputs: Any,
    parts: Mapping[str, Any] | None = None,
    *,
    precision: object = None,
    output_precision: object = None,
    kwargs: Mapping[str, Any] | None = None,
    imports: str | Sequence[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    out: str | Path | None = None,
) -> ModelResults:
    """Check the boundaries of a model that is already lowered or split. Nothing is lowered here.

    `parts` maps submodules' paths to a precision, a back end's name or a `Part`. By default each child is a part.
    `precision` is what the sample inputs should have, and `output_precision` what the outputs should.
    """
    if not isinstance(pipeline, torch.nn.Module):
        raise UsageError(f"a pipeline is a torch.nn.Module that holds its parts, not {type(pipeline).__name__}")
    started, recipe = datetime.now(UTC), Recipe.of(precision, output_precision, CONVERSION)
    settings, terms = Settings.of(timeout=timeout, imports=imports, out=out), terms_of(pipeline, parts)
    with store.reserved(settings.out):
        with torch.random.fork_rng(devices=[]), torch.no_grad(), without_compiling():
            rows, calls = _at_boundaries(pipeline, call_of(inputs, kwargs), terms, recipe)
        if not any(row["kind"] == "error" for row in rows):
            idle = Verdict("not-run", message="the pipeline never calls it")
            rows += [row_of(EAGER, MODEL, name, idle, modules=[name]) for name in parts or () if name not in calls]
        for ref in dict.fromkeys(part.backend for part in terms.values() if part.backend):
            with kept_for(ref, settings.imports) as workers:
                for name in (name for name in calls if terms[name].backend == ref):
                    part = pipeline.get_submodule(name)
                    rows += _on_backend(workers, ref, name, part, *calls[name], settings.timeout)
        if not rows:
            raise UsageError("there is nothing to check: name the pipeline's parts, or give a precision")
        info = checker_info(started, {"parts": list(terms), **recipe.facts()})
        return stored(model_results(rows, info), settings.out)


def _copy_of(pipeline: torch.nn.Module) -> torch.nn.Module:
    try:
        return copy.deepcopy(pipeline).cpu()
    except Exception as error:
        raise UsageError(f"the pipeline cannot be copied: {describe_error(error)}") from error


def _at_boundaries(
    pipeline: torch.nn.Module, call: Call, terms: Mapping[str, Terms], recipe: Recipe
) -> tuple[list[Row], dict[str, tuple[Call, Recipe]]]:
    with module_paths(own := _copy_of(pipeline)) as locate:
        boundaries = Boundaries(own, terms, locate)
        try:
            boundaries.run(call, recipe)
        except UsageError:
            raise
        except Exception as error:
            found = any(row["kind"] == "dtype" and row["op"] == "edge" for row in boundaries.rows)
            failure = failure_in_eager(error, boundaries.tape, found or _runs_in_float64(pipeline, call))
            return [*boundaries.rows, failure], boundaries.calls
    return boundaries.rows, boundaries.calls


def _runs_in_float64(pipeline: torch.nn.Module, call: Call) -> bool:
    own, arguments = _copy_of(pipeline), Arguments(call)

    def run(*tensors: torch.Tensor) -> Any:
        args, kwargs = arguments.around(tensors)
        return own(*args, **kwargs)

    try:
        in_float64(run, arguments.tensors)
    except Exception:
        return False
    return True


def _on_backend(
    workers: Workers, ref: BackendRef, name: str, part: torch.nn.Module, call: Call, recipe: Recipe, timeout: float
) -> Iterator[Row]:
    """A part that the back end declines as it is, and takes in float32, is given a dtype that it cannot run."""
    rows = examine_on(workers, ref, part, call, recipe, timeout).rows
    whole = rows[0]
    yield from (within(name, row) for row in rows)
    given = sorted({dtype.removesuffix("[]") for dtype in items(whole["operands"]) if "float" in dtype} - {"float32"})
    if given and whole["op"] == MODEL and whole["status"] in ("unsupported", "fallback"):
        wider = examine_on(workers, ref, part, call, Recipe(torch.float32), timeout).rows[0]
        if wider["status"] == "pass":
            symptom = f"{name} is given {' and '.join(given)}, which {ref.name} cannot run"
            verdict = Verdict("mismatch", "dtype", symptom, "float32", ", ".join(given), whole["message"], BOUNDARY)
            yield row_of(EAGER, "edge", f"{name} on {ref.name}", verdict, modules=[name])
