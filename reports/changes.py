"""What became of each case between two runs."""

from __future__ import annotations

from enum import StrEnum

import numpy as np
import pandas as pd

from dtconform.reference.calls import KINDS
from dtconform.reports.comparability import absence_is_loss
from dtconform.reports.results import Results
from dtconform.reports.schema import FAILED, JUDGED, UNFINISHED

COLUMNS = ("case_id", "op", "backend", "call", "status", "kind", "finding", "stage", "expected", "actual", "message")
"""Those of the results table that are compared or shown."""

ABSENT = "absent"


class Change(StrEnum):
    """The worst first."""

    NEW_FAILURE = "new failure"
    WORSE = "worse failure"
    LOST = "lost coverage"
    KNOWN = "new case of a known finding"
    EXPECTED = "new expected failure"
    FIXED = "fixed"
    GAINED = "gained coverage"
    OTHER = "other change"


REGRESSIONS = (Change.NEW_FAILURE, Change.WORSE, Change.LOST)


def changed_cases(old: Results, new: Results) -> pd.DataFrame:
    """One row for each case and back end that changed, the worst first."""
    before, after = _paired(old.table, new.table)
    was, now = _verdicts(old.table, before), _verdicts(new.table, after)
    differs = ((was["status"] != now["status"]) | (was["kind"] != now["kind"])).to_numpy()
    was, now = _rows(old.table, before[differs]), _rows(new.table, after[differs])
    # The old run says nothing of a case that it never reached.
    unseen = (was["status"] == ABSENT) | (was["stage"] == UNFINISHED)
    gone = now["status"] == ABSENT
    facts = now.mask(gone, was, axis="index")
    op_is_gone = ~_places(facts).isin(_places(new.table[["backend", "op"]].drop_duplicates()))
    fails, failed = now["status"] == "mismatch", was["status"].isin(FAILED)
    judged, is_judged = was["status"].isin(JUDGED), now["status"].isin(JUDGED)
    same_fault, worse = failed & (was["kind"] == now["kind"]), failed & (_rank(now) < _rank(was))
    # The first that holds decides.
    rules = [
        (gone & judged & (op_is_gone | absence_is_loss(old.info, new.info)), Change.LOST),
        (unseen & fails & now["finding"].isin(old.findings["finding"]), Change.KNOWN),
        (gone | (unseen & ~fails), ""),
        (fails & same_fault & ("unfinished" in new.info), ""),  # a killed run has applied no expectations
        (fails & (was["status"] != "mismatch"), Change.NEW_FAILURE),
        (fails & worse, Change.WORSE),
        (judged & ~is_judged, Change.LOST),
        (failed & now["status"].isin(("pass", "xpass")), Change.FIXED),
        (~failed & (now["status"] == "xfail"), Change.EXPECTED),
        (~judged & is_judged, Change.GAINED),
    ]
    change = np.select([holds for holds, _ in rules], [str(name) for _, name in rules], str(Change.OTHER))
    changes = pd.DataFrame(
        {
            "change": pd.Series(change, dtype="str"),
            **{name: facts[name] for name in ("backend", "op", "case_id", "call")},
            "was": _spelt(was),
            "now": _spelt(now),
            "finding": now["finding"].mask(now["finding"] == "", was["finding"]),
            "detail": detail_of(now).mask(gone, "the new run does not have this case"),
        }
    )
    order = {str(name): place for place, name in enumerate(Change)}
    changes = changes[changes["change"] != ""]
    return changes.sort_values("change", key=lambda names: names.map(order), kind="stable", ignore_index=True)


def detail_of(rows: pd.DataFrame) -> pd.Series:
    """What differed, or else why the case was not judged."""
    differs = (rows["actual"] != "") & (rows["expected"] != "")
    said = rows["message"].mask(rows["message"] == "", rows["actual"])
    return said.mask(differs, rows["actual"] + "; expected " + rows["expected"])


def _paired(old: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each case's place in both tables, or -1."""
    both = pd.concat([table[["backend", "case_id"]] for table in (old, new)], ignore_index=True)
    keys = both.groupby(["backend", "case_id"], sort=False).ngroup().to_numpy()
    sides = [pd.DataFrame({"key": part, "place": np.arange(len(part))}) for part in np.split(keys, [len(old)])]
    # Two dtype functions of one op are given the same calls, and are paired in their order.
    first, second = (side.assign(repeat=side.groupby("key").cumcount()) for side in sides)
    pairs = first.merge(second, how="outer", on=["key", "repeat"]).fillna(-1).astype("int64")
    return pairs["place_x"].to_numpy(), pairs["place_y"].to_numpy()


def _rows(table: pd.DataFrame, places: np.ndarray, columns: tuple[str, ...] = COLUMNS) -> pd.DataFrame:
    rows = table[list(columns)].reindex(places).reset_index(drop=True)
    return rows.fillna({"status": ABSENT}).fillna("")


def _verdicts(table: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    return _rows(table, places, ("status", "kind"))


def _places(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[["backend", "op"]])


def _rank(rows: pd.DataFrame) -> pd.Series:
    return rows["kind"].map({kind: place for place, kind in enumerate(KINDS)}).astype("float64")


def _spelt(rows: pd.DataFrame) -> pd.Series:
    note = rows["kind"].mask(rows["stage"] == UNFINISHED, UNFINISHED)
    return rows["status"].mask(note != "", rows["status"] + " (" + note + ")")
