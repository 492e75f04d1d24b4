"""The report that sets several segmentations of one image side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cellweave.report import charts
from cellweave.report.details import MEANING
from cellweave.report.orthoslices import Picture, Stains, stain_colours
from cellweave.report.page import Section, write_page
from cellweave.report.pictures import Cut, outlines, photographs
from cellweave.stack import Stack

_WIDTH = 530  # pixels
_FIELD = 14  # object widths that a picture spans at most
_HEADINGS = {
    "median_volume_um3": "median µm³",
    "published": "published score",
    "ap50": "true AP50",
    "mean_ap": "true mAP",
}
_CURVES = {
    "quality": ("Quality, scored by the clean image", "quality"),
    "ap50_with_clean": ("Agreement with the clean result", "AP50"),
    "objects": ("Objects found", "objects"),
    "ap50": ("Accuracy against the reference", "AP50"),
}


def write_comparison(
    path: Path,
    stack: Stack,
    stains: Stains,
    kind: str,
    findings: Sequence[str],
    ranking: pd.DataFrame,
    labels: Sequence[np.ndarray],
    reference: np.ndarray | None,
    noise: pd.DataFrame,
) -> None:
    """Write the page; `findings` start with the headline, and `ranking` and `labels` with the best."""
    cuts = _cuts(labels[0], np.array(stack.spacing))
    photos = photographs(
        cuts, ((stack.read(n), colour) for n, colour in stain_colours(stack, stains).items()), labels[0]
    )
    rows = ranking.to_dict("records")
    if reference is not None:
        rows, labels = [{}, *rows], [reference, *labels]
    for row, volume in zip(rows, labels, strict=True):
        row["pictures"] = [
            Picture(cut, photo, outlines(cut, volume, None, 0.08))
            for cut, photo in zip(cuts, photos, strict=True)
        ]
    shares = [name for name in ranking if name.startswith("lost_") or name in ("quality", "ap50", "mean_ap")]
    table = ranking.assign(**{name: ranking[name].map("{:.2f}".format) for name in shares})
    headings = _HEADINGS | {"objects": kind}
    table.columns = [headings.get(name, name.removeprefix("lost_").replace("_", " ")) for name in table]
    used = "; ".join(
        f"{role} ({', '.join(stack.channels[n] for n in numbers)})" for role, numbers in stains.items()
    )
    text = f"{MEANING} The five faults show where the rest was lost. All are scored as {kind}, by: {used}."
    write_page(
        path,
        "comparison.html",
        title=Path(stack.source.name).name,
        subtitle="cellweave · compare",
        tiles={},
        findings=findings,
        kind=kind,
        section=Section("Ranking", text, table=table),
        candidates=rows,
        sections=[_noise_section(noise)] if len(noise) else [],
    )


def _cuts(labels: np.ndarray, spacing: np.ndarray) -> Sequence[Cut]:
    """Return an XY and an XZ plane through the thick of the objects, close enough to see them."""
    filled = labels > 0
    profiles = [filled.sum(axis=others).cumsum() for others in ((1, 2), (0, 2), (0, 1))]
    centre = np.array([np.searchsorted(p, p[-1] / 2) if p[-1] else len(p) // 2 for p in profiles])
    plane = labels[centre[0]]
    width = np.sqrt(np.count_nonzero(plane) / max(len(np.unique(plane)) - 1, 1))
    lengths = np.minimum(np.ceil(max(_FIELD * width, 200) * spacing[2] / spacing).astype(int), labels.shape)
    corner = np.clip(centre - lengths // 2, 0, labels.shape - lengths)
    box = [slice(start, start + length) for start, length in zip(corner, lengths, strict=True)]
    zoom = _WIDTH / (lengths * spacing).max() * spacing
    return [Cut.through(axis, centre[axis], box, zoom) for axis in range(1 + (len(labels) > 1))]


def _noise_section(noise: pd.DataFrame) -> Section:
    levels, runs = 100 * noise["noise"].unique(), noise.groupby("candidate", sort=False)
    figures = [
        charts.lines(
            levels, {str(name): rows[column] for name, rows in runs}, title, "noise, % of maximum", unit
        )
        for column, (title, unit) in _CURVES.items()
        if column in noise
    ]
    return Section(
        "With added noise", "Each run was repeated on copies with Gaussian noise.", figures=figures
    )
