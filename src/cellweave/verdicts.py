"""The three verdicts that a run can get."""

from collections.abc import Iterable, Mapping
from typing import Any

VERDICTS = {
    "good": "Most objects are likely to be right.",
    "check": "Many objects may be wrong or missing. Look at them before you rely on the table.",
    "poor": "Most objects are likely to be wrong or missing. Do not rely on the table.",
}
"""What each verdict means, from best to worst."""


def worst_of(details: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """Return the entry of run.json's `details` with the worst verdict, if any has one."""
    assessed = [entry for entry in details if "verdict" in entry]
    return max(assessed, key=lambda entry: list(VERDICTS).index(entry["verdict"]), default=None)


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=list(VERDICTS).index)
