"""What padding, specks, crops and flips cost `segment` on real stacks, and what it finds in hard fields.

python benchmarks/disturbances.py DATA_FOLDER [MODEL]
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

import cellweave
from cellweave.labels.pairs import overlaps
from cellweave.quality.reference import accuracy

DATA, MODEL = Path(sys.argv[1]), (sys.argv[2:] or ["builtin"])[0]
EMBRYO, OVULE = "embryo-nuclei/test_Emb1_t501", "ovule-nuclei/test_1135"
rng = np.random.default_rng(0)


def load(stem):
    path = DATA / "stacks" / f"{stem}.image.ome.tif"
    return tifffile.imread(path), tifffile.imread(DATA / "stacks" / f"{stem}.labels.ome.tif")


def found(image, spacing=(1, 1, 1), role="nucleus"):
    return cellweave.segment(image, voxel_size=spacing, model=MODEL, **{role: 0}).objects


def background(image, truth, shape):
    return rng.choice(image[~ndimage.binary_dilation(truth > 0, iterations=4)], shape)


def disturbed(image, truth):
    """Yield each disturbance's name, image and truth."""
    rim, inner = ((0, 0), (4, 4), (4, 4)), np.s_[:, 4:-4, 4:-4]
    yield "clean", image, truth
    yield "shifted by 2 px", *(ndimage.shift(volume, (0, 2, 2), order=0) for volume in (image, truth))
    yield "padded with zeros", np.pad(image, rim), np.pad(truth, rim)
    yield "masked", image * (ndimage.distance_transform_edt(truth == 0) < 12), truth
    yield "blank last plane", *(np.concatenate([volume[:-1], 0 * volume[-1:]]) for volume in (image, truth))
    yield "cropped by 2 px", image[:, 2:-2, 2:-2], truth[:, 2:-2, 2:-2]
    padded = background(image, truth, np.pad(image, rim).shape)
    padded[inner] = image
    yield "padded with background", padded, np.pad(truth, rim)
    yield "flipped", image[::-1, :, ::-1], truth[::-1, :, ::-1]
    emptiest = np.unravel_index(
        ndimage.distance_transform_edt(np.pad(truth == 0, 1)).argmax(), np.add(truth.shape, 2)
    )
    distance = np.linalg.norm(np.indices(truth.shape).T - emptiest, axis=-1).T
    speck = distance < np.percentile(distance, 0.4)
    yield "a speck 30 times as bright", np.where(speck, 30.0 * np.percentile(image, 99.8), image), truth


for stem, spacing in ((EMBRYO, (2, 0.8, 0.8)), (OVULE, (0.2837, 0.1268, 0.1268))):
    for name, image, truth in disturbed(*load(stem)):
        labels = found(image, spacing)
        print(f"{stem}, {name}: AP50 {accuracy(truth, labels).ap50:.2f}, {labels.max()} objects", flush=True)

image, truth = load(EMBRYO)
print(f"The embryo's maximum projection: {found(image.max(axis=0)).max()} objects")
counts = []
for _ in range(10):
    field = background(image, truth, (51, 400, 400))
    for label, corner in zip(rng.choice(np.unique(truth)[1:], 3), (0, 140, 280), strict=True):
        top = rng.integers(280)
        field[:, top : top + 114, corner : corner + 112][truth == label] = image[truth == label]
    counts.append(int(found(field, (2, 0.8, 0.8)).max()))
print(f"Three of its nuclei in a wide field: {counts}")

image, truth = load("biofilm-rods/test_myxo")
rods = found(image, role="membrane")
true, own, shared = overlaps(truth, rods)
pieces = np.bincount(true[(true > 0) & (own > 0) & (2 * shared > np.bincount(own, shared)[own])])
print(
    f"Biofilm: {rods.max()} of 77 rods; {(pieces == 1).sum()} in one piece, {(pieces > 1).sum()} in several"
)
