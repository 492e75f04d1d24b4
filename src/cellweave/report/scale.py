"""The report's section on the choice of scale."""

from collections.abc import Mapping

import numpy as np

from cellweave.models.scale import Scale
from cellweave.report import charts
from cellweave.report.page import Section, readable


def scale_section(scales: Mapping[str, Scale], pixel: float) -> Section:
    """Describe the width of each kind of object, and how sure the model was at each width that it tried."""
    facts = {
        kind: f"{readable(scale.width)} µm wide, or {readable(scale.width / pixel)} pixels "
        f"({'found from the image' if scale.looks else 'given'})"
        for kind, scale in scales.items()
    }
    looks = {kind: scale.looks for kind, scale in scales.items() if scale.looks}
    if not looks:
        return Section("Scale", facts=facts)
    tried = [look.tried for look in next(iter(looks.values()))]
    certainty = {kind: [look.certainty for look in series] for kind, series in looks.items()}
    chart = charts.lines(
        np.array(tried), certainty, "Certainty at each width tried", "width (µm)", "certainty"
    )
    text = "If a width is far from what you see in the image, set it with --diameter or --nucleus-diameter."
    return Section("Scale", text, facts, [chart])
