"""A stand-alone script for one mismatch. It needs torch and the back end, and exits 1 while the fault is there."""

from __future__ import annotations

import json
import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch

from dtconform.conformance.backend import Backend
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.judge_values import literal
from dtconform.conformance.kept_workers import kept_for
from dtconform.conformance.verdict import ZERO_SIGN
from dtconform.opdb.case import Case
from dtconform.opdb.library import home_of
from dtconform.opdb.registry import find_op, is_built_in
from dtconform.opdb.sizes import sized_like
from dtconform.opdb.source import callee_of, definition, python_literal
from dtconform.opdb.tensors import TensorSpec, to_array
from dtconform.reference.calls import BACKWARD, DEFAULT_FLOAT64, DYNAMIC
from dtconform.reference.dtypes import lookup
from dtconform.reference.errors import UsageError
from dtconform.reports.results import Results
from dtconform.reports.text import headline, printable

Row = Mapping[Any, Any]

_GENERIC_RUN = """\
import dtconform
from dtconform.conformance.catalogue import BackendRef

runners = []

def run(fn, *inputs):
    if not runners:
        backend = BackendRef({name!r}).make()
        backend.prepare()
        runners.append(backend.compile([dtconform.Program(lambda *inputs: {call}, inputs)]))
    (outcome,) = runners[0]([inputs])
    if outcome.error:
        raise outcome.error
    results = outcome.outputs
    return results if {several} or isinstance(results, torch.Tensor) else results[0]
"""

_WITH_GRADIENTS = """\
forward = run

def run(fn, *inputs):
    outputs = forward(fn, *inputs)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    ends = [out for out in outputs if out.requires_grad]
    weights = [(torch.arange(out.numel(), device=out.device) % 3 + 1).reshape(out.shape).to(out.dtype) for out in ends]
    return [*outputs, *torch.autograd.grad(ends, [x for x in inputs if x.requires_grad], weights)]
"""

_IN_A_CHILD = """\
def attempt(answered):
    try:
        print(run(fn, *inputs()))
    except Exception as error:
        print("raised", repr(error))
    answered.value = True

if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    answered = context.RawValue("b")
    child = context.Process(target=attempt, args=[answered])
    child.start()
    child.join({timeout})
    status = child.exitcode
    child.kill()
    assert answered.value, "it hangs" if status is None else f"the process ended with status {{status}}"
"""


def reproduce(results: Results, identifier: str, backend: str | None = None) -> str:
    row = _find(results, identifier.strip().lower(), backend)
    if row.get("script"):
        return row["script"]
    if not row["case"]:
        raise UsageError("only database cases have scripts; this row is a function of your own")
    case = Case.from_json(row["case"], find_op)
    with kept_for(BackendRef(row["backend"])) as workers:
        return workers.call(_script_in_worker, case, row, results.info)


def _script_in_worker(case: Case, row: Row, info: Mapping[str, Any]) -> str:
    return script_for(case, row, BackendRef(row["backend"]).make(), info)


def script_for(case: Case, row: Row, backend: Backend, info: Mapping[str, Any]) -> str:
    if (run := backend.script(case)) is None:
        call = "fn(*inputs)" if case.op.dtypes.several else "(fn(*inputs),)"
        run = _GENERIC_RUN.format(name=row["backend"], call=call, several=case.op.dtypes.several)
    return _script(case, row, run, info)


def _find(results: Results, identifier: str, backend: str | None) -> Row:
    """A finding's own case stands for its smallest form."""
    table, findings = results.table, results.findings
    if backend:
        table, findings = table[table["backend"] == backend], findings[findings["backend"] == backend]
    named = findings[findings["finding"] == identifier]
    if len(named):
        return named.iloc[0].to_dict()
    rows = table[table["case_id"].str.startswith(identifier)]
    if rows.empty or not identifier:
        raise UsageError(f"the run has no case or finding {identifier!r}" + (f" on {backend}" if backend else ""))
    if rows["case_id"].nunique() > 1:
        raise UsageError(f"{rows['case_id'].nunique()} cases begin with {identifier!r}; give more of the id")
    failed = rows[rows["kind"] != ""]
    if failed.empty:
        statuses = ", ".join(f"{row.status} on {row.backend}" for row in rows.itertuples())
        raise UsageError(f"case {identifier} shows no fault: it is {statuses}")
    row = failed.iloc[0]
    own = findings[(findings["finding"] == row["finding"]) & (findings["case_id"] == row["case_id"])]
    return (own.iloc[0] if len(own) else row).to_dict()


def _script(case: Case, row: Row, run: str, info: Mapping[str, Any]) -> str:
    witness, backend = json.loads(row["witness"] or "{}"), info["backends"][row["backend"]]
    example = case.op.recipes[0]
    parts = ["torch.set_default_dtype(torch.float64)\n"] * (case.mode == DEFAULT_FLOAT64)
    parts += [run, definition(case, callee_of(case))]
    parts.append(_inputs_source("inputs", case, witness.get("recipe", example), backend["device"]))
    if case.mode == BACKWARD:
        parts.append(_WITH_GRADIENTS)
    # A compiler may keep a size or a value of the inputs that it was compiled with.
    drawn = row["kind"] == "value" and case.values is None and witness.get("recipe", example) != example
    if earlier := int(witness.get("earlier calls", drawn or case.mode == DYNAMIC)):
        parts.append(_inputs_source("example", case, example, backend["device"]))
        parts.append(f"for _ in range({earlier}):  # it is compiled on these\n    run(fn, *example())\n")
    body = "\n".join([*parts, _check_source(case, row, witness, info)])
    imports = [f"import {module}" for module in ("multiprocessing", "operator") if f"{module}." in body]
    if constants := sorted(set(re.findall(r"\b(?:inf|nan)\b(?!\()", body))):
        imports.append(f"from math import {', '.join(constants)}")
    if not is_built_in(case.op) and (home := home_of(case.op.function)):
        imports.append(f"import {home}")
    header = [
        f"{row['op']} on {row['backend']}: {headline(row)}",
        f"Expected {row['expected']}; got {row['actual']}",
        f"Seen with torch {info['versions']['torch']}, back end version {backend['version']}, "
        f"{info['gpu'] or info['cpu']['instruction_set']}",
    ]
    comments = [f"# {line}" for text in header for line in textwrap.wrap(printable(text), 110)]
    return "\n".join([*comments, *imports, "import torch", "", body])


def _inputs_source(function: str, case: Case, recipe: str, device: str) -> str:
    tensors = case.draw(recipe)
    names = [f"x{place}" for place in range(len(tensors))]
    specs = sized_like(case, tensors).tensors
    lines = [_tensor_source(*operand, device) for operand in zip(names, specs, tensors, strict=True)]
    given = [name + ".requires_grad_()" * spec.requires_grad for name, spec in zip(names, specs, strict=True)]
    return f"def {function}():\n" + textwrap.indent("\n".join([*lines, f"return [{', '.join(given)}]\n"]), "    ")


def _tensor_source(name: str, spec: TensorSpec, tensor: torch.Tensor, device: str) -> str:
    options = f"dtype=torch.{spec.dtype}" + (f", device={device!r}" if device != "cpu" else "")
    plain = spec.layout == "contiguous"
    stored = tensor if plain else torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    values = [python_literal(literal(value, spec.dtype)) for value in to_array(stored)]
    shaping = f".reshape({spec.shape})" if len(spec.shape) != 1 else ""
    shaping = shaping if plain else f".as_strided({spec.shape}, {spec.strides}, {spec.offset})"

    common, count = Counter(values or ["0"]).most_common(1)[0]
    if len(values) > 8 and len(values) - count <= 4:
        lines = [f"{name} = torch.tensor([{common}] * {len(values)}, {options})"]
        lines += [f"{name}[{place}] = {value}" for place, value in enumerate(values) if value != common]
        return "\n".join(lines + [f"{name} = {name}{shaping}"] * bool(shaping))
    listed = "\n".join(textwrap.wrap(", ".join(values), 100, subsequent_indent="    ", break_on_hyphens=False))
    return f"{name} = torch.tensor([{listed}], {options}){shaping}"


def _check_source(case: Case, row: Row, witness: Mapping[str, Any], info: Mapping[str, Any]) -> str:
    kind = row["kind"]
    if kind in ("crash", "timeout"):
        # A cold start needs time of its own, which the run's warm workers did not.
        return _IN_A_CHILD.format(timeout=float(info["selection"]["timeout"]) + (20 if kind == "timeout" else 300))
    if kind == "error":
        return "print(run(fn, *inputs()))\n"
    if kind == "accepts-invalid":
        return (
            "try:\n    result = run(fn, *inputs())\n"
            'except Exception as error:\n    print("rejected, as it should be:", error)\n'
            'else:\n    raise SystemExit(f"accepted a call that eager rejects, and returned {result}")\n'
        )
    several = case.op.dtypes.several or case.mode == BACKWARD
    lines = ["given = inputs()", "result = run(fn, *given)" + (f"[{int(witness.get('output', 0))}]" if several else "")]
    if kind == "dtype":
        lines.append(f"assert result.dtype == torch.{lookup(row['expected'])}, result.dtype")
    elif kind == "shape":
        lines.append(f"assert result.shape == {_integers(row['expected'])}, result.shape")
    elif kind == "layout":
        lines.append(f"pairs = zip(result.shape, result.stride(), {_integers(row['expected'])})")
        lines.append("assert all(size == 1 or got == want for size, got, want in pairs), result.stride()")
    elif kind == "alias":
        lines.append(f"storage, other = result.untyped_storage(), given[{int(witness['input'])}].untyped_storage()")
        lines.append("shares = storage is other or 0 != storage.data_ptr() == other.data_ptr()")
        lines.append(f"assert shares == {bool(witness['shares'])}, f'shares memory with its input: {{shares}}'")
    elif kind == "mutation" and row["expected"] == "changed":
        lines.append(f"torch.testing.assert_close(given[{int(witness['input'])}], result, equal_nan=True)")
    elif kind == "mutation":
        place = int(witness["input"])
        lines.append(f"after, before = given[{place}], inputs()[{place}]")
        lines.append(
            "assert (after.shape, after.stride()) == (before.shape, before.stride()), 'the input was reshaped'"
        )
        lines.append(
            "assert after.untyped_storage().tolist() == before.untyped_storage().tolist(), f'the input is now {after}'"
        )
    else:
        lines += _value_check(row, witness)
    return "\n".join(lines) + "\n"


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _value_check(row: Row, witness: Mapping[str, Any]) -> list[str]:
    answers = [python_literal(_number(text)) for text in witness["answers"]]
    lines = [f"got = result.flatten()[{int(witness['element'])}].item()", f"right = [{', '.join(answers)}]"]
    if len(answers) > 1:
        lines[-1] += "  # from eager, and from float64"
    if row["symptom"] == ZERO_SIGN:
        holds = "repr(got) == repr(want)"
    else:
        close = f" or abs(got - want) <= {float(witness['allowed']):.3g}" if witness["allowed"] else ""
        holds = f"got == want{close}" + (" or (got != got and want != want)" if "nan" in "".join(answers) else "")
    return [*lines, f'assert any({holds} for want in right), f"got {{got}}, not {{right[0]}}"']


def _number(text: str) -> complex:
    if text in ("True", "False"):
        return text == "True"
    return int(text) if text.lstrip("-").isdigit() else complex(text) if "j" in text else float(text)
