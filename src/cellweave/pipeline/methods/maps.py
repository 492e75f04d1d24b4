"""`--method maps`: 3D objects straight from the built-in network's maps, with no 2D masks between."""

from dataclasses import dataclass
from functools import partial

from cellweave.models.builtin.model import Model
from cellweave.models.builtin.segmenting import find, working_pixels
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Need, segment_need
from cellweave.pipeline.methods.protocol import Detection, Method, WidthsUm
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.progress import Advance


@dataclass(frozen=True)
class MapsMethod(Method):
    network: Model

    def need(self, image: NormalisedImage, widths: WidthsUm, budget: Budget) -> Need:
        volumes = len(image.roles) + 2 * bool(image.nuclei)  # given nuclei are held as read and as paired
        return partial(
            segment_need,
            image.stack,
            volumes,
            working_pixels(self.network, image.overview(budget.pool), widths),
        )

    def find(self, image: NormalisedImage, widths: WidthsUm, advance: Advance) -> Detection:
        return Detection(find(self.network, image.lean(), widths, advance))
