"""Voxel sizes and channel names, as each program writes them into a TIFF file."""

from dataclasses import replace
from typing import Any

import numpy as np
import tifffile

from cellweave.io.readers.micro_manager import plane_file_size
from cellweave.io.units import to_um
from cellweave.stack import Source

_COARSEST_PIXEL_UM = 50  # anything coarser in a plain TIFF is a screen's or a printer's resolution


def with_metadata(source: Source, tif: tifffile.TiffFile, page: tifffile.TiffPage) -> Source:
    """Return an image, whose first page is `page`, with what its file says in any form but OME-XML."""
    if tif.is_lsm:
        return _lsm(source, tif.lsm_metadata or {})
    if tif.is_stk:
        return _stk(source, tif.stk_metadata or {})
    if tif.is_metaseries:
        return _metaseries(source, tif)
    if tif.is_fluoview:
        return _fluoview(source, tif.fluoview_metadata or {})
    source = _imagej(source, tif.imagej_metadata, page) if tif.imagej_metadata else _plain(source, page)
    assert source.path is not None
    beside = plane_file_size(source.path)
    z, y, x = (theirs or own for theirs, own in zip(beside, source.voxel_size, strict=True))
    return replace(source, voxel_size=(z, y, x))


def _lsm(source: Source, metadata: dict[str, Any]) -> Source:
    z, y, x = (to_um(metadata.get(f"VoxelSize{axis}"), "m") for axis in "ZYX")
    names = (metadata.get("ChannelColors") or {}).get("ColorNames", ())
    return replace(source, format="Zeiss LSM", voxel_size=(z, y, x), channels=tuple(names))


def _stk(source: Source, metadata: dict[str, Any]) -> Source:
    unit = metadata.get("CalibrationUnits") if metadata.get("SpatialCalibration", True) else None
    y, x = (to_um(metadata.get(f"{axis}Calibration"), unit) for axis in "YX")
    # Without a calibration, the distance between planes is a placeholder of 1.
    z = to_um(np.median(metadata["ZDistance"]), unit) if "Z" in source.axes else None
    return replace(source, format="MetaMorph STK", voxel_size=(z, y, x))


def _metaseries(source: Source, tif: tifffile.TiffFile) -> Source:
    def plane_info(number: int) -> dict[str, Any]:
        description = tif.pages[number].aspage().description
        if not description.startswith("<MetaData>"):
            return {}
        return tifffile.tifffile.metaseries_description_metadata(description).get("PlaneInfo", {})

    first, last = plane_info(0), plane_info(len(tif.pages) - 1)
    unit = first.get("spatial-calibration-units") if first.get("spatial-calibration-state") else None
    y, x = (to_um(first.get(f"spatial-calibration-{axis}"), unit) for axis in "yx")
    z = None
    if source.axes[0] in "IQ" and "z-position" in first and "z-position" in last:
        z = to_um(abs(last["z-position"] - first["z-position"]) / (source.shape[0] - 1), "µm")
    axes = f"Z{source.axes[1:]}" if z else source.axes
    return replace(source, format="MetaMorph TIFF", axes=axes, voxel_size=(z, y, x))


def _fluoview(source: Source, metadata: dict[str, Any]) -> Source:
    sizes = {name.upper(): to_um(abs(step), unit) for name, _, _, step, unit in metadata["Dimensions"]}
    return replace(
        source, format="FluoView TIFF", voxel_size=(sizes.get("Z"), sizes.get("Y"), sizes.get("X"))
    )


def _imagej(source: Source, metadata: dict[str, Any], page: tifffile.TiffPage) -> Source:
    unit = metadata.get("unit")
    height, width = _pixel_size(page)
    z = to_um(abs(metadata.get("spacing", 0)), metadata.get("zunit", unit))  # negative if it runs downwards
    if unit == "um" and page.resolutionunit == tifffile.RESUNIT.CENTIMETER:  # as Micro-Manager writes it
        unit = "cm"
    # Slice labels name channels only if they repeat from one z plane to the next.
    labels, count = metadata.get("Labels", []), metadata.get("channels", 1)
    repeat = isinstance(labels, list) and count > 1 and labels == labels[:count] * (len(labels) // count)
    question = source.axes_question
    if z and "T" in source.axes and "Z" not in source.axes:
        question = (
            f"{source.name} has time frames and no slices, yet a z spacing. If the frames are slices, add "
            f"--axes {source.axes.replace('T', 'Z')}; if they are time points, --axes {source.axes}."
        )
    return replace(
        source,
        format="ImageJ TIFF",
        voxel_size=(z, to_um(height, metadata.get("yunit", unit)), to_um(width, unit)),
        channels=tuple(labels[:count]) if repeat else (),
        axes_question=question,
    )


def _plain(source: Source, page: tifffile.TiffPage) -> Source:
    unit = {3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    y, x = (to_um(size, unit) for size in _pixel_size(page))
    return replace(source, voxel_size=(None, y, x)) if x and x < _COARSEST_PIXEL_UM else source


def _pixel_size(page: tifffile.TiffPage) -> list[float | None]:
    ratios = (page.tags.valueof(name, (0, 1)) for name in ("YResolution", "XResolution"))
    return [length / pixels if pixels else None for pixels, length in ratios]
