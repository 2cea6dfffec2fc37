"""A promotion table for a terminal."""

import pandas as pd
from rich.console import Console
from rich.table import Table

from dtconform.reports.dtype_grid import grid, short_name
from dtconform.reports.terminal import make_table


def print_promotion(table: pd.DataFrame, console: Console) -> None:
    names = [str(name) for name in table.columns.drop(["left", "right", "differ"])]
    zero_dim = table["right"].str.endswith("[]")
    console.print(f"Rows are the left operand. - is undefined, and * differs from {names[0]}.\n")
    for name in names:
        marks = ["*" * differs for differs in table[name] != table[names[0]]]
        cells = {
            (row["left"], row["right"]): (",".join(map(short_name, row[name].split(", "))) or "-") + mark
            for row, mark in zip(table.to_dict("records"), marks, strict=True)
        }
        plain = {pair: cell for pair, cell in cells.items() if not pair[1].endswith("[]")}
        console.print(name, grid(plain), "", sep="\n", soft_wrap=True)
        results = table.set_index(["left", "right"])[name].to_dict()
        pairs = list(zip(table["left"][zero_dim], table["right"][zero_dim], strict=True))
        if any(results[left, right] != results.get((left, right[:-2])) for left, right in pairs):
            ranked = {(left, right[:-2]): cells[left, right] for left, right in pairs}
            console.print(f"{name}, with a 0-d tensor on the right", grid(ranked), "", sep="\n", soft_wrap=True)
    if len(names) > 1:
        defined = table[names].mask(table[names] == "")
        clashes = table[(defined.nunique(axis="columns") > 1) & ~zero_dim]
        console.print(f"They differ on {table['differ'].sum()} of {len(table)} pairs of operands.")
        if len(clashes):
            console.print("Apart from 0-d operands, these get different dtypes:", _differences(clashes, names))


def _differences(clashes: pd.DataFrame, names: list[str]) -> Table:
    table = make_table("left", "right", *names)
    for (left, *results), rows in clashes.groupby(["left", *names], sort=False):
        table.add_row(str(left), ", ".join(rows["right"]), *(str(result) or "-" for result in results))
    return table
