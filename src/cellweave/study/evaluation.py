"""`study evaluate`: take outlines and verdicts into a study, and say how good each recipe is."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cellweave.errors import InputError
from cellweave.io.store.results import Folder
from cellweave.isolation.recipes import RECIPES
from cellweave.study import statistics
from cellweave.study.importing import import_files
from cellweave.study.judgements import VIEWS, recipe_name
from cellweave.study.store import Study, left_out_notices
from cellweave.words import counted


@dataclass(frozen=True)
class Evaluation:
    """How good the recipes are. Tables are empty until there are outlines, or verdicts.

    Attributes
    ----------
    accuracy, accuracy_by_group : DataFrame
        Mean Dice per recipe, best first, and per recipe and group.
    dice : DataFrame
        Per stack, view and recipe, averaged over the raters.
    precision, rater_pairs : DataFrame
        Dice between raters: its mean and standard deviation per stack and view, and each pair's value.
    success : DataFrame
        Verdicts and P(success) per judged recipe and group. Rows without a group are about all groups.
    notices : list of str
        What a reader of these figures has to know, and what an import skipped.
    """

    accuracy: pd.DataFrame
    accuracy_by_group: pd.DataFrame
    dice: pd.DataFrame
    precision: pd.DataFrame
    rater_pairs: pd.DataFrame
    success: pd.DataFrame
    notices: list[str]

    @property
    def best(self) -> list[str]:
        """The two most accurate recipes."""
        return self.accuracy["recipe"].tolist()[:2]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables by name."""
        return {name: table for name, table in vars(self).items() if isinstance(table, pd.DataFrame)}

    def summary(self) -> str:
        """Give the main figures as text."""
        lines = [*self.notices, "No outlines yet. Draw them in `cellweave review`, or give --outlines."]
        if self.best:
            table = self.accuracy_by_group.pivot(index="recipe", columns="group", values="dice")
            table.insert(0, "all groups", self.accuracy.set_index("recipe")["dice"], allow_duplicates=True)
            table = table.loc[self.accuracy["recipe"]].rename_axis(index=None, columns=None)
            lines[-1] = f"Accuracy (mean Dice)\n{table.to_string(float_format='{:.3f}'.format)}"
            lines.append(f"Best two: {', '.join(self.best)}")
        if len(pairs := self.rater_pairs["dice"]):
            spread = f", SD {pairs.std():.3f}" if len(pairs) > 1 else ""
            lines.append(f"Precision: mean {pairs.mean():.3f}{spread}, {counted(len(pairs), 'pairs')}")
        for row in self.success[self.success["group"].isna()].itertuples():
            chance = (
                f"is between {row.least:.3f} and {row.most:.3f} until all are reviewed"
                if row.unreviewed
                else f"{row.success:.4f} (95%: {row.low:.3f} to {row.high:.3f})"
            )
            lines.append(
                f"{row.recipe}: {row.usable:,} of {row.reviewed:,} usable, P(success) {chance}; "
                f"{row.rejected:,} rejected, {row.missed:,} missed, {row.inaccurate:,} inaccurate; "
                f"{row.unreviewed:,} not reviewed"
            )
        return "\n".join(lines)


def evaluate(
    study: Folder | Study,
    *,
    outlines: Folder | None = None,
    rater: str | None = None,
    verdicts: Folder | None = None,
    forget_rater: str | None = None,
) -> Evaluation:
    """Add outlines and verdicts to a study, and evaluate all that it holds.

    Parameters
    ----------
    study : path or Study
    outlines : path, optional
        ImageJ ROIs or mask images named STACK_xy, STACK_xz and STACK_yz: a file, a folder, or a folder with a
        subfolder per rater.
    rater : str, optional
        Who drew all of `outlines`. By default, each file's subfolder, or else the folder itself, names one.
    verdicts : path, optional
        A CSV or xlsx sheet.
    forget_rater : str, optional
        Delete this rater's outlines first.

    Examples
    --------
    >>> study = cellweave.study.run("stacks", out="study", channel="actin", nucleus="DAPI")
    >>> len(cellweave.study.evaluate("study", outlines="outlines").accuracy) > 0
    True
    """
    study = open_finished(study)
    if rater is not None and outlines is None:
        raise InputError("--rater says who drew the outlines. Give them with --outlines.")
    drawn, sheet = (None if path is None else Path(path) for path in (outlines, verdicts))
    changes = drawn or sheet or forget_rater is not None
    skipped = import_files(study, drawn, rater, sheet, forget_rater) if changes else []
    found = assess(study)
    return replace(found, notices=found.notices + skipped)


def open_finished(study: Folder | Study) -> Study:
    """Open a study whose run has gone through every stack."""
    study = study if isinstance(study, Study) else Study(study)
    if waiting := study.waiting():
        raise InputError(
            f"{study.folder} has {counted(waiting, 'stacks')} to go. Repeat its `study run` to finish."
        )
    if study.stacks().empty:
        raise InputError(f"No stack of {study.folder} could be segmented. Repeat its `study run` to see why.")
    return study


def assess(study: Study) -> Evaluation:
    """Compare the outlines with the masks and with each other, and count the verdicts."""
    groups = study.stacks().set_index("stack")["group"]
    scores, pairs = [], []
    for stack, outlines in itertools.groupby(study.outlines(), lambda outline: outline.stack):
        silhouettes = {recipe: study.mask(stack, recipe).projections() for recipe in RECIPES}
        for view, members in itertools.groupby(outlines, lambda outline: outline.view):
            drawn, place = list(members), (stack, groups[stack], view)
            for recipe, by_axis in silhouettes.items():
                overlaps = [statistics.dice(by_axis[VIEWS.index(view)], outline.inside) for outline in drawn]
                scores.append((*place, recipe, sum(overlaps) / len(drawn), len(drawn)))
            for a, b in itertools.combinations(drawn, 2):
                pairs.append((*place, a.rater, b.rater, statistics.dice(a.inside, b.inside)))
    keys = ["stack", "group", "view"]
    dice = pd.DataFrame(scores, columns=[*keys, "recipe", "dice", "raters"]).astype({"dice": float})
    between = pd.DataFrame(pairs, columns=[*keys, "rater_a", "rater_b", "dice"]).astype({"dice": float})
    verdicts = study.verdicts()
    return Evaluation(
        _summary(dice, ["recipe"], "views").sort_values(
            "dice", ascending=False, kind="stable", ignore_index=True
        ),
        _summary(dice, ["recipe", "group"], "views"),
        dice,
        _summary(between, keys, "pairs"),
        between,
        statistics.success(verdicts[verdicts["recipe"].isin(statistics.judged_recipes(verdicts))]),
        [*study.get("notices", []), *left_out_notices(study)],
    )


def _summary(table: pd.DataFrame, keys: list[str], counted: str) -> pd.DataFrame:
    return (
        table.groupby(keys, sort=False)["dice"].agg(dice="mean", sd="std", **{counted: "size"}).reset_index()
    )


def choose_recipes(
    study: Study, evaluation: Evaluation, given: str | Sequence[str] | None = None
) -> list[str]:
    """Return the recipes that are named or else those with verdicts; once all are in, the best first.

    Until then there are at least two: the pair in the review app, or the best two.
    """
    if given is not None:
        names = given.split(",") if isinstance(given, str) else given
        if not names:
            raise InputError("No recipe is given. Name one or more, such as auto,A12.")
        return list(dict.fromkeys(map(recipe_name, names)))
    pair, verdicts = study.get("recipes") or evaluation.best or ["auto", "A12"], study.verdicts()
    judged = statistics.judged_recipes(verdicts[verdicts["verdict"] != "rejected"])
    overall = evaluation.success[evaluation.success["group"].isna()].set_index("recipe")
    if judged and not overall.loc[judged, "unreviewed"].any():
        return sorted(judged, key=lambda recipe: -overall.loc[recipe, "usable"])
    ordered = sorted(judged, key=lambda recipe: [*pair, recipe].index(recipe))
    return list(dict.fromkeys([*ordered, *pair]))[: max(len(judged), 2)]


def review_pair(study: Study) -> list[str]:
    """Return the two recipes that the review app shows: as it showed them last, once there are verdicts."""
    return (
        study.get("recipes")
        or list(dict.fromkeys([*choose_recipes(study, assess(study)), "auto", "A12"]))[:2]
    )
