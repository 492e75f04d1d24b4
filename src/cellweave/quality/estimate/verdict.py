"""The verdict on a run."""

_GOOD, _POOR = 0.7, 0.4  # estimated AP50
_SURE = 0.8


def verdict_of(ap50: float, certainty: float) -> str:
    """Judge an estimated AP50. It is only called good if the survey that it rests on is itself sure."""
    if ap50 < _POOR:
        return "poor"
    return "good" if ap50 >= _GOOD and certainty >= _SURE else "check"
