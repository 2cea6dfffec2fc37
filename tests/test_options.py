"""Back ends' options, and the back end that is a separate program."""

import shlex
import sys

import pytest
import torch
from helpers import ROOT, case, run_cases, run_python, tensor

import dtconform
from dtconform.conformance.backends.command import Command
from dtconform.conformance.backends.onnx_export import export_pack
from dtconform.conformance.catalogue import BackendRef
from dtconform.conformance.options import split_options
from dtconform.conformance.repro import reproduce
from dtconform.conformance.settings import Settings
from dtconform.conformance.subjects import FunctionSubject
from dtconform.conformance.trial import run_trial

pytestmark = pytest.mark.filterwarnings("ignore")

SCALAR_CODE = "inductor[cpp.simdlen=1]"


def test_options_are_literals_or_text_and_may_hold_commas():
    spelling = "x[cpp.simdlen=1, max-autotune = TRUE,run=cc -Wl,-z {model},sizes=[1, 2]]"
    options = {"cpp.simdlen": 1, "max_autotune": True, "run": "cc -Wl,-z {model}", "sizes": [1, 2]}
    assert split_options(spelling) == ("x", options)
    assert Settings.of(backends=f"cpu, {spelling},y[a=1,b=2]").backends == ["cpu", spelling, "y[a=1,b=2]"]


@pytest.mark.parametrize(
    ("spelling", "complaint"),
    [
        ("onnxruntime[optimisation=none]", "unknown option 'optimisation'. Nearest: optimization"),
        ("onnxruntime[optimization=most]", "Valid: none, basic, extended, all"),
        ("onnxruntime[provider=Abacus]", "CPUExecutionProvider"),
        ("inductor[cpp.simdlength=1]", "Nearest: cpp.simdlen"),
        ("meta[device=cpu]", "meta takes none"),
        ("meta[fast", "must end in ]"),
        ("meta[fast]", "as name=value"),
        ("aot_eager[a=1]", "takes no options"),
        ("unruly:honest[a=1]", "takes no options"),
    ],
)
def test_a_wrong_option_names_its_cause(spelling, complaint):
    with pytest.raises(dtconform.UsageError, match=complaint):
        BackendRef.of(spelling).make()


def test_two_configurations_are_compared_in_one_run():
    # Only vector code has the lanes that this fault forgets to mask.
    table = run_cases([case("amin", tensor("u8", 67)), case("neg", tensor("f32", 37))], "inductor", SCALAR_CODE).table
    assert table[["backend", "status"]].values.tolist() == [
        *(["inductor", "mismatch"], ["inductor", "pass"]),
        *([SCALAR_CODE, "pass"], [SCALAR_CODE, "pass"]),
    ]


def test_onnx_runtime_gets_its_options_in_a_run_and_in_a_script():
    backend = BackendRef.of("onnxruntime[optimization=None]").make()
    (exported,) = export_pack([dtconform.Program(lambda x: (-x,), (torch.ones(2),))])
    session = backend._opened(exported).args[0]
    assert session.get_session_options().graph_optimization_level.name == "ORT_DISABLE_ALL"
    assert "'CPUExecutionProvider', 'DISABLE_ALL')" in backend.script(case("neg", tensor("f32", 2)))


PROGRAM = shlex.join([sys.executable, str(ROOT / "examples/onnx_program.py")])


def test_a_real_program_gets_every_bit_and_its_fault_has_a_script(tmp_path):
    cast = case("to", tensor("f32", 2), dtype="bf16")
    moved = case("cat", tensor("i64", 1, 2), tensor("i64", 2, 2, layout="transposed"))
    cases = [
        dtconform.Case(cast.op, cast.operands, cast.arguments, values=((1.00390625, -0.0),)),
        dtconform.Case(moved.op, moved.operands, {}, values=((2**53 + 1, -1), (1, 2, 3, 4))),
        dtconform.Case(case("log1p").op, (tensor("f32", 1),), {}, values=((1e-10,),)),
    ]
    results = run_cases(cases, f"command[run={PROGRAM}]")
    assert list(results.table["status"]) == ["pass", "pass", "mismatch"]
    assert "AssertionError: got 0.0" in run_python(tmp_path, "-c", reproduce(results, cases[2].id)).stderr


@pytest.mark.parametrize(
    ("body", "status", "kind", "words"),
    [
        ("echo no kernel >&2; exit 3", "unsupported", "", "no kernel"),
        ("echo broken >&2; exit 1", "mismatch", "error", "broken"),
        ("exit 0", "mismatch", "error", "wrote no output_0.pb"),
        ('echo junk > "$3/output_0.pb"', "mismatch", "error", "DecodeError"),
        ("kill -SEGV $$", "mismatch", "crash", "killed by SIGSEGV"),
        ('cp "$2/input_0.pb" "$3/output_0.pb"', "mismatch", "value", "it is 1.0, not -1.0"),
        ('echo "$1" >&2; exit 1', "mismatch", "error", "RuntimeError: model.onnx"),
    ],
)
def test_what_a_program_does_is_reported_truthfully(tmp_path, body, status, kind, words):
    program = tmp_path / "my compiler"
    program.write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o755)
    subject = FunctionSubject(torch.neg, [torch.ones(2)])
    (verdict,) = run_trial(Command(run=shlex.quote(str(program))), [subject], timeout=60)
    assert (verdict.status, verdict.kind) == (status, kind) and words in verdict.message


def test_a_command_runs_without_a_shell(tmp_path):
    marker = tmp_path / "marker"
    (verdict,) = run_trial(Command(run=f"true ; touch {marker}"), [FunctionSubject(torch.neg, [torch.ones(2)])], 60)
    assert "wrote no" in verdict.message and not marker.exists()
    with pytest.raises(dtconform.Unsupported, match="no program 'no-such-compiler'"):
        Command(run="no-such-compiler").prepare()
