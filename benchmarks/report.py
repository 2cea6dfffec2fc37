"""The report of a million rows against another million: the build's time and memory, and the page's time."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import chromium

BACKENDS = "meta cpu inductor onnxruntime jax torchscript iree openvino tvm executorch".split()  # noqa: SIM905
SHARES = {"pass": 0.72, "mismatch": 0.06, "xfail": 0.02, "by-design": 0.03, "unsupported": 0.15, "not-run": 0.02}
CASES_OF_AN_OP = 200


def make_runs(history: Path, rows: int, nights: int) -> None:
    """Made-up runs whose cells are longer than real ones. Each night redraws the statuses of 2% of the rows."""
    import numpy as np
    import pandas as pd

    from dtconform.reference.dtypes import STANDARD
    from dtconform.reports import schema, store
    from dtconform.reports.results import Results

    random, place = np.random.default_rng(0), np.arange(rows)
    case = place % (rows // len(BACKENDS))

    def spelt(words, codes):
        return pd.Series(words, dtype="str").take(codes).reset_index(drop=True)

    ids = spelt([random.bytes(8).hex() for _ in range(case.max() + 1)], case)
    op = spelt([f"op_{number}" for number in range(case.max() // CASES_OF_AN_OP + 1)], case // CASES_OF_AN_OP)
    first, second = (spelt([dtype.name for dtype in STANDARD], case // step % 12) for step in (1, 12))
    call = op + "(" + first + "[2,3,19]:transposed, " + second + "[3,19]:sliced, alpha=2)"
    fixed = {"case_id": ids, "op": op, "backend": spelt(BACKENDS, place * len(BACKENDS) // rows), "call": call}
    fixed |= {"operands": first + "; " + second, "traits": "mixed dtypes; alpha=; alpha=2", "case": call * 4}
    statuses = random.choice(len(SHARES), rows, p=list(SHARES.values()))
    for night in range(1, nights + 1):
        statuses = np.where(random.random(rows) < 0.02, random.permutation(statuses), statuses)
        status = spelt(list(SHARES), statuses)
        failed, fault = status.isin(schema.FAILED), spelt([f"wrong value {n}" for n in range(9)], case % 9)
        table = pd.DataFrame(dict.fromkeys(schema.RESULT_COLUMNS, "") | fixed).assign(
            status=status,
            kind=spelt(["", "value"], failed.astype(int)),
            symptom=fault.where(failed, ""),
            expected=ids.where(failed, ""),
            actual=ids.str[::-1].where(failed, ""),
            message=("RuntimeError: no kernel or a wrong element for " + call + " in " + ids).where(
                status != "pass", ""
            ),
            reason=spelt(["", "A known fault of the kernel"], (status == "xfail").astype(int)),
            finding=(fixed["backend"] + op + fault.str[-1]).where(status == "mismatch", ""),
            ulps=np.where(status.isin(schema.JUDGED), random.exponential(size=rows), np.nan),
            seconds=random.random(rows),
            elements=114,
        )
        members = table[table["finding"] != ""]
        findings = members.assign(cases=members.groupby("finding")["op"].transform("size")).drop_duplicates("finding")
        findings = findings.assign(dtypes=findings["operands"], shrunk=True, script=(findings["call"] + "\n") * 24)
        info = {"format_version": schema.FORMAT_VERSION, "started": f"2027-01-{night:02}T02:00:00+00:00"}
        (folder := history / f"night{night:02}").mkdir(parents=True)
        store.save(Results(table, schema.findings_frame(schema.records(findings)), info), folder)
    print(f"{nights} runs of {rows:,} rows, the last with {len(findings):,} findings", flush=True)


def measure_build(history: Path, site: Path) -> None:
    begun = time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "dtconform", "report", history, "--out", site])
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    seconds = f"{usage.ru_utime + usage.ru_stime:.1f} CPU-s, {time.monotonic() - begun:.1f} s wall"
    size = sum(path.stat().st_size for path in site.rglob("*"))
    print(f"build: {seconds}, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB; the site is {size / 1e6:.0f} MB")


def measure_page(site: Path) -> None:
    with chromium() as browser:
        page = browser.new_page()
        page.wait_for_timeout(5000)  # a reader's browser has long finished starting
        session = browser.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        def timed(what, act, *shown):
            begun, before = time.monotonic(), busy()
            act()
            for selector in shown:
                page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
            print(f"{what}: {time.monotonic() - begun:.2f} s wall, {busy() - before:.2f} CPU-s of the page's thread")

        timed("open", lambda: page.goto((site / "index.html").as_uri()), "#changes tbody .badge", "#heat .cell")
        timed("filter", lambda: page.fill("#heat input", "op_1"), "#heat .cell[title^='op_1']")
        timed("open a cell", lambda: page.click("#heat .cell"), "dialog .grid")
        page.keyboard.press("Escape")
        timed("go to the findings", lambda: page.click("nav [href='#findings']"), "#findings .link")
        timed("open a finding", lambda: page.click("#findings .link"), "dialog pre")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--nights", type=int, default=2, choices=range(2, 32), metavar="2..31")
    parser.add_argument("--keep", type=Path, help="a folder for the runs and the site; runs that it has are used again")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        history, site = ((given.keep or Path(scratch)).resolve() / name for name in ("history", "site"))
        if not history.exists():
            # Apart, since a child's peak memory starts from its parent's.
            maker = multiprocessing.Process(target=make_runs, args=(history, given.rows, given.nights))
            maker.start()
            maker.join()
        measure_build(history, site)
        measure_page(site)


if __name__ == "__main__":
    main()
