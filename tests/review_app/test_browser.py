"""The review of a result in a real browser, by mouse and by keyboard."""

import re

import numpy as np
from playwright.sync_api import expect

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.results import read_history
from cellweave.review_app.server import serving


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def click_in(page, selector, dx=0, dy=0):
    """Click at an offset from the middle, after resting there as a hand would."""
    box = page.locator(selector).bounding_box()
    x, y = box["x"] + box["width"] / 2 + dx, box["y"] + box["height"] / 2 + dy
    page.mouse.move(x, y)
    page.mouse.click(x, y)


def drag(page, selector, offsets):
    box = page.locator(selector).bounding_box()
    for number, (dx, dy) in enumerate(offsets):
        page.mouse.move(box["x"] + box["width"] / 2 + dx, box["y"] + box["height"] / 2 + dy)
        if not number:
            page.mouse.down()
    page.mouse.up()


def done(result):
    return [f"{edit.op} {edit.labels[0]}" for edit in read_history(result).done]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def labels_of(result):
    return cellweave.read_result(result).table["label"].tolist()


def test_a_result_by_keyboard(visit, result):
    page = visit(result)
    card, toast = page.locator("#card"), page.locator("#toast")
    expect(page.locator("#xy")).to_have_attribute("data-at", "7")
    press(page, "ArrowRight ArrowRight")
    expect(page.locator("#xy")).to_have_attribute("data-at", "9")
    press(page, "ArrowDown")
    expect(card).to_contain_text("Merge with 1")
    press(page, "f ArrowDown")
    expect(card).to_contain_text("the model sees two here")
    press(page, "s" + " Shift+ArrowLeft" * 5 + " Space" + " Shift+ArrowRight" * 10 + " Space")
    expect(toast).to_have_text("Split 13 off 3")
    press(page, "ArrowDown a d m 1")
    expect(toast).to_contain_text("Merged")
    press(page, "z z y")
    expect(toast).to_have_text("Redone: Deleted 6")
    expect(page.locator("#saved")).to_have_text("Saved")
    assert labels_of(result) == [1, 2, 3, 5, *range(7, 14)]

    press(page, "u")
    page.locator("#audit-size").fill("4")
    press(page, "Enter Enter")
    expect(page.locator("#audit")).to_contain_text("1 of 4")
    expect(card).not_to_contain_text("confidence")
    press(page, "d r r ArrowUp w r r")
    expect(page.locator("#audit")).to_contain_text("Of 4 cells drawn at random from 11, 3 were judged right")
    press(page, "?")
    expect(page.get_by_role("dialog")).to_contain_text("move the crosshair")


def test_a_result_by_mouse(visit, result):
    page = visit(result)
    title, toast = page.locator("#card h2"), page.locator("#toast")
    expect(page.locator("#channels")).to_contain_text("<img src=x")
    page.locator("#list tr[data-label='3']").click()
    expect(title).to_have_text("Cell 3")
    button(page, "Split").click()
    for dx in (-35, 35):
        click_in(page, "#xz .stage", dx)
    expect(toast).to_have_text("Split 13 off 3")
    button(page, "Undo").click()
    expect(page.locator("#xy")).to_have_attribute("data-revision", "2")
    button(page, "Merge").click()
    click_in(page, "#xy .stage", -105)
    expect(toast).to_have_text("Merged 2 into 3")

    page.get_by_role("tab", name="Table").click()
    for first in ("4", "3"):
        button(page, re.compile("µm³")).click()
        expect(page.locator("#list tbody tr").first).to_have_attribute("data-label", first)
    click_in(page, "#xy .stage", 0, 70)
    expect(page.locator("#list .chosen")).to_have_attribute("data-label", "7")
    button(page, "Delete").click()
    expect(page.locator("#counts")).to_contain_text("10 cells")

    picture = "document.querySelector('#xy canvas').toDataURL()"
    for control in ("#outlines", "#channels [type=checkbox] >> nth=0", "#zoom-in"):
        before = page.evaluate(picture)
        page.locator(control).click()
        page.wait_for_function(f"before => {picture} != before", arg=before)

    with page.expect_popup() as report:
        page.get_by_role("link", name="Report").click()
    expect(report.value.locator("body")).to_contain_text("as corrected in review")
    assert labels_of(result) == [1, 3, 4, 5, 6, *range(8, 13)]


def test_adding_painting_and_tracing(visit, result, tissue):
    page = visit(result)
    toast = page.locator("#toast")
    page.locator("#list tr[data-label='7']").click()
    expect(page.locator("#card h2")).to_have_text("Cell 7")
    press(page, "e")
    drag(page, "#xy .stage", [(-20, 0), (0, 0), (20, 0)])
    expect(toast).to_have_text("Redrew 7")
    erased = cellweave.read_result(result).cells == 0
    assert erased.any(axis=(1, 2)).sum() == 1 and (tissue.truth[erased] == 7).all()
    press(page, "b ] ]")
    drag(page, "#xy .stage", [(-20, 0), (0, 0), (20, 0)])
    expect(page.locator("#xy")).to_have_attribute("data-revision", "2")
    assert (cellweave.read_result(result).cells == tissue.cells).all()

    press(page, "Escape")
    click_in(page, "#xy .stage", -105)
    expect(page.locator("#card h2")).to_have_text("Cell 6")
    press(page, "d n")
    expect(page.locator("#banner")).to_contain_text("missed")
    click_in(page, "#xy .stage", -105)
    expect(toast).to_have_text("Added 13")
    press(page, "x")
    button(page, "Draw a new cell instead").click()
    circle = [(30 * np.cos(angle), 30 * np.sin(angle)) for angle in np.arange(0, 6.2, 0.6)]
    for count, view in enumerate(("#xy", "#xz", "#xz"), 1):
        drag(page, f"{view} .stage", circle)
        expect(page.locator("#banner")).to_contain_text(f"{count} drawn")
    press(page, "Backspace Backspace Enter")
    expect(toast).to_have_text("Added 14")
    assert (cellweave.read_result(result).cells == 14).any(axis=(1, 2)).sum() > 2


def test_a_double_click_is_one_action_and_the_buttons_stay_where_they_are(visit, tiles):
    page = visit(tiles)
    title = page.locator("#card h2")
    press(page, "ArrowDown")
    expect(page.locator("#card")).to_contain_text("no nucleus")
    box = button(page, "Accept").bounding_box()
    for label in (2, 3):
        page.mouse.click(box["x"] + 9, box["y"] + box["height"] - 3)
        expect(title).to_have_text(f"Cell {label}")
    press(page, "m")
    page.locator("#list tr[data-label='9']").click()
    expect(title).to_have_text("Cell 9")
    button(page, "Delete").dblclick(delay=60)
    expect(title).to_have_text("Cell 10")

    held = []  # a slow reply, during which the user clicks again
    page.route("**/change", lambda route: held.append(route), times=1)
    for _ in range(2):
        button(page, "Delete").click()
    held[0].continue_()
    press(page, "ArrowDown")
    expect(title).to_have_text("Cell 12")
    assert done(tiles) == ["accept 1", "accept 2", "delete 9", "delete 10"]


def test_the_queue_keeps_its_place_and_any_label_can_be_found(visit, tiles):
    page = visit(tiles, refused=400)
    title = page.locator("#card h2")

    def expect_after(keys, label):
        press(page, keys)
        expect(title).to_have_text(f"Cell {label}")

    expect(page.locator("#range")).to_have_text("1–50 of 120")
    expect_after("ArrowDown ArrowDown", 2)
    page.wait_for_selector("body[data-ready]")
    click_in(page, "#xy .stage", 0, 220)
    expect_after("", 14)
    expect_after("ArrowDown", 3)
    expect_after("ArrowDown m", 4)
    click_in(page, "#xy .stage", -220, 0)
    expect(page.locator("#toast")).to_have_text("Merged 3 into 4")
    expect_after("ArrowDown", 5)
    button(page, "Next page").click()
    expect(page.locator("#range")).to_have_text("51–100 of 118")
    expect_after("ArrowDown", 53)
    expect_after("a", 54)
    expect_after("z", 53)
    expect(page.locator("#range")).to_have_text("51–100 of 118")

    expect_after("t / 1 1 7 Enter", 117)
    expect(page.locator("#list .chosen")).to_have_attribute("data-label", "117")
    expect_after("d", 118)
    for typed, answer in (("3", "no label 3"), ("x", "whole number")):
        press(page, f"/ {typed} Enter")
        expect(page.locator("#toast")).to_contain_text(answer)
    expect_after("q ArrowDown", 54)


def test_a_2d_image_has_areas_whole_numbers_and_a_contrast_that_is_kept(visit, tiles):
    page = visit(tiles)
    press(page, "t")
    page.locator("#column").select_option("cell_total_bright")
    expect(page.locator("#list td:last-child").first).to_have_text("15.4M")
    expect(page.locator("#list td:last-child").first).to_have_attribute(
        "title", re.compile(r"15,4\d\d,\d{3}")
    )
    press(page, "ArrowDown")
    expect(page.locator("#card")).to_contain_text("area, µm²64")
    shown = page.locator("body").inner_text() + page.locator("#keys").text_content()
    assert not re.search("sphericity|voxel|slice|3D|z = ", shown)

    white, typed = (page.get_by_label(f"speck white{end}", exact=True) for end in ("", " value"))
    assert 300 < float(typed.input_value()) < float(white.get_attribute("max")) < 600
    typed.fill("150")
    press(page, "Enter")
    page.get_by_label("speck black value").fill("0")
    press(page, "Enter")
    # The tissue is now as bright as it gets. Across a neighbour's border: dark, colour, colour, dark.
    row = """() => { const canvas = document.querySelector('#xy canvas');
        return [...canvas.getContext('2d').getImageData(0, 530, canvas.width, 1).data]; }"""
    page.wait_for_function(f"() => ({row})().filter((level) => level > 200).length > 2000")
    dark = np.flatnonzero(np.reshape(page.evaluate(row), (-1, 4))[:, :3].max(axis=1) < 90)
    assert 5 in np.diff(dark)

    for label in ("speck", "empty"):
        page.get_by_label(label, exact=True).click()
    press(page, "c")
    expect(page.locator("#toast")).to_contain_text("stays as it is")
    page.get_by_label("speck", exact=True).click()
    page.reload()
    expect(typed).to_have_value("150")


def test_keys_work_after_the_mouse_has_used_a_control(visit, tissue, tmp_path):
    series = np.stack([tissue.cells] * 2)
    write_ome_tiff(image := tmp_path / "series.ome.tif", series, "TZYX", (1, 0.5, 0.5))
    cellweave.measure(series, image, membrane=0, out=tmp_path / "series")
    page = visit(tmp_path / "series")
    press(page, "t")
    for number, control in enumerate(["#xy [type=range]", "#time", "#channels [type=color]", "#outlines"], 1):
        page.locator(control).dispatch_event("pointerdown")  # a real click opens a menu of the browser's own
        page.locator(control).focus()
        press(page, "ArrowDown")
        expect(page.locator("#card h2")).to_have_text(f"Cell {number}")
    expect(page.locator("#time")).to_have_value("0")
    expect(page.locator("#xy .where")).to_contain_text("z = ")
    press(page, "u Enter")
    expect(page.locator("#time")).to_be_disabled()


def test_an_audit_is_never_lost_and_never_stuck(visit, result):
    with serving(result) as address:
        page = visit(address, refused="REFUSED")
        audit, size = page.locator("#audit"), page.locator("#audit-size")
        press(page, "u")
        for typed in ("", "0", "2.5"):
            size.fill(typed)
            page.evaluate("document.getElementById('toast').textContent = ''")
            button(page, "Draw a sample").click()
            expect(page.locator("#toast")).to_have_text("The sample size is a whole number from 1 to 12.")
        size.fill("100")
        button(page, "Draw a sample").dblclick(delay=60)
        expect(audit).to_contain_text("1 of 12")
        button(page, "Right").dblclick(delay=60)
        expect(audit).to_contain_text("2 of 12")
        page.close()
    page = visit(result)
    audit = page.locator("#audit")
    expect(audit).to_contain_text("2 of 12")
    expect(page.locator("#list")).to_be_hidden()
    press(page, "w" + " r" * 10)
    finished = "All 12 cells were judged, and 11 of them were right: 91.7%."
    expect(audit).to_contain_text(finished)
    expect(audit).not_to_contain_text("interval")
    button(page, "Draw a new sample").click()
    button(page, "Abandon this audit").click()
    expect(button(page, "Draw a sample")).to_be_visible()
    expect(audit).to_contain_text(finished)
    assert finished in page.request.get(f"{page.url}api/report").text()
    assert len(read_history(result).audits) == 2


def test_a_cell_clicked_among_all_stays_chosen_and_the_view_can_be_enlarged(visit, result):
    page = visit(result)
    shapes, hovered = page.locator("#shapes"), page.locator("#scene-hover")
    button(page, "All").click()
    expect(shapes).to_have_attribute("data-shown", "all")
    shapes.hover(position={"x": 120, "y": 140})
    expect(hovered).to_contain_text("cell")
    name = hovered.inner_text()
    for _ in range(2):
        page.mouse.down()
        page.mouse.up()
        expect(shapes).to_have_attribute("data-chosen", name.split()[1])
        page.wait_for_timeout(400)
        assert hovered.inner_text() == name == page.locator("#card h2").inner_text().lower()
    assert shapes.evaluate("e => e.data.map((trace) => trace.opacity < 0.2)") == [True, False]
    eye = "e => e._fullLayout.scene._scene.getCamera().eye.x"
    before = shapes.evaluate(eye)
    drag(page, "#shapes", [(0, 0), (40, 0), (80, 0)])
    page.wait_for_function(f"x => Math.abs(({eye})(document.getElementById('shapes')) - x) > 0.5", arg=before)
    button(page, "Reset").click()
    page.wait_for_function(
        f"x => Math.abs(({eye})(document.getElementById('shapes')) - x) < 0.01", arg=before
    )
    button(page, "Enlarge").click()
    page.wait_for_function("document.querySelector('#shapes canvas').clientWidth > 800")


def test_a_dropped_connection_is_told_truly(visit, tiles):
    page = visit(tiles, refused="ERR_CONNECTION_RESET|ERR_INTERNET_DISCONNECTED|status of 40[04]")
    title, toast, saved = (page.locator(name) for name in ("#card h2", "#toast", "#saved"))

    def lose_reply(route):
        route.fetch()
        route.abort("connectionreset")

    press(page, "ArrowDown")
    expect(title).to_have_text("Cell 1")
    page.route("**/change", lose_reply, times=1)
    press(page, "d")
    expect(title).to_have_text("Cell 2")
    expect(saved).to_have_text("Saved")

    page.route("**/change", lose_reply, times=3)
    press(page, "d")
    expect(toast).to_contain_text("It is not known whether that was saved")
    expect(toast).to_have_text("The connection is back. Your last change was saved.")
    expect(page.locator("#counts")).to_contain_text("118 cells")

    press(page, "ArrowDown")
    expect(title).to_have_text("Cell 3")
    page.context.set_offline(True)
    press(page, "d")
    expect(saved).to_have_text("No answer")
    page.context.set_offline(False)
    expect(toast).to_have_text("The connection is back. Your last change was not saved.")
    assert done(tiles) == ["delete 1", "delete 2"]


def test_other_tabs_and_old_tabs_are_told_in_words(visit, connect, tiles):
    with serving(tiles) as address:
        page = visit(address, refused="status of 40[39]|REFUSED")
        toast = page.locator("#toast")
        press(page, "ArrowDown a")
        expect(page.locator("#card h2")).to_have_text("Cell 2")
        connect(address).change("delete", 5)
        press(page, "z")
        expect(toast).to_contain_text("Nothing was saved: this result was changed in another tab")
        expect(page.locator("#counts")).to_contain_text("119 cells")
        press(page, "z")
        expect(toast).to_contain_text("The last edit is from another tab: Deleted 5")
        assert done(tiles) == ["accept 1", "delete 5"]
        press(page, "z")
        expect(toast).to_have_text("Undone: Deleted 5")
    with serving(tiles, port=int(address.split(":")[2].split("/")[0])):
        press(page, "d")
        expect(toast).to_contain_text("from before cellweave review was started again")
        page.reload()
        expect(page.locator("body")).to_have_text(re.compile("^This address is cut short"))
