"""The site in headless Chromium, opened from disk with no network."""

import pytest
from browser import chromium
from made_up_runs import HOSTILE, SCRIPT, row, run_of, unreached
from playwright.sync_api import expect

from dtconform.reports.nightly_report import report

_STEADY = [
    row("c", op="mul", operands="int8; int8", ulps=0.5),
    row("d", "unsupported", op="mul", backend="two"),
    row("e", "xfail value", op="sub", reason=HOSTILE),
    row("f", "mismatch value", op="sub", backend="meta"),
    row("g", "mismatch value", op=HOSTILE, ulps=3.0, **dict.fromkeys(("symptom", "actual", "call"), HOSTILE)),
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    fault = {"operands": "float16; int64", "expected": "2048.0", "actual": "2049.0", "causes": "skips promotion"}
    old = run_of(row("a"), row("b"), *_STEADY)
    new = run_of(row("a", "mismatch value", ulps=float("inf"), **fault), row("b"), *_STEADY, day=4, torch="2.14")
    return report(old, new).write(tmp_path_factory.mktemp("site"))


@pytest.fixture
def page(browser, site):
    page, troubles = browser.new_page(), []
    for event in ("pageerror", "requestfailed", "dialog"):
        page.on(event, lambda trouble: troubles.append(trouble))
    page.goto(site.as_uri())
    expect(page.locator("[aria-busy=true]")).to_have_count(0, timeout=30_000)
    yield page
    assert not troubles and page.locator("img, .notice:has-text('missing')").count() == 0
    page.close()


def test_filter_open_a_cell_and_copy_a_script(page):
    expect(page.locator("section").first).to_contain_text("torch: 2.13 → 2.14")
    expect(page.locator("#changes tbody tr")).to_contain_text(["pass → mismatch (value)"])
    ops = page.locator("#heat tbody td:first-child")
    expect(ops).to_have_count(4)
    page.select_option("#heat select[aria-label=status]", "unsupported")
    expect(ops).to_have_text(["mul"])
    expect(page.locator("#heat tbody td")).to_have_text(["mul", "✓ 1", "∅ 1", "not run"])
    page.select_option("#heat select[aria-label=status]", "")
    page.select_option("#heat select[aria-label='back end']", "meta")
    expect(page.locator("#heat tbody td")).to_have_text(["sub", "✗ 1"])
    page.select_option("#heat select[aria-label='back end']", "")
    page.fill("#heat input", "ADD")
    expect(ops).to_have_text(["add"])

    page.get_by_role("button", name="add on one: 1 mismatch, 1 pass").click()
    expect(page.locator("dialog .grid .cell")).to_have_text(["✗ 1", "✓ 1"])
    page.get_by_role("button", name="float32 with int32: 1 pass").click()
    expect(page.locator("dialog .cases")).to_have_text("None.")
    page.get_by_role("button", name="float16 with int64: 1 mismatch").click()
    expect(page.locator("dialog .cases")).to_contain_text("2049.0; expected 2048.0")

    page.locator("dialog").get_by_role("button", name="wrong value").click()
    expect(page.locator("dialog dl")).to_contain_text("skips promotion")
    page.get_by_role("button", name="Copy script").click()
    expect(page.locator("dialog [role=status]")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == SCRIPT


def test_the_keyboard_is_enough(page):
    page.locator("#heat input").focus()
    page.keyboard.type("mul")
    cell = page.locator("#heat .cell:focus")
    for _ in range(10):
        if not cell.count():
            page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("dialog h2")).to_have_text("mul on two")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    expect(cell).to_have_text("∅ 1")


def test_every_view_shows_hostile_text_as_text(page):
    expect(page.locator("#disagreements tbody td:nth-child(2)")).to_have_text(["meta"])
    expect(page.locator("#xfails tbody tr")).to_contain_text(HOSTILE)
    expect(page.locator("#xfails tbody tr")).to_contain_text("≥ 3")
    expect(page.locator("#accuracy tbody")).to_contain_text("✗ ∞")
    for section in ("accuracy", "findings", "heat"):
        page.fill(f"#{section} input", "<img &amp;")
        page.locator(f"#{section} th").first.click()
        expect(page.locator(f"#{section} tbody td:first-child")).to_have_text([HOSTILE])
    page.click("#heat .cell")
    page.click("dialog .link")
    expect(page.locator("dialog dl")).to_contain_text(HOSTILE)


def test_a_finding_without_a_script_gives_the_command_for_its_shard(browser, tmp_path):
    parts = [[unreached("a", op="mul")], [row("b", "mismatch value")]]
    shards = [run_of(*rows, shard=[n, 2], script="", folder=tmp_path / str(n)) for n, rows in enumerate(parts, 1)]
    page = browser.new_page()
    page.goto(report(tmp_path).write(tmp_path / "site").as_uri())
    expect(page.locator("#heat .cell")).to_have_text(["✗ 1", "not run"], timeout=30_000)
    page.click("#findings .link")
    expect(page.locator("dialog pre")).to_have_text(f"dtconform repro {shards[1].path} {shards[1].findings.finding[0]}")
