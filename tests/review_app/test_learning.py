"""A new segmentation around the reviewed cells: how it is stored, shown and undone."""

import sys
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

import cellweave
from cellweave.io.store.reviews import read_review
from cellweave.pipeline.resegmenting import store_resegmentation
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import step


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


def test_the_learn_button_shows_progress_and_changes_and_goes_back(visit, result, tissue, monkeypatch):
    finish = threading.Event()

    def learn(folder, image):
        """Training takes a minute, and has its own tests."""
        with step("Training") as advance:
            while not finish.wait(0.05):
                advance(0.4)
        figures = {"sentence": "It got better.", "improved": True}
        store_resegmentation(read_review(folder), [true_cells(tissue)], b"weights", figures)
        return figures

    monkeypatch.setattr("cellweave.review_app.session.learning.learn_from_review", learn)
    monkeypatch.setitem(sys.modules, "torch", None)
    page = visit(result)
    panel, start = page.locator("#learn"), page.locator("#start-learning")
    page.keyboard.type("/2\nal")
    expect(panel).to_contain_text("pip install 'cellweave[train]'")
    expect(panel).to_contain_text("that you reviewed (1)")
    expect(start).to_be_disabled()
    monkeypatch.setitem(sys.modules, "torch", np)  # any module that can be found
    page.reload()
    page.get_by_role("tab", name="Learn").click()
    for button, text in (("#stop-learning", "Nothing has changed"), (None, "1 new, 3 reshaped, 1 gone")):
        start.click()
        expect(panel).to_contain_text("Training: 40%")
        page.click(button) if button else finish.set()
        expect(panel).to_contain_text(text)

    expect(page.locator("#list td:last-child")).to_have_text(["new", *["reshaped"] * 3, "gone"])
    page.locator("#list td", has_text="gone").click()
    expect(page.locator("#banner")).to_contain_text("Before learning")
    with page.expect_download() as download:
        page.get_by_role("link", name="The model file").click()
    assert download.value.path().read_bytes() == b"weights"
    page.keyboard.type("/13\nd")
    expect(panel).to_contain_text("also undoes your edits since (1)")
    page.get_by_role("button", name="Go back").click()
    expect(page.locator("#toast")).to_contain_text("from before learning are back")
    now = cellweave.read_result(result)
    assert (now.cells == tissue.cells).all() and now.table["review"].tolist()[1] == "accepted"
