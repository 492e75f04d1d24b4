"""Boxes of voxels, each given as a slice per axis."""

from collections.abc import Sequence

from cellweave.stack import Region


def common(a: Region, b: Region) -> Region:
    """Return the voxels that two regions share, which may be none."""
    starts = [max(p.start, q.start) for p, q in zip(a, b, strict=True)]
    return tuple(slice(at, max(min(p.stop, q.stop), at)) for at, p, q in zip(starts, a, b, strict=True))


def within(region: Region, frame: Region) -> Region:
    """Return a region as slices of the array that holds `frame`."""
    return tuple(
        slice(p.start - q.start, p.stop - q.start, p.step) for p, q in zip(region, frame, strict=True)
    )


def extent(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def grown(region: Region, margins: Sequence[int], shape: Sequence[int]) -> Region:
    """Return a region with a margin along each axis, as far as a volume of this shape has room."""
    spans = zip(region, margins, shape, strict=True)
    return tuple(slice(max(span.start - more, 0), min(span.stop + more, side)) for span, more, side in spans)
