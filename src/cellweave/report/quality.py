"""The report's sections on scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from cellweave.quality.estimate.score import Quality
from cellweave.report import charts
from cellweave.report.page import Section

MEANING = (
    "Quality runs from 0 to 1 and is judged from the image alone. It estimates the mean average precision "
    "over IoU 0.5 to 0.95, a strict measure: even careful labels of a real image stay well under 1."
)


def quality_section(quality: Quality) -> Section:
    """Give the score, and the faults that cost it most."""
    lost = sorted(quality.lost.items(), key=lambda item: -item[1])
    facts = {f"lost to {fault}{' objects' * (' ' not in fault)}": f"{amount:.2f}" for fault, amount in lost}
    return Section(f"Quality {quality.score:.2f}", MEANING, facts)


def threshold_section(rows: Sequence[Mapping[str, Any]], chosen: float, reason: str) -> Section:
    """Show the count and the scores at each Jaccard threshold that was tried."""
    table = pd.DataFrame(rows).drop(columns="published_exponent", errors="ignore").astype(float)
    table = table.astype({"objects": int}).rename(columns={"published": "published score"})
    figures = [
        charts.lines(table["jaccard"], {name: table[name]}, name.capitalize(), "Jaccard threshold", name)
        for name in table.columns[1:]
        if table[name].count() > 1
    ]
    text = f"The threshold is {chosen:g}, {reason}."
    if "published score" in table and table["published score"].isna().any():
        text += " The published score needs more than 10 cells with a nucleus, and some foreground."
    return Section("Jaccard threshold", text, figures=figures, table=table)
