"""The verdict on a run."""

_GOOD, _POOR = 0.4, 0.15


def verdict_of(quality: float) -> str:
    return "good" if quality >= _GOOD else "check" if quality >= _POOR else "poor"
