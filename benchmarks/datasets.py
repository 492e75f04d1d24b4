"""Check a copy of the public data that datasets.toml lists, and read the suite of test images from it.

    python benchmarks/datasets.py DATA_FOLDER [--record]

A checksum covers the pixels' values, so it does not depend on how a file was saved.
--record writes datasets.csv.
"""

import argparse
import hashlib
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from cellweave.quality.reference import accuracy

SETS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
FILES = Path(__file__).with_suffix(".csv")


@dataclass(frozen=True)
class Case:
    """A test image, with its true labels as ZYX."""

    kind: str
    image: Path
    truth: np.ndarray
    roles: dict[str, str]
    voxel_size: tuple[float, ...] | None
    partial: bool
    seen: str

    def counted(self, labels):
        """Return the labels as ZYX, less those that lie mostly where partial labels say nothing."""
        labels = np.asarray(labels).reshape(self.truth.shape)
        if not self.partial:
            return labels
        known = np.bincount(labels.ravel(), self.truth.ravel() > 0)
        return labels * (2 * known > np.bincount(labels.ravel()))[labels]

    def accuracy(self, labels):
        return accuracy(self.truth, self.counted(labels))


def cases(data, kinds=()):
    """Yield the suite's cases from a data folder, or those of a CSV list.

    A list has the columns kind, stem and roles, and optionally voxel_size, partial and seen.
    """
    if data.is_dir():
        folder, rows = data, _suite()
    else:
        folder, rows = data.parent, pd.read_csv(data, keep_default_na=False, dtype=str).to_dict("records")
    for row in rows:
        if not kinds or row["kind"] in kinds:
            truth = tifffile.imread(folder / f"{row['stem']}.labels.ome.tif")
            yield Case(
                row["kind"],
                folder / f"{row['stem']}.image.ome.tif",
                truth.reshape(-1, *truth.shape[-2:]),
                dict(role.split("=") for role in row["roles"].split()),
                tuple(map(float, row.get("voxel_size", "").split())) or None,
                row.get("partial") in (True, "1"),
                row.get("seen", ""),
            )


def _suite():
    images = [Path(name) for name in pd.read_csv(FILES)["file"] if name.endswith(".image.ome.tif")]
    for folder, about in SETS.items():
        for path in images:
            name = path.name.removesuffix(".image.ome.tif")
            if path.parent == Path(folder) and name.startswith("test_") and "roles" in about:
                roles = about.get("roles_of", {}).get(name, about["roles"])
                own = {"kind": path.parent.name, "stem": f"{folder}/{name}", "roles": roles}
                yield {"seen": "no", **about, **own}


def describe(data, name):
    pixels = np.squeeze(tifffile.imread(data / name))
    checksum = hashlib.sha256(np.ascontiguousarray(pixels, "<f8")).hexdigest()[:16]
    return {"file": name, "shape": "x".join(map(str, pixels.shape)), "sha256": checksum}


def faults(data):
    """Return a line for each listed file that is missing or has other pixels."""
    found = []
    for row in pd.read_csv(FILES, dtype=str).to_dict("records"):
        if not (data / row["file"]).exists():
            found.append(f"{row['file']} is missing")
        elif describe(data, row["file"]) != row:
            found.append(f"{row['file']} has other pixels than the listed {row['shape']}")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--record", action="store_true")
    asked = parser.parse_args()
    if asked.record:
        paths = [path for folder in SETS for path in sorted((asked.data / folder).rglob("*.tif"))]
        rows = [describe(asked.data, path.relative_to(asked.data).as_posix()) for path in paths]
        pd.DataFrame(rows).to_csv(FILES, index=False, lineterminator="\n")
    elif wrong := faults(asked.data):
        sys.exit("\n".join(wrong))
    else:
        print("Every listed file is there, with the listed pixels.")
