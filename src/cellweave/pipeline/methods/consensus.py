"""`--method consensus`: the 3D objects on which the 2D masks of up to three views agree."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cellweave.composition.consensus import consensus
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Need
from cellweave.pipeline.methods.protocol import Detection, MaskSource, Method, WidthsUm
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.progress import Advance, portion
from cellweave.stack import Region


@dataclass(frozen=True)
class ConsensusMethod(Method):
    source: MaskSource
    keep_masks: bool = False

    def need(self, image: NormalisedImage, widths: WidthsUm, budget: Budget) -> Need:
        return self.source.need(image, widths, budget)

    def halo(self, image: NormalisedImage, widths: WidthsUm) -> list[int]:
        return self.source.halo(image, widths)

    def for_blocks(
        self, image: NormalisedImage, widths: WidthsUm, sample: Region, budget: Budget
    ) -> tuple[Method, Mapping[str, Any]]:
        return replace(self, source=self.source.for_blocks(image, budget)), {}

    def find(self, image: NormalisedImage, widths: WidthsUm, advance: Advance) -> Detection:
        sides, kinds = int(image.stack.shape[0] > 1), self.source.kinds(widths)
        masks = self.source.masks(
            image, widths, dict.fromkeys(kinds, (1, sides, sides)), portion(advance, 0, 2)
        )
        objects = {
            kind: consensus(masks[kind], portion(advance, len(kinds) + number, 2 * len(kinds)))
            for number, kind in enumerate(kinds)
        }
        return Detection(objects, masks=masks if self.keep_masks else None)
