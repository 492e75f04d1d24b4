"""Putting the candidates of a comparison in order, and saying how far that order can be trusted."""

import numpy as np
import pandas as pd

_CLOSE = {"ap50": 0.005, "mean_ap": 0.005, "quality": 0.1}  # differences that decide nothing
_NAMES = {"ap50": "true AP50", "mean_ap": "true mAP", "quality": "quality"}
_NO_MATCH = 0.1  # AP50


def rank(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort by the accuracy if there is a reference, and otherwise by `quality`. Equals keep their order."""
    ranking = rows.sort_values(
        [key for key in _NAMES if key in rows], ascending=False, ignore_index=True, kind="stable"
    )
    ranking.insert(0, "rank", ranking.index + 1)
    return ranking


def headline_of(ranking: pd.DataFrame, kind: str) -> str:
    """Name the best candidate, unless others are as good or none is any good."""
    best, keys = ranking.iloc[0], ["ap50", "mean_ap"] if "ap50" in ranking else ["quality"]
    figures = " and ".join(f"{_NAMES[key]} {best[key]:.2f}" for key in keys)
    if best["ap50"] < _NO_MATCH if "ap50" in best else (ranking["verdict"] == "poor").all():
        what = "match the reference" if "ap50" in best else "fit the image"
        return f"No candidate's {kind} {what}, so there is no winner."
    is_tied = np.all([(ranking[key] - best[key]).abs() < _CLOSE[key] for key in keys], axis=0)
    first, *others = (f'"{name}"' for name in ranking["candidate"][is_tied])
    if others:
        names = f"{', '.join([first, *others[:-1]])} and {others[-1]}"
        return f"Too close to call: the {kind} of {names} have about {figures}."
    return f"The best {kind} are those of {first}, with {figures}."


def reference_notes(ranking: pd.DataFrame, reference: np.ndarray, best: np.ndarray, kind: str) -> list[str]:
    """Point out a reference that seems to hold the other kind of object."""
    ratio = int(np.count_nonzero(reference)) / (int(np.count_nonzero(best)) or 1)
    if ranking["ap50"].max() >= 3 * _NO_MATCH or not best.any():
        return []
    if kind == "nuclei" and ratio > 1.5:
        return [
            f"Nuclei are scored, and the reference covers {ratio:.1f} times as much. "
            "If it holds whole cells, name their channel with `--membrane` or `--cytoplasm`."
        ]
    if kind == "cells" and ratio < 1 / 1.5:
        return [
            f"Cells are scored, and the reference covers only {ratio:.0%} as much. If it holds nuclei, "
            "name only their channel, with `--nucleus`."
        ]
    return []
