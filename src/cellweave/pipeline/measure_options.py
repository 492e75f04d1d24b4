"""What to measure, as `segment`, `measure` and `batch` pass it on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from cellweave.errors import InputError
from cellweave.measurement.call_options import Positive, parse_calls, parse_thresholds
from cellweave.measurement.intensities import STATS
from cellweave.options import parse_number
from cellweave.stack import Stack

_ALWAYS, _MOST_CHANNELS_WITH_ALL_STATS = ("mean", "total"), 8
_MEASURED = ("stats", "spots", "spot_size_um", "neighbour_distance_um")


@dataclass(frozen=True)
class MeasureOptions:
    """The options that add to a result's tables, checked against its image."""

    stats: list[str] = field(default_factory=list)
    spots: dict[str, float | None] = field(default_factory=dict)
    """By channel, the least contrast of a spot, if the user gave one."""
    spot_size_um: float | None = None
    neighbour_distance_um: float | None = None
    positive: dict[str, float | None] = field(default_factory=dict)
    cell_types: int | str | None = None
    type_markers: list[str] = field(default_factory=list)

    @classmethod
    def parse(
        cls,
        stack: Stack | None,
        *,
        stats: str | Iterable[str] | None = None,
        spots: Positive = None,
        spot_size: float | None = None,
        neighbour_distance: float | None = None,
        positive: Positive = None,
        cell_types: int | str | None = None,
        type_markers: Any = None,
    ) -> MeasureOptions:
        if stack is None and (spots is not None or stats is not None):
            raise InputError("--spots and --stats measure an image's channels. Give the --image too.")
        if spots is None and spot_size is not None:
            raise InputError(
                "--spot-size is the width of the spots. Say which channels have them, with --spots."
            )
        return cls(
            _parse_stats(stats),
            {} if stack is None or spots is None else parse_thresholds(stack, spots, "--spots"),
            parse_number(spot_size, "--spot-size", 0.01, 100, "0.5"),
            parse_number(neighbour_distance, "--neighbour-distance", 0.001, 1e6, "20"),
            **parse_calls(stack, positive, cell_types, type_markers),
        )

    @classmethod
    def recorded(cls, settings: Mapping[str, Any]) -> MeasureOptions:
        """Return the options that measure other labels as a run with these settings did, without calls."""
        return cls(**{name: settings[name] for name in _MEASURED if name in settings})

    @property
    def settings(self) -> dict[str, Any]:
        """What run.json records: the options that were given."""
        return {name: value for name, value in asdict(self).items() if value}

    def stats_for(self, stack: Stack | None) -> Sequence[str]:
        """Many channels get fewer statistics by default, which keeps their table readable."""
        return self.stats or (
            _ALWAYS if stack and len(stack.channels) > _MOST_CHANNELS_WITH_ALL_STATS else STATS
        )


def _parse_stats(given: str | Iterable[str] | None) -> list[str]:
    if given is None:
        return []
    names = {str(name).strip().lower() for name in (given.split(",") if isinstance(given, str) else given)}
    if unknown := names - {*STATS, "all"}:
        raise InputError(f"--stats has no {min(unknown)!r}. Choose from {', '.join(STATS)} and all.")
    return [name for name in STATS if name in _ALWAYS or names & {name, "all"}]
