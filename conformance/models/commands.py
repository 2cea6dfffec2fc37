"""The commands that check models. Each imports what it needs, so that `--help` loads neither torch nor pandas."""

import sys
from pathlib import Path
from typing import Any

import click

from dtconform.reference.errors import UsageError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _tensors_from(file: Path) -> Any:
    import torch

    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        raise UsageError(f"{file} does not hold plain tensors from torch.save ({type(error).__name__})") from None


@click.command()
@click.argument("file", type=_FILE)
@click.option("--backend", default="inductor", show_default=True, metavar="B", help="As for `dtconform run`.")
@click.option("--precision", metavar="DTYPE", help="Lower the program to this.  [default: leave it as it is]")
@click.option("--output-precision", metavar="DTYPE", help="Cast its float outputs to this.")
@click.option("--lowering", type=click.Choice(["conversion", "autocast"]), default="conversion", show_default=True)
@click.option("--inputs", type=_FILE, help="Tensors from torch.save.  [default: the program's example inputs]")
@click.option("--import", "imports", multiple=True, metavar="MODULE", help="A module that the program needs.")
@click.option("--timeout", type=float, default=600, show_default=True, metavar="S", help="Seconds for one compilation.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Store the results here.")
@click.option("--exit-zero", is_flag=True, help="Exit 0 whatever the verdicts.")
def model(file: Path, inputs: Path | None, exit_zero: bool, **given: Any) -> None:
    """Lower an exported program, and check it and each of its ops on a back end.

    FILE is a .pt2 file from torch.export.save. Loading one can run code, so it must be trusted. Exits 0 if the model
    ran and nothing is wrong, 1 if something is or the back end did not take the model, and 2 if it could not run.
    """
    from dtconform.conformance.models.api import check_model
    from dtconform.reports.terminal import make_console

    results = check_model(file, _tensors_from(inputs) if inputs else None, **given)
    make_console().print(results.explain() + f"\nStored in {results.path}" * bool(results.path), soft_wrap=True)
    sys.exit(0 if exit_zero or results.ok else 1)


COMMANDS: list[click.Command] = [model]
