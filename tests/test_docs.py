"""The manual's examples run, its links lead somewhere, and its reference matches the product."""

import doctest
import inspect
import re
import runpy
import shlex
import shutil
import signal
import threading
import webbrowser
from pathlib import Path

import httpx
import numpy as np
import pytest
import typer
from threadpoolctl import threadpool_limits

import cellweave
from cellweave.cli import app
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.simulate.optics import Microscope
from cellweave.simulate.single_cell import VOXEL_SIZE, single_cell
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue
from cellweave.threads import limit_threads

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in sorted(PAGES.items())}
BLOCK = re.compile(r"^(?:<!-- (not run|file): (.+?) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(command=None, name="cellweave"):
    command = command or typer.main.get_command(app)
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


COMMANDS = dict(commands())
PUBLIC = {name: getattr(cellweave, name) for name in cellweave.__all__ if name != "study"}
PUBLIC |= {f"study.{name}": getattr(cellweave.study, name) for name in cellweave.study.__all__}


def options(command):
    return {name for param in command.params for name in param.opts + param.secondary_opts if "--" in name}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The files that the examples name."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)

    def save(name, pixels, axes="ZYX", channels=()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_ome_tiff(folder / name, pixels.astype(np.uint16), axes, VOXEL_SIZE, *channels)

    specimen = simulate((40, 64, 64), Tissue(diameter=18), Stains(), Microscope(z_step=2), seed=3)
    for name in ("embryo", "second", "demo/tissue"):
        save(f"{name}.ome.tif", (specimen.image[:2] * 1000 + 100).clip(0), "CZYX", [["DAPI", "Ecad"]])
    for name in ("labels", "truth", "xy", "xz", "yz"):
        save(f"{name}.tif", specimen.cells)
    for name in ("nuclei", "nuclei-xy"):
        save(f"{name}.tif", specimen.nuclei)
    for group, practice in (("gel", "flat"), ("glass", "spindle")):
        cell = single_cell("flat", (), rng, (16, 64, 64))
        for name in (f"stacks/{group}/cell01.tif", f"practice/stacks/{practice}/cell01.ome.tif"):
            save(name, np.stack([cell.actin, cell.nucleus]), "CZYX", [["actin", "DAPI"]])
        for name in (f"outlines/ann/{group}", f"practice/outlines/ann/{practice}"):
            save(f"{name}__cell01_xy.tif", cell.truth.max(0), "YX")
    cellweave.segment(folder / "embryo.ome.tif", nucleus=0, membrane=1, out=folder / "result")
    return folder


def look_and_press_ctrl_c(address):
    try:
        httpx.get(address, trust_env=False, timeout=60).raise_for_status()
    finally:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture
def one_core():
    """On inputs this small, starting workers and threads takes longer than the work."""
    with limit_threads(1), threadpool_limits(1):
        yield


def shorten_training(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("cellweave.api.train.STEPS", 2)
    monkeypatch.setattr("cellweave.learning.adapting.STEPS", 2)


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if re.search("```(sh|python)", text)])
def test_the_examples_run(page, inputs, cli, one_core, tmp_path, monkeypatch):
    left_out = ["result"] if "--out result\n" in TEXTS[page] else []
    shutil.copytree(inputs, tmp_path, ignore=lambda *_: left_out, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(webbrowser, "open", look_and_press_ctrl_c)
    if "cellweave train " in TEXTS[page]:
        shorten_training(monkeypatch)
    monkeypatch.setattr("cellweave.api.demo_experiment._SIDE", 30)
    monkeypatch.setattr("cellweave.api.demo_experiment._REPLICATES", (1,))
    for mark, name, language, code in BLOCK.findall(TEXTS[page]):
        if mark == "file":
            Path(name).write_text(code)
        elif language == "python":
            program = compile(code, page, "exec")
            if not mark:
                exec(program, {})
        elif language == "sh" and not mark:
            for line in code.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "cellweave"
                done = cli(*arguments)
                assert done.exit_code == 0, f"{line}\n{done.stderr}"


@pytest.mark.parametrize("name", [*filter(lambda n: inspect.isfunction(PUBLIC[n]), PUBLIC), "Result"])
def test_each_public_function_has_an_example_that_runs(name, inputs, one_core, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "inputs"))
    if name == "train":
        shorten_training(monkeypatch)
    tests = doctest.DocTestFinder().find(PUBLIC[name], name, globs={"cellweave": cellweave, "np": np})
    assert any(test.examples for test in tests)
    for test in tests:
        assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed


@pytest.mark.parametrize("page", TEXTS)
def test_commands_and_options_that_are_named_exist(page):
    text = TEXTS[page].replace("\\\n", "")
    for name, rest in re.findall(
        r"(?:^|`)(cellweave(?: study)? [a-z]+)(.*?)(?:`|$)", without_prose(text), re.M
    ):
        assert set(re.findall(r"--[\w-]+", rest)) <= options(COMMANDS[name])
    if page != "3dcellcomposer":  # which lists that program's options too
        known = {"--help"}.union(*map(options, COMMANDS.values()))
        for script in [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("training/*.py")]:
            known.update(re.findall(r'"(--[\w-]+)"', script.read_text(encoding="utf-8")))
        assert set(re.findall(r"`(--[\w-]+)", text)) <= known


def without_prose(text):
    blocks = [code for _, _, language, code in BLOCK.findall(text) if language == "sh"]
    return "\n".join(blocks + re.findall(r"`[^`\n]+`", BLOCK.sub("", text)))


@pytest.mark.parametrize("page", TEXTS)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_reference_has_each_command_as_it_is():
    page = runpy.run_path(str(ROOT / "docs/scripts/commands.py"))["page"]()
    assert TEXTS["commands"].strip() == page, "run `make docs`"
    sections = re.split(r"^## `", page.partition("## Shared options")[0], flags=re.MULTILINE)[1:]
    leaves = {name: command for name, command in COMMANDS.items() if not hasattr(command, "commands")}
    for (name, command), section in zip(leaves.items(), sections, strict=True):
        assert section.startswith(name)
        assert options(command) <= set(re.findall(r"--[\w-]+", section))
        assert all(item.help in page or item.help.startswith("As in ") for item in command.params)


def test_the_reference_has_each_public_name_with_its_arguments():
    for name, value in PUBLIC.items():
        if inspect.isfunction(value):
            parameters = inspect.signature(value).parameters.values()
            name += f"({', '.join(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)})"
        assert f"`{name}`" in TEXTS["python"] or f"`{name}(" in TEXTS["python"]


def test_the_reference_has_each_column_and_field(inputs):
    cell = cellweave.isolate(inputs / "stacks/gel/cell01.tif", channel="actin", nucleus="DAPI")
    tissue = cellweave.read_result(inputs / "result")
    plane = cellweave.measure(tissue.cells[:1], voxel_size=(1, 1, 1))
    names = {*cell.table, *plane.table, *tissue.table, *tissue.contacts, *tissue.run}
    names = {re.sub("DAPI|Ecad|actin", "NAME", name) for name in names}
    assert {name for name in names if f"`{name}`" not in TEXTS["files"]} == set()
