import pytest
from made_up_runs import command, row, run_of, unreached
from pandas.testing import assert_frame_equal

import dtconform
from dtconform.reports.merging import merge
from dtconform.reports.nightly_report import report

ROWS = [
    row("a", "mismatch value", causes="rounds early", operands="float16"),
    row("b", "mismatch dtype", op="mul"),
    row("c", "mismatch value", causes="flushes; rounds early", operands="bfloat16"),
    row("d"),
]


def shards(folder=None, **given):
    parts = ROWS[:2], ROWS[2:], []
    return [
        run_of(*rows, shard=[n, 3], backends=["one"], folder=folder and folder / str(n), **given)
        for n, rows in enumerate(parts, 1)
    ]


def test_shards_give_the_table_and_findings_of_one_plain_run(tmp_path):
    shards(tmp_path / "shards")
    assert command("merge", tmp_path / "shards", "--out", tmp_path / "merged").stderr == ""
    merged, plain = dtconform.load(tmp_path / "merged"), run_of(*ROWS)
    assert_frame_equal(merged.table, plain.table)
    assert_frame_equal(*(run.findings.sort_values("finding", ignore_index=True) for run in (merged, plain)))
    assert merged.info["selection"]["shard"] is None and not merged.gaps()


def test_a_missing_shard_is_never_forgotten_until_it_is_added(tmp_path):
    first, second, third = shards(tmp_path)
    merged = command("merge", second.path, third.path, "--out", tmp_path / "most")
    assert merged.exit_code == 0 and "missing shard 1 of 3" in merged.stderr
    assert "missing shard 1 of 3" in dtconform.load(tmp_path / "most").explain()
    assert "missing shard 1 of 3" in report(tmp_path / "most").notices[0]
    assert not merge(tmp_path / "most", first).gaps()
    with pytest.warns(UserWarning, match="missing shards 2, 3 of 3"):
        merge([first])


def test_back_ends_are_joined_and_an_unfinished_one_stays_so():
    with pytest.warns(UserWarning, match="unfinished"):
        merged = merge(run_of(row("a")), run_of(row("a", backend="two"), unreached("b", backend="two")))
    assert merged.counts["total"].to_dict() == {"one": 1, "two": 2}
    assert list(merged.info["backends"]) == ["one", "two"] and not merged.ok


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        ({"shard": [2, 2], "torch": "2.14"}, "differ in torch"),
        ({"shard": [2, 2], "seed": 1}, "differ in seed"),
        ({"shard": [2, 3]}, "differ in number of shards"),
        ({"shard": [2, 2], "ops": ["mul"]}, "differ in ops"),
        ({"shard": [1, 2]}, "share cases"),
    ],
)
def test_what_is_not_one_run_is_refused(tmp_path, other, problem):
    with pytest.raises(dtconform.UsageError, match=problem):
        merge(run_of(row("a"), shard=[1, 2], examples=1), run_of(row("a"), examples=1, **other), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_shards_of_several_nights_are_told_apart():
    made = report(shards(day=3), shards(day=1)[:1], shards(day=2)[::-1])
    assert made.trend[["total", "whole"]].values.tolist() == [[2, False], [4, True], [4, True]]
    assert made.diff.cases.empty and len(made.findings) == 2
