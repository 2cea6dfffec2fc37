"""The summary of a run, for a terminal."""

from textwrap import shorten

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from dtconform.reports import text
from dtconform.reports.diffing import Diff
from dtconform.reports.rendering import clipped
from dtconform.reports.results import Results
from dtconform.reports.schema import records

_MOST_FINDINGS_IN_FULL = 20
_STYLES = {"pass": "green", "mismatch": "red"}


def make_console(stderr: bool = False) -> Console:
    """One that takes all text literally, and does not squeeze tables that go to a file."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 300
    return console


def make_table(*columns: str | Column) -> Table:
    folding = [Column(column, overflow="fold") if isinstance(column, str) else column for column in columns]
    return Table(*folding, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)


def print_summary(results: Results, console: Console, details: bool = False) -> None:
    if details or len(results.findings) <= _MOST_FINDINGS_IN_FULL:
        if explanation := results.explain():
            console.print(explanation, end="\n\n", soft_wrap=True)
    else:
        console.print(_findings_table(results.findings), "")
        for gap in results.gaps():
            console.print(gap, end="\n\n", soft_wrap=True)
    print_totals(results, console)


def print_totals(results: Results, console: Console) -> None:
    console.print(_counts_table(results), "")
    for note in (remark["text"] for remark in results.remarks if not remark["fails"]):
        console.print(text.printable(note), soft_wrap=True)
    mismatches = int(results.findings["cases"].sum())
    console.print(f"{text.plural(len(results.findings), 'finding')} in {text.plural(mismatches, 'mismatched case')}.")
    if results.path:
        console.print(f"Stored in {results.path}", soft_wrap=True)
        if len(results.findings):
            console.print(f"For a script that shows one: {text.repro_command(results.path, 'FINDING')}", soft_wrap=True)


def print_diff(diff: Diff, console: Console, details: bool = False) -> None:
    for notice in diff.notices:
        console.print(text.printable(notice), end="\n\n", soft_wrap=True)
    for what, was, now in diff.versions.itertuples(index=False):
        console.print(text.printable(f"{what}: {was} -> {now}"), soft_wrap=True)
    for change, groups in diff.groups.groupby("change", sort=False):
        shown = groups if details else groups.head(_MOST_FINDINGS_IN_FULL)
        console.print(f"\n{str(change).capitalize()}: {text.plural(diff.counts[str(change)], 'case')}")
        for group in records(shown):
            finding = f", finding {group['finding']}" * bool(group["finding"])
            extent = f"{group['was']} -> {group['now']} in {text.plural(group['cases'], 'case')}{finding}"
            example = ": ".join(clipped(words) for words in (group["call"], group["detail"]) if words)
            place = f"{clipped(group['op'])} on {clipped(group['backend'])}"
            console.print(f"  {place}: {extent}\n    {example}", soft_wrap=True)
        if len(shown) < len(groups):
            console.print(f"  and {len(groups) - len(shown)} more; --details prints them all")
    console.print("\n" * (len(diff.versions) + len(diff.cases) > 0) + diff.headline, soft_wrap=True)


def _findings_table(findings: pd.DataFrame) -> Table:
    table = make_table(Column("finding", no_wrap=True), "back end", Column("cases", justify="right"), "call", "fault")
    for finding in findings.to_dict("records"):
        fault = shorten(finding["actual"], 130) if finding["kind"] == "error" else text.headline(finding)
        if finding["kind"] in ("value", "dtype", "shape", "layout"):
            fault += f": {finding['actual']}, not {finding['expected']}"
        fault += f" ({finding['cause']})" if finding["cause"] else ""
        cells = finding["finding"], finding["backend"], str(finding["cases"]), shorten(finding["call"], 80), fault
        table.add_row(*(Text(text.printable(cell)) for cell in cells))
    return table


def _counts_table(results: Results) -> Table:
    counts = results.counts
    counts = counts.loc[:, counts.any() | counts.columns.isin(_STYLES)]
    table = make_table("back end", *(Column(name, justify="right", no_wrap=True) for name in counts.columns))
    for backend, row in counts.iterrows():
        cells = (Text(str(count), _STYLES.get(str(name), "") if count else "") for name, count in row.items())
        table.add_row(Text(text.printable(str(backend))), *cells)
    return table
