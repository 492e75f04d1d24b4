"""A new segmentation around the reviewed cells: how it is stored, shown and undone."""

import numpy as np
import pytest

import cellweave
from cellweave.io.store.reviews import read_review
from cellweave.pipeline.resegmenting import store_resegmentation
from cellweave.pipeline.segmentation import Segmentation


def true_cells(tissue):
    """The truth, numbered backwards, and with cell 7 grown into cell 6."""
    cells = 13 - tissue.truth
    cells[(tissue.truth == 6) & (np.arange(80) > 35)] = 13 - 7
    columns = {"confidence": np.arange(12, 0, -1) / 100, "no_nucleus": np.zeros(12, bool)}
    return Segmentation(cells, cells * tissue.in_nucleus, columns)


def test_a_new_segmentation_leaves_reviewed_cells_alone_and_can_be_undone(connect, result, tissue):
    api = connect(result)
    api.change("delete", 12)
    review = read_review(result)
    api.change("accept", 6)  # while the model learns
    before = cellweave.read_result(result)
    learning = store_resegmentation(review, [true_cells(tissue)], b"weights", {})
    assert learning.figures["changed"] == {"new": 1, "gone": 1, "reshaped": 2}

    review = read_review(result)
    now, table = review.result, review.result.table.set_index("label")
    assert ((now.cells == 6) == (before.cells == 6)).all() and not now.cells[tissue.truth == 12].any()
    assert all(((now.cells == label) == (tissue.truth == label)).all() for label in (1, 2, 5, 7, 11))
    assert table.loc[[5, 6], "confidence"].tolist() == [0.05, 0.6]
    assert (now.nuclei == now.cells * tissue.in_nucleus).all()
    assert review.marks[["label", "review"]].to_numpy().tolist() == [[6, "accepted"]]
    assert (review.deleted(0) == 12 * (tissue.truth == 12)).all()
    assert review.model.read_bytes() == b"weights"

    api.change("delete", 13).raise_for_status()
    assert cellweave.measure(result).table["label"].tolist() == [1, 2, 3, *range(5, 12)]
    assert "learned-1/model.onnx" in api.get("report").text
    review.model.parent.rename(result / "elsewhere")
    with pytest.raises(cellweave.InputError, match="learned-1 is missing"):
        cellweave.read_result(result)
    (result / "elsewhere").rename(review.model.parent)
    api.change("undo")
    api.change("undo")
    assert (cellweave.read_result(result).cells == before.cells).all() and not read_review(result).model
