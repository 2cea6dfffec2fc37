"""The error for wrong use, which front doors show without a traceback."""

import difflib
from collections.abc import Iterable

OUR_FAULT = "dtconform"
"""The stage of a case that our own code failed on."""


class UsageError(ValueError):
    """The request cannot be carried out, and the message says why."""


def unknown_name(what: str, name: str, known: Iterable[str], listing: str) -> UsageError:
    """An error that offers the nearest known names. `listing` says where all of them are."""
    nearest = difflib.get_close_matches(name.lower(), sorted(set(known)), n=4, cutoff=0.5)
    offer = f" Nearest: {', '.join(nearest)}." if nearest else ""
    return UsageError(f"unknown {what} {name!r}.{offer} {listing}")
