"""Checking `--method` and its options, and making the method."""

from dataclasses import dataclass
from typing import Any

from cellweave.composition.paper import MIN_SLICES
from cellweave.errors import InputError
from cellweave.io.store.score_models import ScoreModelLike, read_score_model
from cellweave.options import Numbers, parse_numbers, parse_whole
from cellweave.pipeline.methods.consensus import ConsensusMethod
from cellweave.pipeline.methods.maps import MapsMethod
from cellweave.pipeline.methods.mask_sources import NetworkMasks
from cellweave.pipeline.methods.paper import PaperMethod, PaperOptions
from cellweave.pipeline.methods.protocol import MaskSource, Method

METHODS = ("maps", "consensus", "paper")


@dataclass(frozen=True)
class MethodOptions:
    name: str
    paper: PaperOptions | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """What run.json records."""
        return {"method": self.name, **(self.paper.settings if self.paper else {})}


def choose_method(options: MethodOptions, source: MaskSource, keep_masks: bool = False) -> Method:
    """Return the method that `options` name, working from the model or the files behind `source`."""
    if options.name == "maps":
        assert isinstance(source, NetworkMasks)
        return MapsMethod(source.network)
    return (
        PaperMethod(source, options.paper, keep_masks)
        if options.paper
        else ConsensusMethod(source, keep_masks)
    )


def parse_method(
    method: str | None,
    needs_masks: str | None,
    depth: int,
    jaccard: Numbers,
    min_slices: int | None,
    choose_by: str | None,
    score_model: ScoreModelLike | None,
    every: Numbers = None,
) -> MethodOptions:
    """Check a method for a stack of `depth` slices. `needs_masks` names what rules out "maps"."""
    name = (method or ("consensus" if needs_masks else "maps")).lower()
    if name not in METHODS:
        raise InputError(f"There is no method {method!r}. Use one of: {', '.join(METHODS)}.")
    if name == "maps" and needs_masks:
        raise InputError(
            f"{needs_masks} works with 2D masks, and --method maps has none. Leave --method out."
        )
    given = {"jaccard": jaccard, "min-slices": min_slices, "every": every, "choose-by": choose_by}
    if name != "paper":
        for option, value in (given | {"score-model": score_model}).items():
            if value is not None:
                raise InputError(f"--{option} belongs to --method paper. Add that, or leave --{option} out.")
        return MethodOptions(name)
    least = MIN_SLICES if min_slices is None else min_slices
    if least < 3:
        raise InputError(
            f"--min-slices is {least}. Give 3 or more: a nucleus needs a slice above and below it."
        )
    if depth < least:
        raise InputError(f"--method paper needs {least} z slices, and there are {depth}. Leave --method out.")
    steps = parse_whole(every, "--every", 0, 1000, "1,4,4") or [1, 1, 1]
    if not steps[0]:
        raise InputError("--every starts with 0, but the XY view cannot be left out. Give 1 or more for it.")
    rule = (choose_by or ("quality" if score_model is None else "published")).lower()
    if rule not in ("quality", "published"):
        raise InputError(f"--choose-by is {choose_by!r}. Use quality or published.")
    thresholds = sorted(set(parse_numbers(jaccard, "--jaccard", 0, 0.99, "0.1 or 0,0.1,0.2")))
    paper = PaperOptions(thresholds, least, steps, rule, read_score_model(score_model or "tissue"))
    return MethodOptions(name, paper)
