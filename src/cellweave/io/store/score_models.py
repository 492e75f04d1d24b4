"""Files that hold a model of the published score."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellweave.errors import InputError, reading_stored
from cellweave.io.store.output import check_file, write_record
from cellweave.io.store.records import read_record
from cellweave.quality.published.metrics import NAMES
from cellweave.quality.published.score import ScoreModel, published_models

FORMAT = 1

ScoreModelLike = str | os.PathLike[str] | ScoreModel


def read_score_model(model: ScoreModelLike) -> ScoreModel:
    """Return a published model by its name, or the first model in a file."""
    if isinstance(model, ScoreModel):
        return model
    if published := published_models().get(str(model).lower().replace("-", "_")):
        return published
    path = Path(model).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no score model {str(model)!r}. "
            "Give tissue, cell_culture, or a file from `cellweave calibrate`."
        )
    with reading_stored(path):
        stored = json.loads(path.read_bytes())
        if "models" not in stored:
            raise InputError(f"{path} is not a score model. Give a file that `cellweave calibrate` wrote.")
        if {"format", "checksum"} & set(stored):  # the published models' own file has neither
            stored = read_record(path, FORMAT)
        if tuple(stored["metric_order"]) != NAMES:
            raise InputError(f"{path} is for other metrics. Give a file that `cellweave calibrate` wrote.")
        return ScoreModel.from_record(next(iter(stored["models"].values())))


def check_model_output(path: Path, overwrite: bool) -> None:
    """Raise an InputError unless a model can be saved at `path`. Only an earlier model is ever replaced."""

    def read_own(file: Path) -> None:
        read_record(file, FORMAT)  # a published model has no checksum, and is not ours to replace
        read_score_model(file)

    check_file(path, read_own, "score model from `cellweave calibrate`", overwrite)


def write_score_model(path: Path, model: ScoreModel, origin: Mapping[str, Any]) -> None:
    """Save a model in the layout of the published ones, whole or not at all."""
    numbers = {name: values.tolist() for name, values in asdict(model).items()}
    record = {"format": FORMAT, **origin, "metric_order": NAMES, "models": {"calibrated": numbers}}
    write_record(path, record)
