"""The verdict sheet that a study offers. Its column `seen` ties a row to the image and masks of a mosaic."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cellweave.errors import InputError
from cellweave.io.sheets.verdicts import append_rows, read_rows
from cellweave.io.store.tables import write_table
from cellweave.isolation.recipes import RECIPES
from cellweave.progress import say
from cellweave.study.store import Study
from cellweave.words import counted

_IMAGE_DIGITS, _MASK_DIGITS = 10, 6


@dataclass(frozen=True)
class Seen:
    """The first digits of the digests of an image and of its masks."""

    name: str
    """A checksum of the stack's name. It tells a rename from a cell that was copied to another row."""
    image: str
    masks: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Seen:
        if not (match := re.fullmatch(r"name:(\w+) image:(\w+)((?: \w+:\w+)*)", text)):
            raise InputError(
                f"{text!r} is not what cellweave wrote under 'seen'. Restore it, or empty the cell."
            )
        return cls(match[1], match[2], dict(pair.split(":") for pair in match[3].split()))

    def text(self, recipes: Sequence[str]) -> str:
        masks = (f"{recipe}:{self.masks[recipe]}" for recipe in recipes)
        return " ".join([f"name:{self.name}", f"image:{self.image}", *masks])

    def find(self, state: Mapping[str, Seen], name: str, *recipes: str | None) -> str | None:
        """Return the stack that has this image and these recipes' masks: `name`, unless it was renamed."""

        def fits(now: Seen) -> bool:
            masks = (self.masks[recipe] == now.masks[recipe] for recipe in recipes if recipe in self.masks)
            return now.image == self.image and all(masks)

        if name in state and state[name].name != self.name:
            raise InputError(f"'seen' is that of another stack than {name}. Restore it, or empty the cell.")
        if name in state and fits(state[name]):
            return name
        return next((stack for stack, now in state.items() if fits(now)), None)


def present_state(study: Study) -> dict[str, Seen]:
    """Return what there is to see of each stack now."""
    state: dict[str, Seen] = {}
    for stack, recipe, image, mask in study.digests().itertuples(index=False):
        name = f"{zlib.crc32(stack.encode()):08x}"
        state.setdefault(stack, Seen(name, image[:_IMAGE_DIGITS], {})).masks[recipe] = mask[:_MASK_DIGITS]
    return state


def offer_sheet(study: Study, recipes: Sequence[str]) -> None:
    """Write a blank sheet if there is something to judge, or add new and changed stacks to the one there."""
    state, path = present_state(study), _sheet_path(study.folder, recipes)
    blank = study.stacks()[["stack", "group"]].assign(**dict.fromkeys([*recipes, "note"], ""))
    blank["seen"] = [state[stack].text(recipes) for stack in blank["stack"]]
    if path.exists():
        try:
            _extend(path, blank, state, recipes)
        except (InputError, OSError) as error:
            say(f"{path} was not brought up to date: {error} Rename it to get a new one.")
    elif ((verdicts := study.verdicts())[verdicts["recipe"].isin(recipes)]["verdict"] == "").any():
        write_table(path, blank)
        say(f"Wrote {path}, to fill in while you page through the mosaics.")


def _sheet_path(folder: Path, recipes: Sequence[str]) -> Path:
    """The order of the recipes changes with the verdicts, and the sheet stays the same."""
    same = (path for path in folder.glob("verdicts-*.csv") if set(path.stem.split("-")[1:]) == set(recipes))
    return next(same, folder / f"verdicts-{'-'.join(recipes)}.csv")


def _extend(path: Path, blank: pd.DataFrame, state: Mapping[str, Seen], recipes: Sequence[str]) -> None:
    listed = {
        Seen.parse(row["seen"]).find(state, row.get("stack", ""), *recipes)
        if "seen" in row
        else row.get("stack")
        for row in (row.cells for row in read_rows(path, RECIPES).rows)
    }
    if len(missing := blank[~blank["stack"].isin(listed)]):
        append_rows(path, missing)
        say(f"Added {counted(len(missing), 'rows')} to {path}, for stacks that are new or have changed.")
