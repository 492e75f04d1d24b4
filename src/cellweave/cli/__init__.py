"""The command line. Each command is a thin call into the public function of the same name.

Modules here import nothing heavy at the top: `cellweave.<function>` is loaded when it is called.
"""

import functools
import gc
import glob
import importlib
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cellweave.cli import study
from cellweave.cli.batch import batch
from cellweave.cli.compose import compose
from cellweave.cli.demo import demo
from cellweave.cli.export import export
from cellweave.cli.info import info
from cellweave.cli.isolate import isolate
from cellweave.cli.measure import measure
from cellweave.cli.other_models import models, planes
from cellweave.cli.review import review
from cellweave.cli.score import calibrate, compare, score
from cellweave.cli.segment import segment
from cellweave.cli.train import train
from cellweave.errors import InputError

COMMANDS: list[Callable[..., None]] = [
    demo,
    info,
    segment,
    compose,
    planes,
    models,
    isolate,
    batch,
    score,
    compare,
    calibrate,
    measure,
    export,
    review,
    train,
]


class _Commands(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """On Windows typer expands every pattern, even a quoted one that an option wants as it is."""
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"cellweave {version('cellweave')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find, measure and review cells in 3D microscope images."""


@functools.cache
def _load(package: str, name: str) -> None:
    """Import a command's function. Collecting garbage among all the new modules would cost it 0.7 s."""
    gc.disable()
    getattr(importlib.import_module(package), name, None)
    gc.freeze()
    gc.enable()


def _expanded(value: Any, patterns: bool) -> Any:
    """Do for paths what the shells of Windows do not: expand ~, and the patterns in a list of files."""
    if isinstance(value, Path):
        return Path(os.path.expanduser(value))  # noqa: PTH111 (pathlib refuses a name such as ~draft)
    if not (isinstance(value, list) and all(isinstance(item, Path) for item in value)):
        return value
    paths: list[Path] = []
    for path in (_expanded(item, patterns) for item in value):
        matches = glob.glob(str(path), recursive=True) if patterns and not os.path.lexists(path) else []  # noqa: PTH207
        paths += map(Path, sorted(matches) or [path])
    return paths


def as_command(function: Callable[..., None], package: str = "cellweave") -> Callable[..., None]:
    """Show progress on stderr while `function` runs, and turn bad input into one message and exit 2."""

    @functools.wraps(function)
    def run(**options: Any) -> None:
        from cellweave.progress import show_progress

        if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows takes few characters
            sys.stdout.reconfigure(errors="backslashreplace")
        _load(package, function.__name__)
        # A batch takes its groups from its patterns, so it expands them itself.
        options = {name: _expanded(value, patterns=function is not batch) for name, value in options.items()}
        try:
            with show_progress():
                function(**options)
        except InputError as error:
            typer.echo(f"Error: {error.message}", err=True)
            raise typer.Exit(2) from None
        except OSError as error:
            if error.filename is None:
                raise
            cure = "Check the path, its permissions, and that no other program has it open."
            typer.echo(f"Error: Could not use {error.filename}: {error.strerror}. {cure}", err=True)
            raise typer.Exit(2) from None

    return run


for _command in COMMANDS:
    app.command()(as_command(_command))

_study = typer.Typer(no_args_is_help=True, help="Segment and validate many stacks of one cell each.")
for _command in (study.run, study.evaluate, study.report, study.masks):
    _study.command()(as_command(_command, "cellweave.study"))
app.add_typer(_study, name="study")
