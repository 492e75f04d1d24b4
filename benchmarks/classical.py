"""The pipelines that people build from scikit-image when they have no trained model.

They get help that cellweave does not: the true width of each image's objects, and for each kind of image the
parameters that score best on those very images. So their figures are above what a user would reach with them.
"""

from itertools import product

import numpy as np
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.measure import label
from skimage.morphology import local_minima, reconstruction
from skimage.segmentation import watershed

import cellweave
from cellweave.resample import nearest, resample

WIDTH = 20  # pixels; images with wider objects are shrunk to that, which makes the search affordable
SMOOTHING = (0.04, 0.1)  # this and the other lengths are in object widths
FLATTENING = (0, 1.5)
THRESHOLDS = (0.35, 0.55, 0.8, 1.05, 1.35)  # times Otsu's
SEED_DISTANCES = (0.25, 0.45)
WALL_HEIGHTS = (0.01, 0.025, 0.05, 0.1, 0.2)  # as a share of the image's contrast
SMALLEST, LARGEST = 0.1, 12  # objects that are kept, in true median volumes


class Image:
    """A case's channels from 0 to 1, in cubic voxels, with the true size of its objects."""

    def __init__(self, case):
        stack = cellweave.open_image(case.image, voxel_size=case.voxel_size)
        solid, voxels = len(case.truth) > 1, np.bincount(case.truth.ravel())[1:]
        spacing = np.array(stack.spacing)
        volume = np.median(voxels[voxels > 0]) * spacing[1 - solid :].prod()
        width = (6 * volume / np.pi) ** (1 / 3) if solid else (4 * volume / np.pi) ** (1 / 2)
        pixel = max(width / WIDTH, spacing[2])
        self.width, self.volume, self.whole = width / pixel, volume / pixel ** (2 + solid), stack.shape
        shape = [max(round(side * size / pixel), 1) for side, size in zip(stack.shape, spacing, strict=True)]
        self.channels = {}
        for role, channel in case.roles.items():
            number = int(channel) if channel.isdigit() else stack.channels.index(channel)
            image = np.squeeze(resample(stack.read(number), shape if solid else [1, *shape[1:]]))
            dark, bright = np.percentile(image, (1, 99.8))
            self.channels[role] = (image - dark) / (bright - dark)

    def smooth(self, role, widths):
        return ndimage.gaussian_filter(self.channels[role], widths * self.width)

    def finished(self, labels):
        """Drop specks and pieces of background, and return the labels on the image's own grid."""
        voxels = np.bincount(labels.ravel())
        labels = labels * ((voxels > SMALLEST * self.volume) & (voxels < LARGEST * self.volume))[labels]
        return nearest(labels.reshape(-1, *labels.shape[-2:]).astype(np.uint32), self.whole)


def bodies(image, role):
    """Smooth, subtract the background, threshold, and cut by a watershed from the distance map's peaks."""
    for smoothing, flattening in product(SMOOTHING, FLATTENING):
        level = image.smooth(role, smoothing) - (flattening and 0.5 * image.smooth(role, flattening))
        for threshold in THRESHOLDS:
            inside = ndimage.binary_fill_holes(level > threshold * threshold_otsu(level.ravel()))
            depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside), 1)
            for distance in SEED_DISTANCES:
                peaks = peak_local_max(depth, max(round(distance * image.width), 1), exclude_border=False)
                seeds = np.zeros(depth.shape, np.int32)
                seeds[*peaks.T] = np.arange(1, len(peaks) + 1)
                name = f"{role}: {smoothing=} {flattening=} {threshold=} {distance=}"
                yield name, watershed(-depth, seeds, mask=inside)


def walls(image):
    """Smooth, and flood the membranes from the minima that are deep enough."""
    for smoothing in (0.02, *SMOOTHING):
        level = np.sqrt(image.smooth("membrane", smoothing).clip(0))
        for height in WALL_HEIGHTS:
            seeds = label(local_minima(reconstruction(level + height, level, "erosion")))
            yield f"membrane: {smoothing=} {height=}", watershed(level, seeds)


def seeded_walls(image):
    """Flood the membranes from the nuclei, and from the background that lies far from any nucleus."""
    level = image.smooth("membrane", SMOOTHING[0])
    for name, nuclei in bodies(image, "nucleus"):
        is_far = ndimage.distance_transform_edt(nuclei == 0) > 0.5 * image.width
        cells = watershed(level, np.where(is_far, 1, nuclei + (nuclei > 0)))
        yield f"membrane from {name}", cells - 1


def segmentations(case):
    """Yield the name and the labels of each pipeline that suits a case, with each set of parameters."""
    image = Image(case)
    if "membrane" not in case.roles:
        pipelines = [bodies(image, next(iter(case.roles)))]
    else:
        pipelines = [walls(image), seeded_walls(image) if "nucleus" in case.roles else ()]
    for pipeline in pipelines:
        for name, labels in pipeline:
            yield name, image.finished(labels)
