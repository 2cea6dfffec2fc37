import csv
import html
import json
import re
from dataclasses import replace

import pytest
from helpers import run_python
from made_up_runs import HOSTILE, command, row, run_of, unreached
from markdown_it import MarkdownIt

from dtconform.reports.nightly_report import report


def test_the_views_add_up_and_keep_pytorch_apart():
    made = report(
        run_of(
            row("a", ulps=1.0, operands="float16; int32[]"),
            row("b", "mismatch value", ulps=90.0, operands="float16[]; int32"),
            row("c", "unsupported", operands="bool"),
            row("b", "mismatch dtype", backend="meta"),
            unreached("a", backend="idle", message="stopped"),
            backends=["one", "meta", "idle", "empty"],
        )
    )
    assert made.counts["total"].to_dict() == {"one": 3, "meta": 1, "idle": 1, "empty": 0}
    assert made.counts.drop(columns="total").sum().sum() == made.heat_map["total"].sum() == 5
    assert made.not_run == {"idle": "not-run: stopped", "empty": "the run has no case for it"}
    assert (made.findings["backend"].tolist(), made.disagreements["backend"].tolist()) == (["one"], ["meta"])
    assert made.dtype_grid("add", "one")["total"].to_dict() == {("bool", "none"): 1, ("float16", "int32"): 2}
    assert made.accuracy.values.tolist() == [["add", "one", "float16", 2, 45.5, 90.0, 1.0]]
    assert made.diff is None and "unfinished" in made.notices[0]


def test_a_history_is_ordered_by_time_and_gives_ages():
    verdicts = {
        "always": ["xfail value"] * 4,
        "again": ["xfail value", "pass", "xfail value", "xfail value"],
        "with a gap": ["pass", "xfail value", "not-run", "xfail value"],
        "today": ["mismatch value"] * 3 + ["xfail value"],
    }
    nights = [
        run_of(*(row(name, each[night], reason=name) for name, each in verdicts.items()), day=1 + 2 * night)
        for night in range(4)
    ]
    made = report(nights[::-1])
    ages = made.xfails.set_index("reason")[["days", "at_least"]].apply(tuple, axis="columns").to_dict()
    assert ages == {"always": (6, True), "with a gap": (4, False), "again": (2, False), "today": (0, False)}
    assert made.trend["xfail"].tolist() == [2, 2, 2, 4]
    assert (made.baseline_started.day, report(nights, against=nights[0]).baseline_started.day) == (5, 1)


def test_a_back_end_that_did_not_run_reads_so(tmp_path):
    old = run_of(row("a"), row("a", backend="two"), folder=tmp_path / "old")
    new = run_of(row("a"), unreached("b"), day=2, folder=tmp_path / "new")
    built = command("report", new.path, "--against", old.path, "--out", tmp_path / "site")
    summary, page = ((tmp_path / "site" / name).read_text() for name in ("summary.md", "index.html"))
    assert built.exit_code == 0 and "| `two` **not run** |" in summary and "<strong>not run</strong>" in page
    for words in (built.output, summary, page):
        assert "lost coverage in 1 case" in words and "unfinished: it stopped with 1 case not run" in words


def test_hostile_text_stays_text(tmp_path):
    places = {"op": HOSTILE, "backend": HOSTILE}
    texts = dict.fromkeys(("symptom", "reason", "call"), HOSTILE)
    formulas = {"message": "=cmd|' /C calc'!A0", "expected": "-1.5", "actual": "@x"}
    old = run_of(row("a", **places), row("c", **places, **texts), torch=HOSTILE, profile=HOSTILE)
    new = run_of(row("a", "mismatch value", **places, **texts, **formulas), row("b", "xfail value", **texts), day=2)
    made = report(old, new, out=tmp_path)

    for markup in (
        (tmp_path / "index.html").read_text(),
        new._repr_html_(),
        made._repr_html_(),
        made.diff._repr_html_(),
    ):
        assert "<img" not in markup and "&lt;img" in markup
    summary = MarkdownIt().enable("table").render((tmp_path / "summary.md").read_text())
    allowed = {"h1", "h2", "h3", "p", "strong", "blockquote", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", summary)) <= allowed
    cells = [html.unescape(re.sub("</?code>", "", cell)) for cell in re.findall("<td.*?>(.*?)</td>", summary)]
    assert {cell for cell in cells if "img" in cell} == {" ".join(HOSTILE.split())}
    with (tmp_path / "csv" / "results.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert [first[name] for name in ("op", *formulas)] == [HOSTILE, "'=cmd|' /C calc'!A0", "-1.5", "'@x"]


def test_the_summary_stays_within_what_github_takes(tmp_path):
    long = "&" * 2000
    verdicts = ["mismatch value", "xfail value", "unsupported", "pass"]

    def night(day):
        texts = dict.fromkeys(("op", "call", "symptom", "causes", "reason", "message"), long)
        backends = [f"meta[{n}{long}]" if n % 5 == 0 else f"{n}{long}" for n in range(120)]
        return run_of(*(row("a", verdicts[(n + day) % 4], backend=b, **texts) for n, b in enumerate(backends)), day=day)

    report(night(1), night(2), out=tmp_path)
    assert 100_000 < (tmp_path / "summary.md").stat().st_size < 2**20


def test_a_rebuild_replaces_only_what_is_ours(tmp_path):
    site, runs = tmp_path / "site", [run_of(row("a", "mismatch value")), run_of(row("a"), day=2)]
    (site / "data").mkdir(parents=True)
    (site / "data" / "mine.js").write_text("mine")
    report(runs, out=site)
    assert (site / "csv" / "changes.csv").exists()
    report(runs[1], out=site)
    assert not (site / "csv" / "changes.csv").exists() and (site / "data" / "mine.js").read_text() == "mine"

    (foreign := tmp_path / "blog").mkdir()
    (foreign / "index.html").write_text("mine")
    run = run_of(row("a"), folder=tmp_path / "run").path
    for out in (foreign, foreign / "index.html"):
        refused = command("report", run, "--out", out)
        assert refused.exit_code == 2 and "index.html" in refused.output
    assert [(path.name, path.read_text()) for path in foreign.iterdir()] == [("index.html", "mine")]


def rewrite(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


def with_info(**changes):
    return rewrite("run.json", lambda content: json.dumps(json.loads(content) | changes).encode())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (rewrite("results.parquet", lambda content: content[:200]), "is damaged or not dtconform's"),
        (rewrite("findings.parquet", lambda content: b""), "is damaged or not dtconform's"),
        (rewrite("run.json", lambda content: content[:30]), "is damaged or not dtconform's"),
        (rewrite("run.json", lambda content: b'{"loss": 0.1}'), "is damaged or not dtconform's"),
        (with_info(started=None), "is damaged or not dtconform's"),
        (with_info(selection={"shard": "1/2"}), "is damaged or not dtconform's"),
        (with_info(backends=["one"]), "is damaged or not dtconform's"),
        (lambda folder: (folder / "run.json").unlink(), "holds no run"),
        (with_info(format_version=99), "upgrade dtconform"),
    ],
)
def test_a_bad_folder_gets_a_message(tmp_path, spoil, message):
    good, bad = (run_of(row(name), folder=tmp_path / name).path for name in ("good", "bad"))
    spoil(bad)
    out = "--out", tmp_path / "out"
    for arguments in (("report", tmp_path, *out), ("merge", good, bad, *out), ("diff", good, bad)):
        refused = command(*arguments)
        assert refused.exit_code == 2 and message in refused.output and str(bad) in refused.output
    assert not (tmp_path / "out").exists()


def test_other_kinds_of_run_and_empty_ones_are_reported(tmp_path):
    bare = run_of(row("a", "mismatch dtype", operands="", case=""), row("b", operands="Python object"))
    info = {"format_version": 2, "started": "2027-01-01T00:00:00+00:00", "selection": {"target": "torch-mlir"}}
    made = report(replace(bare, info=info), replace(bare, info=info), out=tmp_path)
    assert made.diff.ok and len(made.findings) == 1
    empty = run_of(backends=["one"], shard=[1, 2], day=2)
    for history in ([empty], [bare, empty], [empty, run_of(row("a"), day=3)]):
        report(history, out=tmp_path)
        assert "missing shard 2 of 2" in (tmp_path / "summary.md").read_text()


def test_a_report_needs_no_torch(tmp_path):
    run_of(row("a", "mismatch value"), folder=tmp_path / "run")
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    built = run_python(tmp_path, "-m", "dtconform", "report", "run", "--out", "site")
    assert (built.returncode, built.stderr) == (0, "") and (tmp_path / "site" / "index.html").exists()
