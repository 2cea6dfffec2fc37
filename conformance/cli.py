"""The command line. Commands import what they need, so that `--help` loads neither torch nor pandas."""

from __future__ import annotations

import atexit
import gc
import json
import shlex
import signal
import sys
from pathlib import Path
from typing import Any

import click

from dtconform.conformance import report_commands
from dtconform.conformance.dtype_checker import commands as checker_commands
from dtconform.conformance.models import commands as model_commands
from dtconform.reference.errors import UsageError

_op_option = click.option(
    "--op", "ops", multiple=True, metavar="GLOB", help="Ops by name or ATen name. Repeatable.  [default: all]"
)
_import_option = click.option(
    "--import", "imports", multiple=True, metavar="MODULE", help="Import a module that registers ops. Repeatable."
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
    # Imports and sweeps make millions of objects and little garbage. Nor need they be collected at the end.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


for _command in (*report_commands.COMMANDS, *model_commands.COMMANDS, *checker_commands.COMMANDS):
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
@_import_option
@click.option("--profile", type=click.Choice(["quick", "ci", "full"]), help="[default: ci]")
@click.option("--examples", type=int, metavar="N", help="Add N hypothesis-drawn cases for each op.")
@click.option("--seed", type=int, metavar="N", help="The seed of those cases.")
@click.option("--jobs", type=int, metavar="N", help="Worker processes.  [default: one a core, at most 8]")
@click.option("--timeout", type=float, metavar="S", help="Seconds to compile and run up to 64 cases.  [default: 60]")
@click.option("--pack/--no-pack", default=None, help="Compile many cases together, or each alone.  [default: pack]")
@click.option("--shrink/--no-shrink", default=None, help="Confirm and shrink findings.  [default: shrink]")
@click.option("--shrink-budget", type=float, metavar="S", help="Seconds for both, in the whole run.  [default: 60]")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="[default: dtconform-runs/DATE-TIME-PID]")
@click.option(
    "--expectations",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The expected failures.  [default: dtconform-expectations.toml, if the project has one]",
)
@click.option("--update-expectations", is_flag=True, help="Make that file say what this run sees.")
@click.option("--no-expectations", is_flag=True, help="Ignore that file, and report every mismatch.")
@click.option("--resume", is_flag=True, help="Do only what the run in --out still lacks.")
@click.option("--shard", metavar="I/N", help="Run the I-th of N parts of equal cost. I counts from 1.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the packs on this Dask cluster.")
@click.option(
    "--replay",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Add the smallest case of each finding in this run, or in this folder of runs. Repeatable.",
)
@click.option("--details", is_flag=True, help="Print every finding in full, however many there are.")
@click.option("--exit-zero", is_flag=True, help="Exit 0 whatever the verdicts.")
def run(imports: tuple[str, ...], no_expectations: bool, details: bool, exit_zero: bool, **given: Any) -> None:
    """Run cases on back ends and report the mismatches. Defaults come from [tool.dtconform] in pyproject.toml.

    Exits 0 if nothing is unexpected, 1 if something is or a back end judged nothing, and 2 if it could not run.
    """
    from dtconform.conformance.kept_workers import head_start

    if not (given["scheduler"] or imports):
        click.get_current_context().with_resource(head_start(",".join(given["backends"]).split(",")))

    from dtconform.conformance.api import run_with
    from dtconform.conformance.project import Project
    from dtconform.reports.journal import Journal
    from dtconform.reports.store import default_folder
    from dtconform.reports.terminal import make_console, print_summary

    settings = Project.open(Path.cwd(), imports).settings(use_expectations=not no_expectations, **given)
    out = settings.out or (None if settings.resume else default_folder())
    try:
        results = run_with(settings.model_copy(update={"out": out}))
    except KeyboardInterrupt:
        if out and Journal(out).exists():
            click.echo(f"What was done is in {out}. To go on, add --resume --out {shlex.quote(str(out))}", err=True)
        raise
    print_summary(results, make_console(), details)
    sys.exit(0 if exit_zero or results.ok else 1)


@main.command()
@_op_option
@_import_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def ops(ops: tuple[str, ...], imports: tuple[str, ...], as_json: bool) -> None:
    """List the ops and the rules that they declare."""
    from dtconform.conformance.project import Project
    from dtconform.conformance.selection import find_ops
    from dtconform.conformance.settings import Settings
    from dtconform.opdb.aten import aten_names
    from dtconform.reports.terminal import make_console, make_table

    Project.open(Path.cwd(), imports)
    selected = find_ops(Settings.of(ops=ops).ops)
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
@_import_option
def repro(folder: Path, identifier: str, backend: str | None, imports: tuple[str, ...]) -> None:
    """Print a stand-alone script that exits 1 while a fault is there.

    CASE_ID is the id of a mismatched case, its first characters, or the id of a finding.
    """
    from dtconform.conformance.project import Project
    from dtconform.conformance.repro import reproduce
    from dtconform.reports.store import load

    Project.open(Path.cwd(), imports)
    click.echo(reproduce(load(folder), identifier, backend), nl=False)
