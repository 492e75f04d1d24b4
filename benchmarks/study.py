"""Time and memory of a study of 10 and of 1,253 small stacks, and the same study killed halfway."""

import tempfile
from pathlib import Path

import numpy as np
from running import command

from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.simulate.single_cell import FAULTS, KINDS, VOXEL_SIZE, single_cell
from cellweave.study import Study


def untimed_tables(folder):
    study = Study(folder)
    return study.results().drop(columns=["search_seconds", "steps_seconds"]), study.stacks().drop(
        columns="peak_mb"
    )


with tempfile.TemporaryDirectory() as scratch:
    rng = np.random.default_rng(0)
    for count in (10, 1253):
        stacks, study = Path(scratch, f"stacks{count}"), Path(scratch, f"study{count}")
        for number in range(count):
            path = stacks / f"group{number % 10}" / f"cell{number}.ome.tif"
            path.parent.mkdir(parents=True, exist_ok=True)
            cell = single_cell(KINDS[number % 3], [FAULTS[number % 6]], rng, (12, 48, 48))
            write_ome_tiff(path, cell.actin, "ZYX", VOXEL_SIZE)
        seconds, _, peak, _ = command("study", "run", stacks, "--out", study)
        print(f"{count} stacks: run {seconds:.0f} s, {peak:.2f} GB;", end=" ")
        print("report {0:.0f} s, {2:.2f} GB".format(*command("study", "report", study)))
    again = Path(scratch, "again")
    command("study", "run", stacks, "--out", again, limit=seconds / 2)
    left = Study(again).waiting()
    command("study", "run", stacks, "--out", again)
    same = all(a.equals(b) for a, b in zip(untimed_tables(study), untimed_tables(again), strict=True))
    print(f"killed with {left} stacks to go, then restarted: {'the same' if same else 'DIFFERENT'} tables")
