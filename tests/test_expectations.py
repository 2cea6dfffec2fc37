"""The expectations file, on real cases with made-up verdicts, so that nothing is compiled."""

import codecs
import random
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from dtconform import UsageError
from dtconform.conformance import selection
from dtconform.conformance.expectations import gate, standing
from dtconform.conformance.expectations.document import Document
from dtconform.conformance.expectations.gate import Gate
from dtconform.conformance.expectations.update import update_expectations
from dtconform.conformance.rows import describe_subject, describe_verdict
from dtconform.conformance.settings import DEFAULT_SCOPE, Scope
from dtconform.conformance.subjects import CaseSubject
from dtconform.conformance.verdict import Verdict
from dtconform.opdb.registry import find_op
from dtconform.reports.results import grouped
from dtconform.reports.schema import items, results_frame

PASS, REFUSED = Verdict("pass"), Verdict("unsupported", message="no kernel")
VALUE, DTYPE = Verdict("mismatch", "value", "wrong value"), Verdict("mismatch", "dtype", "wrong dtype")


cases_in = cache(selection.cases_in)


@pytest.fixture(autouse=True)
def list_cases_once(monkeypatch):
    for module in (gate, standing):
        monkeypatch.setattr(module, "cases_in", cases_in)


@cache
def rows_of(op, scope):
    return [describe_subject(CaseSubject(case)) for case in cases_in(find_op(op), scope)]


def run(verdict_of, ops=("add",), profile="ci", dtypes=(), backend="b", version="1.0"):
    rows = [row for op in ops for row in rows_of(op, Scope.of(profile, dtypes))]
    table = results_frame({**row, **describe_verdict(verdict_of(row)), "backend": backend} for row in rows)
    info = {
        "selection": {"profile": profile, "dtypes": list(dtypes), "examples": 0},
        "versions": {"dtconform": version, "torch": "2.13.0+cpu"},
        "backends": {backend: {"version": "my compiler 3.1", "device": "cpu"}},
        "cpu": {"instruction_set": "AVX2"},
    }
    return grouped(table, info)


def on(**verdicts):
    """A back end that goes by the first operand's dtype."""
    return lambda row: verdicts.get(items(row["operands"])[0].removesuffix("[]"), PASS)


def judged(results, file):
    return Gate(Document.read(file), results.info, DEFAULT_SCOPE).judge(results.table)


def entry(pattern="", section="xfail", op="add", kind='kind = "value"'):
    return f'[[{section}]]\nbackend = "b"\nop = "{op}"\n{kind}\nreason = "mine"\n{pattern}\n'


def entries(file, section="xfail"):
    return tomllib.loads(file.read_text(encoding="utf-8-sig")).get(section, [])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "expected.toml"


@pytest.mark.parametrize("seed", range(4))
def test_an_update_covers_any_failures_and_no_other_case(file, seed):
    choose = random.Random(seed).choice
    results = run(lambda row: choose([PASS, PASS, VALUE, DTYPE, REFUSED]), ops=["add", "sum", "cat"])
    assert update_expectations(results, file).ok
    written = file.read_text()
    assert list(judged(results, file).table["status"]) == list(results.table["status"].replace("mismatch", "xfail"))
    assert len(entries(file)) == len(results.findings)
    update_expectations(results, file)
    assert file.read_text() == written


@pytest.mark.parametrize(
    ("fails", "pattern"),
    [
        (lambda row: row["operands"].startswith(("float", "bfloat")), {"dtypes": ["floating"]}),
        (lambda row: row["operands"].startswith("int8"), {"dtypes": ["int8"]}),
        (lambda row: "sliced" in row["layouts"], {"layout": "sliced"}),
    ],
)
def test_a_simple_fault_gets_a_simple_pattern(file, fails, pattern):
    update_expectations(run(lambda row: VALUE if fails(row) else PASS, ops=["neg"], profile="full"), file)
    assert entries(file) == [{"backend": "b", "op": "neg", "kind": "value", "reason": "wrong value", **pattern}]


def test_an_entry_excuses_only_its_kind_on_its_cases(file):
    update_expectations(run(on(float16=VALUE)), file)
    assert judged(run(on(float16=VALUE)), file).ok
    assert list(judged(run(on(float16=DTYPE)), file).findings["kind"]) == ["dtype"]
    assert judged(run(on(float16=VALUE, int8=VALUE)), file).findings.loc[0, "call"].startswith("add(int8")
    assert not judged(run(on(float16=VALUE), backend="other"), file).ok


def test_a_fixed_fault_is_stale_and_a_deselected_one_is_not(file):
    file.write_text(entry('dtypes = ["half", "int8"]'))
    assert f"{file}:1: the [[xfail]] entry for add is stale" in judged(run(on()), file).explain()
    assert judged(run(on(), dtypes=["half"]), file).ok
    assert judged(run(on(), profile="quick"), file).ok
    assert judged(run(on(), ops=["mul"]), file).ok
    partly = judged(run(lambda row: VALUE if row["operands"] == "int8; int8" else PASS), file)
    assert partly.ok and {"xfail", "xpass"} < set(partly.table["status"])
    file.write_text(entry("flaky = true"))
    assert judged(run(on()), file).ok


def test_a_gate_that_always_runs_quick_still_finds_stale_entries(file):
    update_expectations(run(on(float32=VALUE), profile="quick"), file)
    assert "is stale" in judged(run(on(), profile="quick"), file).explain()


@pytest.mark.parametrize("status", ["unsupported", "fallback"])
def test_lost_coverage_fails_only_where_there_was_coverage(file, status):
    declined = Verdict(status, message="no kernel")
    update_expectations(run(on(int8=declined)), file)
    assert judged(run(on(int8=declined)), file).ok
    assert "lost coverage" in judged(run(on(int8=declined, int16=declined)), file).explain()
    assert "is stale" in judged(run(on()), file).explain()
    assert judged(run(on(int16=declined), ops=["mul"]), file).ok

    file.unlink()
    update_expectations(run(on(), profile="quick"), file)
    first_look = {row["case_id"] for row in rows_of("add", Scope("quick"))}
    assert judged(run(lambda row: PASS if row["case_id"] in first_look else declined), file).ok
    assert not judged(run(on(float32=declined)), file).ok


def test_an_update_leaves_alone_what_the_run_did_not_select(file):
    both = run(on(float16=VALUE, int8=VALUE), ops=["add", "mul"])
    update_expectations(both, file)
    before = file.read_text()
    update_expectations(run(on(), dtypes=["float64"]), file)
    update_expectations(run(on(float16=VALUE, int8=VALUE), profile="quick"), file)
    assert file.read_text() == before

    update_expectations(run(on(), dtypes=["int8"]), file)
    left = judged(both, file).table.query("status == 'mismatch'")
    fixed = run(on(float16=VALUE, int8=VALUE), dtypes=["int8"]).table.query("status == 'mismatch'")
    assert set(left["case_id"]) == set(fixed["case_id"]) != set()


def test_an_update_of_one_dtype_excuses_no_other(file):
    update_expectations(run(lambda row: VALUE, dtypes=["half"]), file)
    excused = judged(run(lambda row: VALUE), file).table.query("status == 'xfail'")
    assert set(excused["case_id"]) == {row["case_id"] for row in rows_of("add", Scope.of("ci", ["half"]))}


def test_updates_of_one_dtype_never_drop_an_entry_that_is_also_about_another(file):
    file.write_text(entry('dtypes = ["half", "int8"]'))
    update_expectations(run(lambda row: VALUE, dtypes=["half"]), file)
    assert judged(run(on(), dtypes=["half"]), file).ok
    update_expectations(run(on(), dtypes=["half"]), file)
    assert "xfail" in set(judged(run(on(int8=VALUE)), file).table["status"])


def test_an_update_keeps_comments_reasons_and_order(file):
    kept = "# About mul.\n" + entry("dtypes = 'FP16'  # spelt my way", op="mul")
    stale = "# About sub.\n" + entry(op="sub")
    wide = entry('link = "https://example.org/1"  # upstream\ndtypes = [\n  "half",  # the worst\n  "int8",\n]')
    skip = entry('dtypes = "bool"', "skip", kind="")
    inactive = entry('versions = { torch = "<2" }', op="sub")
    file.write_text("\n".join(["# My file.\n", kept, stale, "# Free-standing.\n", skip, wide, inactive]))

    def fault(row):
        tensors = {operand.removesuffix("[]") for operand in items(row["operands"]) if "Python" not in operand}
        return VALUE if row["op"] != "sub" and tensors == {"float16"} else PASS

    results = update_expectations(run(fault, ops=["add", "mul", "sub"]), file)
    text = file.read_text()
    assert results.ok and "xpass" not in set(results.table["status"]) and "About sub" not in text
    pieces = ["# My file.", kept, "# Free-standing.", skip, "# the worst", 'example.org/1"  # upstream', inactive]
    assert sorted(pieces, key=text.index) == pieces
    assert [each["op"] for each in entries(file) if each["reason"] == "mine"] == ["mul", "add", "sub"]


def test_more_of_a_fault_joins_its_entry_unless_someone_has_explained_that(file):
    update_expectations(run(on(float16=VALUE)), file)
    update_expectations(run(on(float16=VALUE, int8=VALUE)), file)
    assert len(entries(file)) == 1
    file.write_text(file.read_text().replace("wrong value", "bug 7"))
    update_expectations(run(on(float16=VALUE, int8=VALUE, int16=VALUE)), file)
    assert [each["reason"] for each in entries(file)] == ["bug 7", "wrong value"]


def test_a_back_end_that_judged_nothing_updates_nothing(file):
    update_expectations(run(on(float16=VALUE)), file)
    before = file.read_text()
    assert not update_expectations(run(lambda row: REFUSED), file).ok and file.read_text() == before


def test_updates_at_the_same_time_all_arrive(file):
    runs = [run(on(float16=VALUE), backend=name) for name in "abcd"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(update_expectations, runs, [file] * 4))
    assert sorted(each["backend"] for each in entries(file)) == list("abcd")
    assert list(file.parent.iterdir()) == [file]


def test_an_upgrade_is_pointed_out_until_an_update_takes_it_in(file):
    update_expectations(run(on()), file)
    assert "with dtconform 1.0, and this is 2.0" in judged(run(on(), version="2.0"), file).remarks[0]["text"]
    update_expectations(run(on(), version="2.0"), file)
    assert [record["dtconform"] for record in entries(file, "checked")] == ["2.0"]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ('versions = { torch = ">=2.13,<2.14", backend = "<4", NumPy = ">1" }', True),
        ('versions = { backend = ">=3.2" }', False),
        ('device = "CPU"\ninstruction_set = ["avx2", "avx512"]', True),
        ('device = "cuda"', False),
        ('instruction_set = "AVX512"', False),
    ],
)
def test_conditions(file, condition, holds):
    file.write_text(entry(condition))
    assert judged(run(on(float16=VALUE)), file).ok == holds
    assert judged(run(on()), file).ok != holds


def test_a_file_as_windows_saves_it_reads_the_same_and_stays_so(file):
    text = entry('operands = ["torch.half|F16[]", "ANY"]', op="ADD").replace("[[xfail]]", "[[XFail]]")
    file.write_bytes(codecs.BOM_UTF8 + text.replace('kind = "value"', 'Kind = "VALUE"').replace("\n", "\r\n").encode())
    assert judged(run(on(float16=VALUE)), file).ok
    update_expectations(run(on(float16=VALUE, int8=DTYPE)), file)
    saved = file.read_bytes()
    assert saved.startswith(codecs.BOM_UTF8) and saved.count(b"\n") == saved.count(b"\r\n") and b"wrong dtype" in saved


def test_inline_entries_and_awkward_text_survive_an_update(file):
    reason = 'a "quote",\n[[xfail]]\n# and no comment'
    inline = 'skip = [{ backend = "b", op = "mul", reason = "slow" }]\n'
    file.write_text(inline + entry().replace('"mine"', f"'''{reason}'''"))
    hostile = Verdict("mismatch", "error", "x", actual='raises """\n[[skip]] \x1b[2J')
    assert update_expectations(run(on(float16=VALUE, int8=hostile)), file).ok
    assert [each["reason"] for each in entries(file)] == [reason, 'raises """ [[skip]] \\x1b[2J']
    assert entries(file, "skip") == [{"backend": "b", "op": "mul", "reason": "slow"}]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (entry('dtype = "half"'), r":3: the \[\[xfail\]\] entry for add: unknown key 'dtype'. Nearest: dtypes"),
        (entry('dtypes = "flaot16"'), "for add: unknown dtype 'flaot16'. Nearest: float16"),
        (entry(op="sofmax"), "unknown op 'sofmax'. Nearest: softmax"),
        (entry(op="log*"), "names one op"),
        (entry(kind='kind = "vlaue"'), "unknown kind 'vlaue'. Nearest: value"),
        (entry(kind=""), "`kind` is missing"),
        (entry().replace('"mine"', '""'), "`reason` must be some text"),
        (entry('any_of = [{ layout = "transpose" }]'), "Nearest: transposed"),
        (entry('versions = { torch = "old" }'), "`versions` must read like"),
        (entry('versions = { torhc = "<3" }'), "unknown package 'torhc'. Nearest: torch"),
        (entry(section="xfial"), "unknown key 'xfial'. Nearest: xfail"),
        (entry().replace("[[xfail]]", "[xfail]"), "double brackets"),
        (entry("dtypes = [half]"), "not valid TOML.*line 8"),
        ("format_version = 2", "format version 2"),
    ],
)
def test_a_broken_file_is_explained_and_never_rewritten(file, text, complaint):
    file.write_text(f"# Mine.\n\n{text}")
    with pytest.raises(UsageError, match=complaint) as raised:
        update_expectations(run(on(int8=DTYPE)), file)
    assert str(file) in str(raised.value) and file.read_text() == f"# Mine.\n\n{text}"
