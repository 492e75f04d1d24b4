"""What a review says of a result's objects, for a model to learn from."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cellweave.correction.history import History, Stage
from cellweave.io.images import ImageLike, read_labels
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import Folder, read_history, read_result, stage_labels
from cellweave.result import Attachments, Result


@dataclass(frozen=True)
class Review:
    """A `result` as corrected, with its image as ``result.attached.image``."""

    folder: Path
    result: Result
    history: History

    @property
    def marks(self) -> pd.DataFrame:
        """The `t`, `label` and `review` of each object that was accepted, merged, split, added or drawn."""
        table = self.result.table
        marks = table[["label"]].assign(t=table.get("t", 0), review=table.get("review", "")).fillna("")
        return marks[marks["review"] != ""]

    @property
    def model(self) -> Path | None:
        """The file of the model that was learned last, unless that was undone."""
        learning = self.history.stages[-1].learning
        return self.folder / learning.folder / "model.onnx" if learning else None

    def deleted(self, time: int) -> np.ndarray:
        """Return the ZYX labels that voxels had when they were deleted or erased, if they are still empty."""
        now = np.asarray(self.result.at(time).objects)
        deleted = np.zeros(now.shape, np.uint32)
        for stage in self.history.stages:
            if any(edit.op == "delete" or edit.erased is not None for edit in stage.edits):
                before, after = (self._objects(one, time) for one in (Stage(stage.learning), stage))
                np.copyto(deleted, before, where=(before > 0) & (after == 0) & (now == 0))
        return deleted

    def _objects(self, stage: Stage, time: int) -> np.ndarray:
        return read_labels(stage_labels(self.folder, stage)[self.result.kind].at(time))


def read_review(folder: Folder, image: ImageLike | None = None) -> Review:
    """Read a result with its review. `image` says where its image is, if that has moved."""
    result = read_result(folder := Path(folder))
    stack = open_input(result.run, image, folder=folder, must_match=True)
    return Review(folder, replace(result, attached=Attachments(stack)), read_history(folder))
