"""A result's record of its image."""

import hashlib
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import cellweave
from cellweave.io.store.provenance import describe_input

WELLS = ("A/1", "A/2", "B/1")


@pytest.fixture
def hashed(monkeypatch):
    """How often each file has been hashed."""
    counts, file_digest = Counter(), hashlib.file_digest

    def counting(stream, name):
        counts[Path(stream.name).resolve()] += 1
        return file_digest(stream, name)

    monkeypatch.setattr(hashlib, "file_digest", counting)
    return counts


def fingerprints(plate):
    return [describe_input(cellweave.open_image(plate, scene=n))["fingerprint"] for n in range(len(WELLS))]


def test_a_plate_in_one_file_is_hashed_once_for_all_positions_and_again_when_it_changes(tmp_path, hashed):
    plate = tmp_path.resolve() / "plate.ome.tif"
    with tifffile.TiffWriter(plate) as tif:
        for _ in WELLS:
            tif.write(np.zeros((24, 512, 512), np.uint8), metadata={"axes": "ZYX"})
    before, status = fingerprints(plate), plate.stat()
    assert hashed == {plate: 1}
    with plate.open("r+b") as file:
        file.seek(100_000)
        file.write(b"\1")
    os.utime(plate, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))
    assert not set(fingerprints(plate)) & set(before)
    assert hashed == {plate: 2}


def test_a_position_of_a_zarr_plate_hashes_only_its_own_files(tmp_path, hashed):
    plate = tmp_path.resolve() / "plate.zarr"
    root = zarr.open_group(
        plate, mode="w", attributes={"ome": {"plate": {"wells": [{"path": w} for w in WELLS]}}}
    )
    axes = [{"name": name, "type": "space"} for name in "zyx"]
    for number, name in enumerate(WELLS, 1):
        well = root.create_group(name, attributes={"ome": {"well": {"images": [{"path": "0"}]}}})
        image = well.create_group(
            "0", attributes={"ome": {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}}
        )
        image.create_array("0", data=np.full((3, 8, 8), number, np.uint8))
    assert len(set(fingerprints(plate))) == len(WELLS)
    assert hashed == {file: 1 for well in WELLS for file in (plate / well / "0").rglob("*") if file.is_file()}
