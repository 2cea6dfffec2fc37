"""The command line. Commands import what they need, so that `--help` loads neither torch nor pandas."""

from __future__ import annotations

import json
import os
import signal
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from dtconform.conformance.dtype_checker.commands import COMMANDS
from dtconform.reference.errors import UsageError

_DEFAULT_RUNS = Path("dtconform-runs")
_op_option = click.option(
    "--op", "ops", multiple=True, metavar="GLOB", help="Ops by name or ATen name. Repeatable.  [default: all]"
)


class _CouldNotRun(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        # A job that is cancelled ends its workers as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(context)
        except UsageError as error:
            raise _CouldNotRun(str(error)) from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            context.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dtconform")
def main() -> None:
    """Find dtype, layout and value faults in PyTorch and its compilers."""


for _command in COMMANDS:
    main.add_command(_command)


@main.command()
@click.option(
    "--backend",
    "backends",
    multiple=True,
    metavar="B",
    help="A name from `dtconform backends`, one registered with torch.compile, or module:attribute. "
    "Repeatable.  [default: cpu, meta]",
)
@_op_option
@click.option(
    "--dtype", "dtypes", multiple=True, metavar="NAME", help="Keep cases whose tensors all have such a dtype."
)
@click.option("--profile", type=click.Choice(["quick", "ci", "full"]), default="ci", show_default=True)
@click.option("--examples", type=int, default=0, metavar="N", help="Add N hypothesis-drawn cases for each op.")
@click.option("--seed", type=int, default=0, metavar="N", help="The seed of those cases.")
@click.option("--jobs", type=int, metavar="N", help="Worker processes.  [default: one a core, at most 8]")
@click.option("--timeout", type=float, metavar="S", help="Seconds to compile and run one pack.  [default: 60]")
@click.option("--no-pack", is_flag=True, help="Compile each case alone.")
@click.option("--no-shrink", is_flag=True, help="Neither confirm nor shrink findings.")
@click.option("--shrink-budget", type=float, metavar="S", help="Seconds for both, in the whole run.  [default: 60]")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="[default: dtconform-runs/DATE-TIME-PID]")
@click.option("--details", is_flag=True, help="Print every finding in full, however many there are.")
@click.option("--exit-zero", is_flag=True, help="Exit 0 whatever the verdicts.")
def run(
    backends: tuple[str, ...],
    no_pack: bool,
    no_shrink: bool,
    out: Path | None,
    details: bool,
    exit_zero: bool,
    **rest: Any,
) -> None:
    """Run cases on back ends and report the mismatches.

    Exits 0 if there are none, 1 if there are or a back end judged nothing, and 2 if it could not run.
    """
    from dtconform.conformance import api
    from dtconform.reports.terminal import make_console, print_summary

    out = out or _DEFAULT_RUNS / f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"
    results = api.run(backends or None, pack=not no_pack, shrink=not no_shrink, out=out, **rest)
    print_summary(results, make_console(), details)
    sys.exit(0 if exit_zero or results.ok else 1)


@main.command()
@_op_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def ops(ops: tuple[str, ...], as_json: bool) -> None:
    """List the ops and the rules that they declare."""
    from dtconform.conformance.settings import Settings
    from dtconform.opdb.aten import aten_names
    from dtconform.opdb.registry import select_ops
    from dtconform.reports.terminal import make_console, make_table

    selected = select_ops(Settings.of(ops=ops).ops)
    entries = [op.facts() for op in selected]
    if as_json:
        click.echo(
            json.dumps([{**e, "aten": aten_names(op)} for e, op in zip(entries, selected, strict=True)], indent=2)
        )
        return
    table = make_table(*entries[0])
    for entry in entries:
        table.add_row(*entry.values())
    make_console().print(table)


@main.command()
def backends() -> None:
    """List the back ends: whether each can run here, its version, and what it promises."""
    from dtconform.conformance.catalogue import installed_names
    from dtconform.conformance.workers import describe_all
    from dtconform.reports.terminal import make_console, make_table

    table = make_table("back end", "available", "version", "promises")
    for info in describe_all(installed_names()):
        state = f"no: {info.unavailable}" if info.unavailable else "yes"
        table.add_row(info.name, state, info.version, str(info.promises or ""))
    make_console().print(table)


@main.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("identifier", metavar="CASE_ID")
@click.option("--backend", metavar="B", help="Which back end, where the case fails on several.")
def repro(folder: Path, identifier: str, backend: str | None) -> None:
    """Print a stand-alone script that exits 1 while a fault is there.

    CASE_ID is the id of a mismatched case, its first characters, or the id of a finding.
    """
    from dtconform.conformance.repro import reproduce
    from dtconform.reports.store import load

    click.echo(reproduce(load(folder), identifier, backend), nl=False)
