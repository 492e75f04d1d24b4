"""Outlines, plane by plane, for Fiji's ROI manager and for QuPath."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from cellweave.surfaces.outlines import Polygon

_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a java.awt path


@dataclass(frozen=True)
class Outline:
    """One object in one plane."""

    name: str
    label: int
    time: int
    z: int
    colour: tuple[int, ...]
    polygons: list[Polygon]


def write_rois(path: Path, outlines: Iterable[Outline], is_series: bool) -> None:
    """Write a ZIP file of ImageJ ROIs. An outline with holes or several pieces is one composite ROI."""
    with zipfile.ZipFile(path, "w") as archive:
        for outline in outlines:
            rings = [ring for polygon in outline.polygons for ring in polygon]
            corners = np.concatenate(rings)
            (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
            roi = ImagejRoi(
                left=left, top=top, right=right, bottom=bottom, stroke_color=bytes([255, *outline.colour])
            )
            roi.name = f"{outline.name}{f'-t{outline.time + 1}' if is_series else ''}-z{outline.z + 1}"
            # Channel 0 means every channel, so the ROIs also fit the image, however many it has.
            roi.z_position, roi.t_position = outline.z + 1, outline.time + 1
            if len(rings) == 1:
                roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(corners)
                roi.integer_coordinates = (corners - (left, top)).astype(np.int32)
            else:
                steps = np.concatenate(list(map(_path_steps, rings)), dtype=np.float32)
                roi.roitype, roi.multi_coordinates, roi.shape_roi_size = ROI_TYPE.RECT, steps, len(steps)
            archive.writestr(f"{roi.name}.roi", roi.tobytes())


def _path_steps(ring: np.ndarray) -> np.ndarray:
    kinds = [_MOVE] + [_LINE] * (len(ring) - 1)
    return np.append(np.column_stack([kinds, ring]), _CLOSE)


def write_geojson(path: Path, outlines: Iterable[Outline]) -> None:
    """Write a feature per outline, in pixels, as QuPath writes its detections."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for i, outline in enumerate(outlines):
            closed = [
                [[ring[0].tolist(), *ring[::-1].tolist()] for ring in rings] for rings in outline.polygons
            ]
            feature = {
                "type": "Feature",
                "geometry": {
                    "type": "MultiPolygon" if closed[1:] else "Polygon",
                    "coordinates": closed if closed[1:] else closed[0],
                    "plane": {"c": -1, "z": outline.z, "t": outline.time},
                },
                "properties": {
                    "objectType": "detection",
                    "name": outline.name,
                    "color": outline.colour,
                    "measurements": {"label": outline.label},
                },
            }
            file.write((",\n" if i else "\n") + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")
