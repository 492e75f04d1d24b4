"""Draw the picture of the simulator's families that the model card shows.

python training/gallery.py docs/images/families.jpg
"""

import sys

import numpy as np
from PIL import Image, ImageDraw

from cellweave.learning.simulated import as_example
from cellweave.simulate.sampling import SHARES, draw

SIDE, EACH, COLUMNS = 112, 3, 3
COLOURS = {"nucleus": (0.2, 0.6, 1), "membrane": (1, 0.65, 0.1), "cytoplasm": (0.3, 1, 0.3)}


def picture(family, flat, rng):
    example = as_example(draw(family, (1 if flat else 64, SIDE, SIDE), 17, rng))
    labels = next(iter(example.truth.values())).labels
    plane = np.argmax((labels > 0).sum(axis=(1, 2)))
    colours = COLOURS if len(example.image) > 1 else dict.fromkeys(COLOURS, (1, 1, 1))
    light = sum(
        np.multiply.outer((image[plane] / 165) ** 1.7, colours[role]) for role, image in example.image.items()
    )
    return Image.fromarray((255 * light.clip(0, 1)).astype(np.uint8))


block = (EACH * SIDE + 8, SIDE + 22)
sheet = Image.new("RGB", (COLUMNS * block[0], -(-len(SHARES) // COLUMNS) * block[1]), "white")
for number, (family, (_, flat_share)) in enumerate(SHARES.items()):
    left, top = number % COLUMNS * block[0], number // COLUMNS * block[1]
    ImageDraw.Draw(sheet).text((left, top + 3), family.__name__, "black", font_size=14)
    for copy in range(EACH):
        rng = np.random.default_rng([number, copy])
        sheet.paste(picture(family, flat_share and copy, rng), (left + copy * SIDE, top + 22))
sheet.save(sys.argv[1], quality=82)
