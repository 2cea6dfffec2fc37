from dataclasses import replace

import pytest
from made_up_runs import command, row, run_of, unreached

from dtconform.reports.diffing import diff

STEADY = row("steady")


def changes(old, new):
    return diff(old, new).cases.set_index("case_id")["change"].to_dict()


@pytest.mark.parametrize(
    ("was", "now", "change", "ok"),
    [
        ("pass", "mismatch value", "new failure", False),
        ("unsupported", "mismatch error", "new failure", False),
        ("xfail value", "mismatch value", "new failure", False),
        ("mismatch value", "mismatch crash", "worse failure", False),
        ("mismatch crash", "mismatch value", "other change", True),
        ("pass", "unsupported", "lost coverage", False),
        ("pass", "fallback", "lost coverage", False),
        ("mismatch value", "not-run", "lost coverage", False),
        ("xfail value", "unsupported", "lost coverage", False),
        ("mismatch value", "pass", "fixed", True),
        ("xfail value", "xpass", "fixed", True),
        ("mismatch value", "inconclusive", "other change", True),
        ("mismatch value", "xfail value", "other change", True),
        ("pass", "xfail value", "new expected failure", True),
        ("fallback", "pass", "gained coverage", True),
        ("unsupported", "not-run", "other change", True),
    ],
)
def test_each_change_of_verdict(was, now, change, ok):
    found = diff(run_of(STEADY, row("a", was)), run_of(row("a", now), STEADY))
    assert (found.cases["change"].tolist(), found.ok, bool(found), found.comparable) == ([change], ok, ok, True)


def test_timings_messages_and_drawn_cases_are_no_change():
    old = run_of(STEADY, row("a", "mismatch crash", message="pid 1"), row("drawn"), examples=5, seed=1)
    new = run_of(STEADY, row("a", "mismatch crash", message="pid 2", seconds=9), row("other"), examples=5, seed=2)
    found = diff(old, new)
    assert found.cases.empty and found.versions.empty and found.ok and not found.notices


def test_a_failure_in_a_new_case_regresses_unless_its_finding_is_known():
    known = row("a", "mismatch value")
    found = diff(run_of(known), run_of(known, row("b", "mismatch value")))
    assert found.ok and found.counts["new case of a known finding"] == 1
    assert changes(run_of(known), run_of(known, row("b", "mismatch dtype"))) == {"b": "new failure"}


@pytest.mark.parametrize(
    ("gone", "old", "new"),
    [
        (row("a"), {}, {}),
        (row("a", op="mul"), {"examples": 5}, {"examples": 5}),
        (row("a", backend="two"), {"examples": 5}, {"examples": 5}),
        (row("a"), {"examples": 5}, {"examples": 5, "profile": "quick"}),
        (row("a"), {"examples": 5}, {"examples": 5, "dtypes": ["int32"]}),
        (row("a"), {"examples": 5}, {"examples": 5, "shard": [1, 2]}),
    ],
)
def test_a_case_that_was_dropped_is_lost_coverage(gone, old, new):
    assert changes(run_of(STEADY, gone, **old), run_of(STEADY, **new)) == {"a": "lost coverage"}


def test_what_an_unfinished_run_did_not_reach_is_neither_fixed_nor_gained():
    whole = run_of(STEADY, row("a", "mismatch value"), row("b"))
    stopped = run_of(STEADY, unreached("a"), unreached("b"))
    assert changes(whole, stopped) == {"a": "lost coverage", "b": "lost coverage"}
    assert diff(whole, stopped).notices == ["The new run is unfinished: it stopped with 2 cases not run."]
    assert changes(stopped, whole) == {"a": "new failure"}


def test_a_run_that_was_killed_before_its_expectations_applied_has_no_new_failures():
    killed = run_of(row("a", "mismatch value"))
    killed.info["unfinished"] = 0
    found = diff(run_of(row("a", "xfail value")), killed)
    assert found.cases.empty and "is unfinished" in found.notices[0]


def test_rows_with_one_id_are_paired_in_order():
    twice = run_of(row("a"), row("a", "mismatch dtype"))
    assert diff(twice, replace(twice)).cases.empty


def test_the_command_says_what_changed_and_exits_by_it(tmp_path):
    old = run_of(STEADY, row("a"), row("a", backend="two"), folder=tmp_path / "old").path
    bad = row("a", "mismatch value", expected="1", actual="\x1b[2J2")
    new = run_of(STEADY, bad, torch="2.14", profile="full", folder=tmp_path / "new").path
    other = run_of(row("z", op="mul"), folder=tmp_path / "other").path

    same, changed, unrelated = (command("diff", old, run) for run in (old, new, other))
    assert (same.exit_code, same.output) == (0, "No verdict changed.\n")
    assert changed.exit_code == 1
    for words in (
        "not comparable: the selection's profile changed from ci to full",
        "The back end two is gone",
        "torch: 2.13 -> 2.14",
        "add on one: pass -> mismatch (value) in 1 case",
        r"add(a): \x1b[2J2; expected 1",
        "add on two: pass -> absent",
    ):
        assert words in changed.output
    assert unrelated.exit_code == 2 and "no case in common" in unrelated.output
    several = command("diff", old, tmp_path)
    assert several.exit_code == 2 and "are different runs" in several.output
