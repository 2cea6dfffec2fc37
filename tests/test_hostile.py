"""Each hostile back end costs its own cases alone, is reported truthfully, and leaves no process behind."""

from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers import case, tensor
from hostile import CrashingWhenFull, Hostile

import dtconform
from dtconform.conformance import isolation, packing
from dtconform.conformance.packing import Packer
from dtconform.conformance.subjects import CaseSubject
from dtconform.conformance.trial import FEWEST_TO_GUARD

TARGETS = [case("neg", tensor("f16", size)) for size in range(1, 13)]
# The quotient has the default dtype, and float32 has subnormals to flush.
OTHERS = [case("div", tensor("i32", 5), 3), case("neg", tensor("f32", 37)), case("mul", tensor("f32", 37), 0.5)]


def judged(timeout=30, targets=TARGETS[:2], **harm):
    subjects = list(map(CaseSubject, [*targets, *OTHERS]))
    verdicts = Packer(lambda: Hostile(**harm), 64, timeout).judge(subjects)
    assert [verdict.status for verdict in verdicts[len(targets) :]] == ["pass"] * len(OTHERS)
    return verdicts[: len(targets)]


@pytest.fixture(autouse=True)
def one_thread():
    """As in a worker: a fork would hang in a pool of threads that it lacks."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("harm", [{"compiling": "hang"}, {"running": "hang"}, {"running": "spin"}])
def test_many_hangs_wait_side_by_side(monkeypatch, harm):
    rounds = []
    monkeypatch.setattr(packing, "in_children", lambda works: rounds.append(1) or isolation.in_children(works))
    verdicts = judged(timeout=2, targets=TARGETS[: 3 if "spin" in harm.values() else None], **harm)
    stage = "compile" if "compiling" in harm else "run"
    assert {(verdict.kind, verdict.stage) for verdict in verdicts} == {("timeout", stage)}
    assert len(rounds) <= 5  # each takes at most two time-outs, and one is the triage


def test_eating_memory_is_a_crash(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**29))
    assert {(v.kind, v.actual) for v in judged(running="eat_memory")} == {
        ("crash", "stopped for taking half of the free memory")
    }


def test_a_flood_of_output_is_not_kept():
    (verdict,) = judged(targets=TARGETS[:1], compiling="flood")
    assert verdict.kind == "crash" and len(verdict.message) < 400


@pytest.mark.parametrize("returning", ["too_many", "none", "numbers"])
def test_results_of_the_wrong_number_or_type_are_errors(returning):
    assert {verdict.kind for verdict in judged(returning=returning)} == {"error"}


@pytest.mark.parametrize("when", ["compiling", "running"])
def test_changed_global_state_reaches_neither_other_cases_nor_the_reference(when):
    assert {verdict.status for verdict in judged(**{when: "change_state"})} == {"pass"}


@pytest.mark.parametrize(("dtype", "crashes", "compilations"), [("i32", 1, 3), ("f32", 0, 1)], ids=["valid", "invalid"])
def test_a_crash_that_needs_a_whole_pack_counts_for_valid_calls_only(tmp_path, dtype, crashes, compilations):
    subjects = [CaseSubject(case("bitwise_not", tensor(dtype, size + 1))) for size in range(FEWEST_TO_GUARD)]
    verdicts = Packer(lambda: CrashingWhenFull(tmp_path / "log"), 64, 30).judge(subjects)
    assert [verdict.kind for verdict in verdicts if verdict.status != "pass"] == ["crash"] * crashes
    assert len((tmp_path / "log").read_text().split()) == compilations


def test_whole_runs_with_a_daemon_a_flaky_crash_and_a_killed_worker(tmp_path, monkeypatch):
    def run(harm):
        monkeypatch.setenv("HOSTILE_MARK", str(tmp_path / harm))
        return dtconform.run(f"hostile:Hostile[compiling={harm}]", "neg", profile="quick", jobs=1, shrink_budget=3)

    results = run("leave_a_daemon")
    assert set(results.table.query("status != 'pass'")["operands"]) == {"float16"}
    left = [p for p in psutil.process_iter(["cmdline"]) if str(tmp_path) in str(p.info["cmdline"])]
    assert left == []
    assert list(run("crash_once").findings["confirmed"]) == ["did not recur"]
    assert run("kill_worker_once").ok and (tmp_path / "kill_worker_once").exists()
