"""The review of a result in a real browser, by mouse and by keyboard."""

import re

from playwright.sync_api import expect

import cellweave


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def click_in(page, selector, dx=0, dy=0):
    """Click at an offset from the middle, after resting there as a hand would."""
    box = page.locator(selector).bounding_box()
    x, y = box["x"] + box["width"] / 2 + dx, box["y"] + box["height"] / 2 + dy
    page.mouse.move(x, y)
    page.mouse.click(x, y)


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
    expect(card).to_contain_text("It holds two nuclei")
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

    button(page, "All").click()
    expect(page.locator("#shapes")).to_have_attribute("data-shown", "all")
    page.locator("#shapes").hover(position={"x": 120, "y": 140})
    expect(page.locator("#scene-hover")).to_contain_text("cell")
    hovered = page.locator("#scene-hover").inner_text()
    page.locator("#shapes").click(position={"x": 120, "y": 140})
    expect(title).to_have_text(hovered.capitalize())

    with page.expect_popup() as report:
        page.get_by_role("link", name="Report").click()
    expect(report.value.locator("body")).to_contain_text("as corrected in review")
    assert labels_of(result) == [1, 3, 4, 5, 6, *range(8, 13)]


def test_a_stale_tab_is_told_and_brought_up_to_date(visit, connect, result):
    page = visit(result, refused=409)
    page.locator("#list tr[data-label='4']").click()
    expect(page.locator("#card h2")).to_have_text("Cell 4")
    connect(page.url).change("delete", 5)
    press(page, "d")
    expect(page.locator("#toast")).to_contain_text("another tab")
    expect(page.locator("#saved")).to_have_text("Not saved")
    expect(page.locator("#counts")).to_contain_text("11 cells")
    assert 4 in labels_of(result)
