"""The review of a study in a real browser, as people act: quickly, twice, and while the study changes."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import cellweave
from cellweave.report.lettering import lettering, missing_letters
from cellweave.study.judgements import Outline, Verdict

SQUARE = [(-120, -120), (120, -120), (120, 120), (-120, 120), (-120, -120)]
TRACE = [(600, 300), (800, 300), (800, 500), (600, 500), (600, 320)]


class Tab:
    """A page, and what a user does there."""

    def __init__(self, page):
        self.page, self.toast, self.note = page, page.locator("#toast"), page.locator("#note")

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def rest(self):
        """Wait until the page has done all that it was asked to."""
        self.page.evaluate("import('./static/shared/turns.js').then(({inTurn}) => inTurn(() => {})())")

    def look(self, picture="#mosaic"):
        """Wait until a picture can be judged, and return its stack."""
        self.rest()
        return self[f"{picture}[data-seen]"].get_attribute("data-seen")

    def judge(self, keys):
        stack = self.look()
        self.press(keys)
        self.rest()
        return stack

    def choose(self, stack):
        self["li:visible"].filter(has_text=stack).click()

    def name(self, rater):
        self.page.get_by_label("Rater").fill(rater)
        self.press("Enter")
        self.rest()

    def click(self, offsets):
        box = self["#drawing"].bounding_box()
        for dx, dy in offsets:
            self.page.mouse.click(box["x"] + box["width"] / 2 + dx, box["y"] + box["height"] / 2 + dy)
        self.rest()

    def drag(self, places):
        self.page.mouse.move(*places[0])
        self.page.mouse.down()
        for place in places[1:]:
            self.page.mouse.move(*place, steps=3)
        self.page.mouse.up()
        self.rest()

    def reload(self):
        self.page.reload()
        expect(self["li.chosen:visible"]).to_have_count(1)

    def recipes(self):
        self.look()
        return [row.input_value() for row in self["#mosaic select"].all()]


@pytest.fixture
def open_tab(visit, study):
    def start(name, refused=None):
        tab = Tab(visit(study.folder, refused, f"#{name}"))
        expect(tab["li:visible"].first).to_be_visible()
        return tab

    return start


def given(study):
    """The verdicts that were entered, by stack and recipe."""
    return study.verdicts().query("given").set_index(["stack", "recipe"])["verdict"].to_dict()


def notes(study):
    return dict(study.verdicts().query("note != ''")[["stack", "note"]].to_numpy())


def read_report(browser, study, **options):
    """Open the report in a tab of its own."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.set_content(cellweave.study.report(study, **options).read_text(encoding="utf-8"))
    return page


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


# Verdicts and notes


def test_one_rejection_in_the_gallery_leaves_the_other_cells_and_the_recipes(open_tab, study, browser):
    study.add_outlines([Outline("gel/a", "xy", "Ann", np.ones((32, 40), bool))])
    tab = open_tab("verdicts")
    pair = tab.recipes()
    assert pair == cellweave.study.evaluate(study).best != ["auto", "A12"]
    tab.press("g u")
    expect(tab["#gallery"]).to_have_attribute("data-level", "2")
    expect(tab["#gallery"]).to_have_attribute("data-cells", "3")
    expect(tab["#gallery"]).to_contain_text("10 µm")
    tab.page.get_by_label("Colour by").select_option("verdict")
    tab.press("ArrowRight")
    assert tab.look("#gallery") == "gel/c"  # the largest
    tab.press("r")
    expect(tab["#legend"]).to_contain_text("rejected1")
    tab.press("v")
    tab.rest()
    tab.reload()
    assert tab.recipes() == pair
    with read_report(browser, study) as page:
        expect(section(page, "Shape")).to_contain_text("2 that have no verdict yet and no flag")
    cells = pd.read_csv(study.folder / "report/cells.csv")
    assert cells[["stack", "recipe"]].to_numpy().tolist() == [
        [s, r] for s in ("gel/a", "gel/b & <i>") for r in pair
    ]


def test_a_note_goes_to_the_stack_just_judged_and_is_saved_as_it_is_typed(open_tab, study):
    tab = open_tab("verdicts")
    first = tab.look()
    tab.press("Shift+I n")
    tab.page.keyboard.type("faint edge\nreimage this <script>=1+1")
    tab.reload()
    tab.choose(first)
    expect(tab.note).to_have_value("faint edge\nreimage this <script>=1+1")
    tab.rest()
    assert notes(study) == {first: "faint edge\nreimage this <script>=1+1"}
    assert given(study) == {(first, "auto"): "inaccurate", (first, "A12"): "inaccurate"}

    tab.press("ArrowRight")
    second = tab.judge("Shift+U")
    third = tab.judge("Shift+N x Escape n y")
    assert tab.look() == second
    tab.press("Escape")
    assert tab.look() == third
    expect(tab["#saved"]).to_have_text("Saved")
    assert (notes(study)[second], notes(study)[third]) == ("y", "x")


def test_a_note_is_not_called_saved_until_it_is(open_tab, study):
    tab = open_tab("verdicts", refused=503)
    stack = tab.judge("u")
    tab.page.route("**/note", lambda route: route.fulfill(status=503))
    tab.judge("n o k Escape u")
    expect(tab["#saved"]).to_have_text("A note is not saved")
    tab.page.unroute("**/note")
    tab.reload()
    expect(tab["#saved"]).to_have_text("Saved")
    assert notes(study) == {stack: "ok"}


def test_notes_from_two_tabs_are_both_kept(open_tab, study):
    tab = open_tab("verdicts", refused=409)
    stack = tab.look()
    study.add_verdicts([Verdict(stack, None, None, "from elsewhere")])
    tab.judge("n x")
    expect(tab.note).to_have_value("from elsewhere\nx")
    assert notes(study) == {stack: "from elsewhere\nx"}


def test_withdrawing_and_undoing_keep_the_note(open_tab, study):
    tab = open_tab("verdicts")
    stack = tab.judge("i n d i m Escape Shift+R")
    assert set(study.verdicts().query("stack == @stack")["verdict"]) == {"rejected"}
    tab.choose(stack)
    tab.judge("Backspace")
    assert (given(study), notes(study)) == ({(stack, "auto"): "inaccurate"}, {stack: "dim"})
    tab.judge("Backspace")
    assert (given(study), notes(study)) == ({}, {stack: "dim"})
    tab.reload()
    tab.judge("Control+z z z")
    expect(tab.toast).to_have_text(f"Undone: the rejection of {stack}")
    assert (given(study), notes(study)) == ({(stack, "auto"): "inaccurate"}, {stack: "dim"})
    tab.judge("z z")
    expect(tab.button("Undo")).to_be_disabled()
    assert (given(study), notes(study)) == ({}, {})
    tab.judge("y y")
    expect(tab.note).to_have_value("dim")
    assert given(study) == {(stack, "auto"): "inaccurate"}


def test_a_double_click_is_one_verdict_and_quick_keys_stop_at_the_picture(open_tab, study):
    tab = open_tab("verdicts")
    stack = tab.look()
    tab.button("Usable").dblclick(delay=60)
    tab.rest()
    assert given(study) == {(stack, "auto"): "usable"}
    # All in one moment, as no machine is too busy for that.
    send = "key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    tab.page.evaluate(f"[...'mii'].forEach({send})")
    expect(tab.toast).to_contain_text("Not judged")
    assert given(study) == {(stack, "auto"): "usable", (stack, "A12"): "missed"}


def test_an_empty_mask_says_why_not_and_the_rows_keep_their_order(open_tab, study, run_again):
    run_again({"gel/edge": 34})
    tab = open_tab("verdicts", refused=400)
    assert tab.judge("ArrowDown u") == "gel/edge"
    expect(tab.toast).to_have_text("The mask of A12 is empty, so it counts as missed.")
    expect(tab["#saved"]).to_have_text("Not saved")
    tab.judge("ArrowUp i")
    for _ in range(3):
        tab.judge("i u")
    tab.reload()
    assert tab.recipes() == ["auto", "A12"]
    tab.page.get_by_label("Recipe 1").select_option("A22")
    tab.rest()
    tab.reload()
    assert tab.recipes() == ["A22", "A12"]


def test_judging_on_until_none_is_left_changes_no_verdict(open_tab, study, run_again):
    study.add_verdicts(
        Verdict(stack, recipe, "inaccurate") for stack in ("gel/a", "gel/c") for recipe in ("auto", "A12")
    )
    study.add_verdicts([Verdict("gel/b & <i>", "auto", "inaccurate")])
    before = given(study)
    run_again({"gel/a2": 18, "gel/d": 20})
    tab = open_tab("verdicts")
    for key in ["Shift+U"] * 4 + ["m"]:
        tab.judge(key)
    expect(tab.toast).to_contain_text("Nothing is left to judge")
    new = [
        ("gel/b & <i>", "A12"),
        *((stack, recipe) for stack in ("gel/a2", "gel/d") for recipe in ("auto", "A12")),
    ]
    assert given(study) == before | dict.fromkeys(new, "usable")


# A study that changes


def test_work_follows_its_pixels_through_a_rename(open_tab, study, run_again, tmp_path):
    tab = open_tab("outlines")
    tab.name("Ann")
    outlined = tab["#drawing-name"].inner_text()
    tab.click(SQUARE)
    tab.press("v")
    tab.choose("gel/a")
    tab.judge("i n x Escape")
    names = {"gel/a": "gel/c", "gel/b & <i>": "new", "gel/c": "gel/a"}
    rows = "".join(f"stacks/{old}.ome.tif,{new},gel\n" for old, new in names.items())
    (tmp_path / "sheet.csv").write_text("file,name,group\n" + rows, encoding="utf-8")
    run_again(source="sheet.csv", overwrite=True)
    tab.judge("m")  # on the page from before the run
    expect(tab["#stacks"]).to_contain_text("new")
    assert given(study) == {("gel/c", "auto"): "inaccurate", ("gel/c", tab.recipes()[1]): "missed"}
    assert notes(study) == {"gel/c": "x"}
    assert [outline.stack for outline in study.outlines()] == [names[outlined]]
    assert not cellweave.study.evaluate(study).notices


def test_a_run_while_the_page_is_open(open_tab, study, run_again):
    tab = open_tab("verdicts", refused=409)
    stack = tab.look()
    run_again({stack: 10, "glass/new": 12})
    tab.press("u u")
    expect(tab["#counts"]).to_have_text("4 stacks · 2 groups")
    assert tab.look() == stack and not given(study)
    tab.choose("glass/new")
    tab.judge("Shift+U")
    assert set(given(study)) == {("glass/new", "auto"), ("glass/new", "A12")}

    tab.press("o")
    tab.name("Ann")
    run_again({tab["#drawing-name"].inner_text(): 22})
    tab.click(SQUARE)
    expect(tab.toast).to_contain_text("a run has changed or removed the image")
    assert not list(study.outlines()) and study.left_out().empty
    run_again({"glass/newer": 13})
    tab.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(tab["#sample"]).to_contain_text("glass/newer")


def test_a_sheet_imported_again_spares_later_verdicts_and_changed_images(open_tab, study, run_again, cli):
    cellweave.study.report(study)
    sheet = study.folder / "verdicts-auto-A12.csv"
    pd.read_csv(sheet).assign(auto="usable", mine="kept").to_csv(sheet, sep=";", index=False)
    cellweave.study.evaluate(study, verdicts=sheet)
    tab = open_tab("verdicts")
    tab.choose("gel/a")
    tab.judge("ArrowUp i n x Escape")
    run_again({"gel/c": 22, "gel/d": 20})
    cellweave.study.report(study)
    rows = pd.read_csv(sheet, sep=";", keep_default_na=False)[["stack", "auto", "mine"]].to_numpy().tolist()
    assert rows[2:] == [["gel/c", "usable", "kept"], ["gel/c", "", ""], ["gel/d", "", ""]]
    said = cli("study", "evaluate", study.folder, "--verdicts", sheet).stdout
    assert "line 2: the verdict of gel/a was changed later" in said
    assert "line 4: the row of gel/c is about an earlier image" in said
    assert given(study) == {("gel/a", "auto"): "inaccurate", ("gel/b & <i>", "auto"): "usable"}
    assert notes(study) == {"gel/a": "x"}


# Outlines


def test_outlines_by_mouse_and_keyboard(open_tab, study):
    tab, masks = open_tab("outlines"), []
    tab.page.on("request", lambda sent: "recipe=" in sent.url and masks.append(sent.url))
    for rater in ("<b>Ann</b>", "Bo"):
        tab.name(rater)
        expect(tab["#drawing-note"]).to_be_empty()
        expect(tab.button("XY")).to_have_attribute("aria-pressed", "true")
        tab.click(SQUARE)
        expect(tab.button("XZ")).to_have_attribute("aria-pressed", "true")
        expect(tab["#accuracy"]).to_contain_text("1 outlined view")
    expect(tab["#accuracy"]).to_contain_text("mean Dice1.000")
    tab.press("Space" + " ArrowRight" * 6 + " Space" + " ArrowDown" * 5 + " Space Enter")
    expect(tab["#accuracy"]).to_contain_text("2 outlined views")
    square, _, triangle = study.outlines()
    assert (square.rater, triangle.view, len(triangle.polygon)) == ("<b>Ann</b>", "xz", 3)
    assert np.mean(square.polygon, axis=0) == pytest.approx((20, 16), abs=0.5)
    # The side view is stretched on the screen, but stored on its own grid.
    width, depth = np.ptp(triangle.polygon, axis=0)
    assert width * 0.5 / depth == pytest.approx(6 / 5, rel=0.03)
    assert not masks


def test_an_outline_is_traced_adjusted_deleted_and_brought_back(open_tab, study):
    tab = open_tab("outlines")
    tab.name("Ann")
    tab.drag(TRACE)
    expect(tab.button("XZ")).to_have_attribute("aria-pressed", "true")
    (traced,) = study.outlines()
    tab.button("XY").click()
    expect(tab["#drawing-note"]).to_contain_text("Drag a point")
    tab.drag([(800, 500), (900, 600)])
    (adjusted,) = study.outlines()
    assert adjusted.inside.sum() > traced.inside.sum() > 50
    tab.button("Delete").click()
    tab.rest()
    assert not list(study.outlines())
    tab.reload()
    for key, outline in [("Control+z", adjusted), ("z", traced), ("y", adjusted)]:
        tab.press(key)
        tab.rest()
        assert [found.polygon for found in study.outlines()] == [outline.polygon]


def test_a_rater_who_draws_at_once_outlines_what_is_on_screen(open_tab, study):
    tab = open_tab("outlines")
    tab.page.get_by_label("Rater").press_sequentially("Ann")
    tab.click(SQUARE)
    assert [len(outline.polygon) for outline in study.outlines()] == [4]
    tab["#sample li"].last.click()
    tab.rest()
    stack = tab["#drawing-name"].inner_text()
    tab.page.get_by_label("Rater").fill("Bo")
    tab.drag(TRACE)
    assert study.outlined().query("rater == 'Bo'").to_numpy().tolist() == [[stack, "xy", "Bo"]]


def test_points_survive_undo_another_view_a_reload_and_a_slip(open_tab, study):
    tab = open_tab("outlines")
    tab.name("Ann")
    tab.drag([(600, 300), (612, 300), (612, 312), (601, 310)])
    assert not list(study.outlines())
    tab.click([(120, -120), (120, 120), (0, 200)])
    tab.press("Control+z n")
    expect(tab.button("XZ")).to_have_attribute("aria-pressed", "true")
    expect(tab["#saved"]).to_have_text("An outline is not closed")
    tab.press("p")
    tab.reload()
    expect(tab.page.get_by_label("Rater")).to_have_value("Ann")
    tab.press("Enter")
    expect(tab["#saved"]).to_have_text("Saved")
    assert [(outline.view, len(outline.polygon)) for outline in study.outlines()] == [("xy", 3)]
    tab.rest()
    tab.drag(TRACE[:3])  # half way round
    expect(tab["#saved"]).to_have_text("An outline is not closed")
    assert len(study.outlined()) == 1


def test_outlined_stacks_stay_in_the_sample_when_stacks_are_added(open_tab, study, run_again):
    run_again(per_group=3)
    study.add_outlines(
        Outline(stack, "xy", "Ann", np.pad(np.ones((16, 14), bool), [(8, 8), (6, 20)]))
        for stack in study.stacks()["stack"]
    )
    run_again({f"gel/new{width}": width for width in (4, 17, 18, 19, 30)})
    assert study.get("per_group") == 3
    tab = open_tab("outlines")
    tab.name("Ann")
    expect(tab["#sample .dot.good"]).to_have_count(3)
    expect(tab["#sample .chip"].filter(has_not_text="outlined")).to_have_count(3)
    tab.choose("gel/c")
    expect(tab["#drawing-note"]).to_contain_text("came from a file")
    tab.press("Delete")
    expect(tab["#sample .dot.good"]).to_have_count(2)


# Names and the report


def test_long_names_other_scripts_and_ten_groups(open_tab, study, run_again, browser):
    groups = [
        "10 µM",
        "Kontrolle ü",
        "対照群",
        *(f"collagen gel of the second batch, dose {n}" for n in range(6)),
    ]
    stem = "2026-03-14_hBMSC_passage4_actin_DAPI_63x_position_"
    run_again({f"{group}/{stem}{n}": 8 + 2 * at + n for at, group in enumerate(groups) for n in (1, 2)})
    study.add_outlines(
        Outline(stack, "xy", "Ann", np.ones((32, 40), bool)) for stack in study.stacks()["stack"]
    )
    tab = open_tab("verdicts")
    cut_off = "elements => elements.filter(element => element.scrollWidth > element.clientWidth).length"
    assert not tab["#stacks .name"].evaluate_all(cut_off)
    tab.press("/")
    tab.page.keyboard.type("10 μm TION_2")
    expect(tab["#stacks .name"]).to_have_text([f"10 µM/{stem}2"])
    assert not given(study)
    with read_report(browser, study) as page:
        assert not page.locator(".scroll").evaluate_all(cut_off)
        expect(section(page, "Accuracy").locator("tr")).to_have_count(12)
        labels = section(page, "Shape").locator("svg").first.locator("text:has(title)")
        assert len(set(labels.evaluate_all("all => all.map(text => text.firstChild.data)"))) == 10
    # With a letter in no font, "?" takes the place of the box. Chromium brings a font with µ and ü.
    assert not missing_letters("µü") and missing_letters("\u0378")
    drawn = [lettering(letter, 30, "white").tobytes() for letter in "µü?\u0378"]
    assert len(set(drawn)) == 3 and drawn[2] == drawn[3]


def test_the_report_names_what_it_leaves_out(study, run_again, browser):
    study.add_verdicts(
        [
            Verdict("gel/a", None, "rejected", "bleached"),
            Verdict("gel/b & <i>", "auto", "inaccurate", "two\n<b>lines</b>"),
            Verdict("gel/c", "auto", "usable", "fine"),
        ]
    )
    run_again({"gel/c": 22})
    with read_report(browser, study) as page:
        expect(page.locator(".notice")).to_have_text(
            "Work on gel/c is kept but left out: the image has changed."
        )
        for title, row in {
            "Rejected stacks": "gel/a gel bleached",
            "Cells that are not measured": "gel/b & <i> gel inaccurate",
            "Outlines and verdicts that do not count": "gel/c usable for auto the image has changed",
            "Notes": "gel/b & <i> gel two <b>lines</b>",
            "Verdicts": "auto gel 3 1 0 1 0 1 between 0.000 and 0.333",
        }.items():
            assert re.sub(r"\s+", " ", section(page, title).locator("tr").nth(1).inner_text()) == row
        expect(section(page, "Verdicts").locator("th").nth(2)).to_have_text("imaged")
