"""What a result that is measured again knows, beyond its labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cellweave.io.images import one_time_point
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import current_run, result_tables, result_tissue
from cellweave.measurement.calls import without_calls
from cellweave.measurement.tissue import TissueSample
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.segmentation import Segmentation
from cellweave.stack import Stack


@dataclass(frozen=True)
class Earlier:
    folder: Path
    run: dict[str, Any]
    table: pd.DataFrame
    tissue: list[TissueSample]

    @classmethod
    def read(cls, folder: Path) -> Earlier:
        return cls(folder, current_run(folder), result_tables(folder)[0], result_tissue(folder))

    @property
    def settings(self) -> dict[str, Any]:
        """Those that still say what the labels are."""
        return {name: value for name, value in self.run["settings"].items() if name in ("expand_um", "time")}

    def image(self, given: Stack | None) -> Stack | None:
        """Return the given image or else the result's own, at the time point that the result is of."""
        if given and given.n_times > 1 and self.run["input"]:
            return one_time_point(given, self.run["input"].get("time_point"))
        return given or open_input(self.run, folder=self.folder)

    def options(self, given: MeasureOptions, stack: Stack | None) -> MeasureOptions:
        """Return the given options, and for the rest the earlier ones, if those were for these channels."""
        if not (stack and self.run["input"] and self.run["input"]["channels"] == list(stack.channels)):
            return given
        return replace(MeasureOptions.recorded(self.run["settings"]), **given.settings)

    def columns(self, time: int) -> dict[str, pd.Series]:
        """Return what labels alone do not tell of each object."""
        rows = (self.table[self.table["t"] == time] if "t" in self.table else self.table).set_index("label")
        flags = [name for name in without_calls(rows).select_dtypes(bool) if not name.endswith("_border")]
        return {name: rows[name] for name in ("confidence", *flags, "review") if name in rows}

    def added_to(self, found: Segmentation, time: int, same_objects: bool) -> Segmentation:
        """Add the verdict, where the run looked and what it removed. Neither of those is empty space."""
        found = replace(found, details={**self.run["details"][time], **found.details})
        if not (self.tissue and same_objects):
            return found
        box = tuple(  # cells may have been drawn beyond it
            slice(
                int(self.table[f"{axis}_start"].to_numpy().min(initial=span.start)),
                int(self.table[f"{axis}_stop"].to_numpy().max(initial=span.stop)),
            )
            for axis, span in zip("zyx", self.tissue[time].box, strict=True)
        )
        return replace(found, box=box, tissue=self.tissue[time].removed(found.objects.shape))
