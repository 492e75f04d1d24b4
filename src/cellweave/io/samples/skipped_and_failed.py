"""What a run over many images leaves for its user: the files that it left out, and a sheet to mend."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from cellweave.io.naming.file_sets import readable
from cellweave.io.samples.sample import Listing, Sample
from cellweave.io.store.output import is_own_file, own_file
from cellweave.io.store.tables import write_table

SKIPPED, SHEET = "skipped.csv", "samples.csv"

_COLUMN_OF_OPTION = {"voxel-size": "voxel_z, voxel_y and voxel_x"}


def skipped_table(listing: Listing) -> pd.DataFrame:
    rows = [(readable(str(path)), reason) for path, reason in listing.skipped.items()]
    return pd.DataFrame(rows, columns=["file", "reason"])


def write_accounts(out: Path, listing: Listing, failed: Collection[str], stains: Sequence[str]) -> None:
    """Save the list of skipped files and, if images failed, a sample sheet that lists the same images."""
    if listing.skipped or is_own_file(out / SKIPPED):
        with own_file(out / SKIPPED) as path:
            write_table(path, skipped_table(listing))
    # A sheet that the user has filled in stays as it is.
    if failed and not listing.sheet and (is_own_file(out / SHEET) or not (out / SHEET).exists()):
        rows = pd.DataFrame([_row(sample, listing) for sample in listing.samples])
        empty = dict.fromkeys(["voxel_z", "voxel_y", "voxel_x", "axes", *stains], "")
        with own_file(out / SHEET) as path:
            write_table(path, rows.assign(**empty))


def _row(sample: Sample, listing: Listing) -> dict[str, str]:
    file, scene = listing.origins[sample.name]
    return {"name": sample.name, "group": sample.group, "file": readable(str(file)), "scene": scene}


def cure_alone(message: str, out: Path, listing: Listing) -> str:
    """Add how to mend one image, to a message that names an option, which would apply to all images."""
    sheet = listing.sheet or out / SHEET
    rerun = "run the same command again" if listing.sheet else "run again with that sheet as the source"
    if option := re.search(r"--(voxel-size|axes|scene)\b", message):
        column = _COLUMN_OF_OPTION.get(option[1], option[1])
        cure = f"That option applies to all images. For this one alone, fill in {column} in its row of"
    elif re.search(r"has no channel|channels named", message):
        cure = "To use another channel in this image alone, name it in its row of"
    elif "a pattern" in message:
        cure = "A pattern can also stand in the column file of"
    else:
        return readable(message)
    return readable(f"{message} {cure} {sheet}, and {rerun}.")
