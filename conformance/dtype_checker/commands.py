"""The checker's commands. Each imports what it needs, so that `--help` loads neither torch nor pandas."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from dtconform.reference.promotion import RULES

_SCALARS = {kind.__name__: kind for kind in (bool, int, float, complex)}


def _split(context: click.Context, option: click.Parameter, given: Sequence[str]) -> list[str]:
    return [part.strip() for text in given for part in text.split(",")]


_op_option = click.option(
    "--op", "ops", multiple=True, callback=_split, metavar="GLOB", help="Ops by name or ATen name.  [default: all]"
)


@click.command("dtype-functions")
@click.argument("target")
@_op_option
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Store the results here.")
@click.option("--strict", is_flag=True, help="Fail a function that accepts a call which torch rejects.")
@click.option("--refused-input", multiple=True, metavar="DTYPE", help="A tensor dtype that the compiler refuses.")
@click.option("--refused-result", multiple=True, metavar="DTYPE", help="A result dtype that the compiler refuses.")
@click.option("--scalar", multiple=True, type=click.Choice(_SCALARS), help="Python scalars to try.  [default: all]")
@click.option("--answers", multiple=True, metavar="FILE", help="A device's answers, from `dtconform record-dtypes`.")
@click.option("--timeout", type=float, metavar="S", help="Seconds for one call of a function.  [default: 10]")
@click.option("--jobs", type=int, metavar="N", help="Worker processes.  [default: one a core, at most 8]")
@click.option("--details", is_flag=True, help="Print every finding in full, however many there are.")
@click.option("--exit-zero", is_flag=True, help="Exit 0 whatever the verdicts.")
def dtype_functions(
    target: str,
    ops: list[str],
    out: Path | None,
    strict: bool,
    refused_input: tuple[str, ...],
    refused_result: tuple[str, ...],
    scalar: tuple[str, ...],
    answers: tuple[str, ...],
    timeout: float | None,
    jobs: int | None,
    details: bool,
    exit_zero: bool,
) -> None:
    """Check a compiler's dtype functions against PyTorch.

    TARGET is a .py file, a module, or torch-mlir for the library in its wheel. Exits 0 if no function is wrong, 1 if
    one is or none could be judged, and 2 if it could not run.
    """
    from dtconform.conformance.dtype_checker.checking import DEFAULT_TIMEOUT, Options
    from dtconform.conformance.dtype_checker.functions import Refusals
    from dtconform.conformance.dtype_checker.target_runs import check_target
    from dtconform.conformance.settings import Settings
    from dtconform.reports import store
    from dtconform.reports.terminal import make_console

    refusals, scalars = Refusals.of(refused_input, refused_result), [_SCALARS[name] for name in scalar or _SCALARS]
    options = Options(refusals, strict, scalars, answers, DEFAULT_TIMEOUT if timeout is None else timeout)
    with store.reserved(out):
        results = check_target(target, ops, options, Settings.of(jobs=jobs).jobs)
        if out:
            store.save(results, out)
    make_console().print(results.report(details) + f"\nStored in {out}" * bool(out), soft_wrap=True)
    sys.exit(0 if exit_zero or results.ok else 1)


@click.command("record-dtypes")
@click.argument("device")
@click.option("--functions", "target", metavar="TARGET", help="Record the ops that these dtype functions are for.")
@_op_option
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="FILE", help="A .json or .json.gz file.")
def record_dtypes(device: str, target: str | None, ops: list[str], out: Path) -> None:
    """Record what a device, such as cuda, accepts and returns, for `dtype-functions --answers`."""
    from dtconform.conformance.dtype_checker.device_records import record
    from dtconform.conformance.dtype_checker.targets import ops_to_record
    from dtconform.reports.text import plural

    content = record(device, ops_to_record(target, ops), out)
    for op, reason in content["not_recorded"].items():
        click.echo(f"{op} was not recorded: {reason}")
    click.echo(f"Recorded {plural(len(content['ops']), 'op')} on {content['hardware']} in {out}")


@click.command()
@click.option("--op", metavar="NAME", help="Show this op's result dtypes.  [default: the common type of two operands]")
@click.option("--rules", multiple=True, type=click.Choice(RULES), help="Repeatable.  [default: all]")
def promotion(op: str | None, rules: tuple[str, ...]) -> None:
    """Show the promotion tables of torch, JAX, NumPy and the array API, and where they differ."""
    from dtconform.conformance.dtype_checker.promotion_tables import promotion_table
    from dtconform.reports.promotion_view import print_promotion
    from dtconform.reports.terminal import make_console

    print_promotion(promotion_table(op, rules), make_console())


COMMANDS: tuple[click.Command, ...] = (dtype_functions, record_dtypes, promotion)
