"""The sections of a report that explain each entry of run.json's `details`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cellweave.report import charts
from cellweave.report.page import Section, by_time, readable

MEANING = (
    "Quality, from 0 to 1, estimates from the image alone how well the labels match the true objects. "
    "Missed, false, merged and split objects lower it, and so does every loose outline (it predicts the mean "
    "average precision over IoU 0.5 to 0.95). Even careful labels of a real image stay well under 1, so use "
    "it to compare attempts, and the verdict to decide. The largest loss is the fault to mend first."
)


def detail_sections(run: Mapping[str, Any], is_reviewed: bool) -> list[Section]:
    return by_time([list(_sections(details, run, is_reviewed)) for details in run["details"]])


def _sections(details: Mapping[str, Any], run: Mapping[str, Any], is_reviewed: bool) -> Iterator[Section]:
    if "quality" in details:
        lost = sorted(details["quality_lost_to"].items(), key=lambda item: -item[1])
        facts = {
            f"lost to {fault}{' objects' * (' ' not in fault)}": f"{amount:.2f}" for fault, amount in lost
        }
        yield Section(f"Quality {details['quality']:.2f}{' before review' * is_reviewed}", MEANING, facts)
    if "jaccard_reason" in details:
        yield _threshold(details)
    if "widths_tried" in details:
        yield _scale(details, run["voxel_size_um"][2])
    if details.get("blocks", 1) > 1:
        yield Section(
            "Blocks",
            f"The image was done in {details['blocks']:,} overlapping blocks. "
            "An object that the method removed in an overlap is counted by each block that saw it.",
        )


def _threshold(details: Mapping[str, Any]) -> Section:
    """Show the count and the scores at each Jaccard threshold that was tried."""
    scores = {name.removesuffix("_by_jaccard"): details[name] for name in details if "_by_jaccard" in name}
    table = pd.DataFrame(scores).reset_index(names="jaccard")
    table = table.drop(columns="published_exponent", errors="ignore").astype(float)
    table = table.astype({"objects": int}).rename(columns={"published": "published score"})
    figures = [
        charts.lines(table["jaccard"], {name: table[name]}, name.capitalize(), "Jaccard threshold", name)
        for name in table.columns[1:]
        if table[name].count() > 1
    ]
    text = f"The threshold is {details['jaccard']:g}, {details['jaccard_reason']}."
    if "published score" in table and table["published score"].isna().any():
        text += " The published score needs more than 10 cells with a nucleus, and some foreground."
    return Section("Jaccard threshold", text, figures=figures, table=table)


def _scale(details: Mapping[str, Any], pixel: float) -> Section:
    """Give the width of each kind of object, and how certain the network was at each width that it tried."""
    facts, curves = {}, {}
    for kind, tried in details["widths_tried"].items():
        width, origin = details[f"width_of_{kind}_um"], "found from the image" if tried else "given"
        facts[kind] = f"{readable(width)} µm wide, or {readable(width / pixel)} pixels ({origin})"
        if tried:
            widths, curves[kind] = np.array(tried, float).T
    if not curves:
        return Section("Scale", facts=facts)
    chart = charts.lines(widths, curves, "Certainty at each width tried", "width (µm)", "certainty")
    text = (
        "The model tried several widths for a typical object, and took one at which it was most certain. "
        "If that is far from what you see in the image, set it with `--diameter` or `--nucleus-diameter`."
    )
    return Section("Scale", text, facts, [chart])
