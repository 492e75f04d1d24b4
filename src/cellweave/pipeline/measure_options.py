"""What to measure, as `segment`, `measure` and `batch` pass it on."""

from dataclasses import asdict, dataclass, field
from typing import Any

from cellweave.measurement.calls import parse_calls
from cellweave.stack import Stack


@dataclass(frozen=True)
class MeasureOptions:
    """The options that add to a result's tables, checked against its image."""

    positive: dict[str, float | None] = field(default_factory=dict)
    cell_types: int | str | None = None
    type_markers: list[str] = field(default_factory=list)

    @classmethod
    def parse(
        cls,
        stack: Stack | None,
        *,
        positive: Any = None,
        cell_types: int | str | None = None,
        type_markers: Any = None,
    ) -> MeasureOptions:
        return cls(**parse_calls(stack, positive, cell_types, type_markers))

    @property
    def settings(self) -> dict[str, Any]:
        """What run.json records: the options that were given."""
        return {name: value for name, value in asdict(self).items() if value}
