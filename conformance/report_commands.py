"""The commands that read stored runs."""

import sys
import warnings
from pathlib import Path

import click

_FOLDER = click.Path(path_type=Path)
_folders = click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=_FOLDER)


@click.command()
@_folders
@click.option(
    "--against", multiple=True, type=_FOLDER, metavar="OLD", help="The run to compare with.  [default: the one before]"
)
@click.option("--out", required=True, type=_FOLDER, metavar="SITE", help="A folder, which may hold an earlier site.")
def report(folders: tuple[Path, ...], against: tuple[Path, ...], out: Path) -> None:
    """Build a static site, summary.md and CSV files for the newest of these runs.

    Each DIR is a run, a shard, or a folder of them. Shards are merged, and earlier runs give the trend.
    Exits 0 whatever the verdicts.
    """
    from dtconform.reports.nightly_report import Report
    from dtconform.reports.text import printable

    made = Report(folders, against or None)
    page = made.write(out)
    for notice in made.notices:
        click.echo(f"Warning: {printable(notice)}", err=True)
    click.echo(f"{made.headline}\nWrote {page}")


@click.command()
@click.argument("old", type=_FOLDER)
@click.argument("new", type=_FOLDER)
@click.option("--details", is_flag=True, help="Print every group of changes, however many there are.")
def diff(old: Path, new: Path, details: bool) -> None:
    """Say what changed between two runs, case by case. Each is a run, or a folder of its shards.

    Exits 1 on a new or worse failure or lost coverage, and 2 if the runs have no case in common.
    """
    from dtconform.reports import diffing
    from dtconform.reports.terminal import make_console, print_diff

    changes = diffing.diff(old, new)
    print_diff(changes, make_console(), details)
    sys.exit(0 if changes.ok else 1 if changes.related else 2)


@click.command()
@_folders
@click.option("--out", required=True, type=_FOLDER, metavar="DIR", help="Where to store the merged run.")
def merge(folders: tuple[Path, ...], out: Path) -> None:
    """Join shards, or runs of different back ends, into one run. Warns of any shard that is missing."""
    from dtconform.reports import merging
    from dtconform.reports.terminal import make_console, print_totals
    from dtconform.reports.text import printable

    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        merged = merging.merge(folders, out=out)
    print_totals(merged, make_console())
    for warning in caught:
        click.echo(f"Warning: {printable(str(warning.message))}", err=True)


COMMANDS: list[click.Command] = [report, diff, merge]
