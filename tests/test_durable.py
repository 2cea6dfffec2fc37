"""Runs that are stopped, resumed, sharded or spread over a cluster give the verdicts of one plain run."""

import errno
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import TESTS
from made_up_runs import command
from shared_worker import shared_worker

import dtconform
from dtconform.conformance import engine
from dtconform.conformance.investigation import Investigation
from dtconform.conformance.selection import select_cases
from dtconform.conformance.settings import Settings
from dtconform.conformance.shards import cost_of, shard_of
from dtconform.reports import store

RUN = {"backends": "hostile:Slow", "ops": "neg", "jobs": 1, "shrink": False}
COMMAND = ["run", "--backend=hostile:Slow", "--op=neg", "--jobs=1", "--no-shrink"]


def verdicts(results):
    return results.table.set_index("case_id")[["status", "kind", "finding", "expected", "actual"]].sort_index()


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    """The folder of the back end's `log` and `gate`."""
    folder = tmp_path_factory.mktemp("notes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLOW_LOG", str(folder / "log"))
        patch.setenv("SLOW_GATE", str(folder / "gate"))
        patch.setenv("PYTHONPATH", str(TESTS))
        yield folder


@pytest.fixture(scope="module")
def run(notes):
    """Runs the back end in this process, always on the same worker."""

    def run(**settings):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(engine, "workers_for", workers_for)
            return dtconform.run(**RUN | settings)

    with shared_worker() as workers_for:
        yield run


@pytest.fixture(scope="module")
def plain(run, tmp_path_factory):
    results = run(out=tmp_path_factory.mktemp("plain") / "run")
    assert {"pass", "mismatch"} <= set(results.table["status"])
    return results


@pytest.fixture
def compiled(notes):
    """The ids that the back end has compiled in this test. It stalls after twenty, while the file `gate` exists."""
    (notes / "log").write_text("")
    yield lambda: (notes / "log").read_text().split()
    (notes / "gate").unlink(missing_ok=True)


@contextmanager
def stalled_run(folder, notes, compiled):
    (notes / "gate").touch()
    words = [sys.executable, "-m", "dtconform", *COMMAND, "--out=run"]
    # A shell makes its background jobs ignore SIGINT, and the tests may be one.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=folder, preexec_fn=heeding, **streams) as process:
        try:
            wait_until(lambda: len(compiled()) > 20 or process.poll() is not None)
            yield process
        finally:
            process.kill()
            (notes / "gate").unlink()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_is_readable_and_resumes(tmp_path, notes, run, plain, compiled, stop):
    folder = tmp_path / "run"
    with stalled_run(tmp_path, notes, compiled) as process:
        if stop == signal.SIGKILL:
            with pytest.raises(dtconform.UsageError, match="another run is writing"):
                run(out=folder, resume=True)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        said = process.stderr.read()
        wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))

    so_far = dtconform.load(folder)
    done = set(so_far.table.query("stage != 'unfinished'")["case_id"])
    assert done and so_far.info["unfinished"] == len(plain.table) - len(done) > 0
    assert not so_far.ok and "unfinished" in so_far.explain()
    if stop == signal.SIGINT:
        assert "--resume --out run" in said and len(pd.read_parquet(folder / "results.parquet")) == len(plain.table)
    else:
        with (folder / "dtconform-journal/log.jsonl").open("a") as log:
            log.write('{"backend": "torn')
        with pytest.raises(dtconform.UsageError, match="holds an unfinished run"):
            run(out=folder)
        with pytest.raises(dtconform.UsageError, match='profile was "ci" and is now "quick"'):
            run(out=folder, resume=True, profile="quick")

    pd.testing.assert_frame_equal(verdicts(run(out=folder, resume=True)), verdicts(plain))
    assert {Counter(compiled())[case_id] for case_id in done & set(compiled())} == {1}
    assert sorted(path.name for path in folder.iterdir()) == ["findings.parquet", "results.parquet", "run.json"]


def test_an_interrupted_run_keeps_the_findings_that_it_has_shrunk(tmp_path, run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Investigation, "write_scripts", interrupt)
    (file := tmp_path / "expected.toml").touch()
    with pytest.raises(KeyboardInterrupt):
        run(shrink=True, shrink_budget=1, expectations=file, out=tmp_path / "run")
    so_far = dtconform.load(tmp_path / "run")
    assert so_far.info["expectations"]["file"] == str(file) and so_far.findings["shrunk"].any()


def test_resuming_a_whole_run_does_nothing(run, plain, compiled):
    pd.testing.assert_frame_equal(run(out=plain.path, resume=True).table, plain.table)
    assert compiled() == []


def test_a_full_disk_ends_the_run_and_keeps_what_was_written(tmp_path, run, monkeypatch):
    writes = iter(range(3))

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(dtconform.UsageError, match="No space left on device; what was written is kept"):
        run(out=tmp_path / "run")
    assert dtconform.load(tmp_path / "run").counts["pass"].sum() > 0


def test_a_failed_write_leaves_a_stored_run_as_it_was(tmp_path, plain, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store.save(plain, tmp_path)
    monkeypatch.setattr(Path, "write_text", fail)
    with pytest.raises(dtconform.UsageError, match="No space left"):
        store.save(plain, tmp_path)
    pd.testing.assert_frame_equal(dtconform.load(tmp_path).table, plain.table)
    assert len(list(tmp_path.iterdir())) == 3


def test_runs_in_quick_succession_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(3):
        store.default_folder().mkdir(parents=True)
    assert len(list((tmp_path / "dtconform-runs").iterdir())) == 3


def test_merged_shards_are_the_plain_run(tmp_path, run, plain):
    for index in (1, 2):
        run(shard=f"{index}/2", out=tmp_path / f"part{index}")
    pd.testing.assert_frame_equal(verdicts(dtconform.merge(tmp_path / "part1", tmp_path / "part2")), verdicts(plain))
    with pytest.warns(UserWarning, match="missing shard 2 of 2"):
        part = dtconform.merge(tmp_path / "part1")
    with pytest.raises(dtconform.UsageError, match="whole run"):
        dtconform.update_expectations(part, tmp_path / "expected.toml")


@pytest.mark.parametrize(("ops", "count"), [("neg", 3), ("add,sum,conv2d", 4), ("am*,an*", 2)])
def test_shards_divide_the_cases_evenly(ops, count):
    cases = select_cases(Settings.of(ops=ops))
    shards = [shard_of(cases, index, count) for index in range(1, count + 1)]
    assert sorted(case.id for shard in shards for case in shard) == sorted(case.id for case in cases)
    costs = [sum(map(cost_of, shard)) for shard in shards]
    assert max(costs) < 1.2 * min(costs)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"shard": "0/2"}, "I from 1 to N"),
        ({"shard": "3/2"}, "I from 1 to N"),
        ({"shard": "1/5000"}, "too few"),
        ({"shard": "1/2", "update_expectations": True, "expectations": "x.toml"}, "merge the shards"),
        ({"resume": True}, "--out"),
        ({"replay": "nowhere"}, "nowhere is not a folder"),
        ({"scheduler": "no such://address"}, "cannot reach a Dask scheduler"),
        ({"examples": 10**9}, "examples"),
    ],
)
def test_wrong_use_is_named(settings, complaint):
    with pytest.raises(dtconform.UsageError, match=complaint):
        dtconform.run("meta", "neg", **settings)


def test_earlier_failures_are_replayed_on_the_selected_ops(plain):
    def ids(**settings):
        return {case.id for case in select_cases(Settings.of(profile="quick", dtypes="f16", **settings))}

    failed = set(plain.findings["case_id"])
    assert failed <= ids(ops="neg", replay=plain.path.parent) and not failed & ids(ops="abs", replay=plain.path)
    assert not failed <= ids(ops="neg")


def test_a_cluster_that_loses_a_worker_loses_nothing(tmp_path, notes, plain, compiled, monkeypatch):
    from distributed import LocalCluster

    from dtconform.conformance import cluster

    def kill_the_worker():
        wait_until(lambda: len(compiled()) > 20)
        (worker,) = local.scheduler.workers.values()
        os.kill(worker.pid, signal.SIGKILL)
        (notes / "gate").unlink()

    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 3)  # for which a client tries to find a lost scheduler again
    (notes / "gate").touch()
    private = {"host": "127.0.0.1", "local_directory": tmp_path, "dashboard_address": None}
    private["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **private) as local, ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill_the_worker)
        done = command(*COMMAND, f"--out={tmp_path / 'run'}", f"--scheduler={local.scheduler_address}")
        assert done.exit_code == 1, done.output
        killed.result()
        pd.testing.assert_frame_equal(verdicts(dtconform.load(tmp_path / "run")), verdicts(plain))
        assert max(Counter(compiled()).values()) > 1  # the lost pack was run again

        workers = cluster.ClusterWorkers(local.scheduler_address, ["only_on_this_machine"])
        with pytest.raises(dtconform.UsageError, match=r"cluster failed: .*only_on_this_machine"):
            workers.call(print)
    with workers, pytest.raises(dtconform.UsageError, match="cluster failed"):
        workers.call(print)
