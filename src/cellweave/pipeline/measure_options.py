"""What to measure, as `segment`, `measure` and `batch` pass it on."""

from dataclasses import asdict, dataclass
from typing import Any

from cellweave.stack import Stack


@dataclass(frozen=True)
class MeasureOptions:
    """The options that add to a result's tables, checked against its image."""

    @classmethod
    def parse(cls, stack: Stack | None) -> "MeasureOptions":
        return cls()

    @property
    def settings(self) -> dict[str, Any]:
        """What run.json records: the options that were given."""
        return {name: value for name, value in asdict(self).items() if value}
