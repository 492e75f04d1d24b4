"""`study evaluate`: take outlines and verdicts into a study, and say how good each recipe is."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cellweave.errors import InputError
from cellweave.io.outlines import outline_files, read_drawings
from cellweave.io.results import Folder
from cellweave.io.samples import Names, Sample
from cellweave.io.verdicts import read_verdicts
from cellweave.isolation.recipes import RECIPES
from cellweave.progress import say
from cellweave.study import statistics
from cellweave.study.running import untouched_projections
from cellweave.study.store import VIEWS, Outline, Study, Verdict, recipe_name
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
        What a reader of these figures has to know.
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
                f"{row.recipe}: {row.usable:,} of {row.imaged:,} usable, P(success) {chance}; "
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
    """
    study = open_finished(study)
    if rater is not None and outlines is None:
        raise InputError("--rater says who drew the outlines. Give them with --outlines.")
    stacks = study.stacks()
    names = Names(Sample(row.stack, Path(row.path), row.group) for row in stacks.itertuples())
    judged = list(_read_verdicts(Path(verdicts), names)) if verdicts is not None else []
    if forget_rater is not None and not study.remove_outlines(forget_rater):
        raise InputError(f"The study has no outlines by {forget_rater!r}. Check the spelling.")
    if outlines is not None:
        study.add_outlines(_read_outlines(study, Path(outlines), rater, names))
    if verdicts is not None:
        study.add_verdicts(judged)
        say(f"Took {counted(len(judged), 'verdicts')}.")
    return assess(study)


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


def _notices(study: Study) -> list[str]:
    """Return what a reader of the study's figures has to know."""
    found = study.get("notices", [])
    if count := study.outdated():
        found.append(f"{count:,} outlines or verdicts are left out: their image or mask has changed since.")
    return found


def assess(study: Study) -> Evaluation:
    """Compare the outlines with the masks and with each other, and count the verdicts."""
    groups = study.stacks().set_index("stack")["group"]
    scores, pairs = [], []
    for stack, outlines in itertools.groupby(study.outlines(), lambda outline: outline.stack):
        silhouettes = {recipe: study.mask(stack, recipe).projections() for recipe in RECIPES}
        for view, members in itertools.groupby(outlines, lambda outline: outline.view):
            drawn, place = list(members), (stack, groups[stack], view)
            for recipe, views in silhouettes.items():
                overlaps = [statistics.dice(views[VIEWS.index(view)], outline.inside) for outline in drawn]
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
        _notices(study),
    )


def _summary(table: pd.DataFrame, keys: list[str], counted: str) -> pd.DataFrame:
    return (
        table.groupby(keys, sort=False)["dice"].agg(dice="mean", sd="std", **{counted: "size"}).reset_index()
    )


def _read_outlines(study: Study, source: Path, rater: str | None, names: Names) -> Iterator[Outline]:
    projections = {path.resolve() for path in untouched_projections(study)}
    stacks = study.stacks().set_index("stack")
    groups = {group.casefold(): group for group in stacks["group"]}
    raters = {outline.rater.casefold(): outline.rater for outline in study.outlines()}
    seen: dict[tuple[str, str, str], str] = {}
    for path in outline_files(source):
        if path.resolve() in projections:
            continue
        top = source if source.is_dir() else source.parent
        folders = [top.resolve().name, *path.relative_to(top).parts[:-1]]
        group = next((groups[part.casefold()] for part in folders if part.casefold() in groups), None)
        others = [part for part in folders[1:] if part.casefold() not in groups]
        who = (rater or [*others, folders[0]][0]).strip()
        who = raters.setdefault(who.casefold(), who)
        for drawing in read_drawings(path):
            stack = names.find(drawing.stack, group, drawing.place)
            if twin := seen.get((stack, drawing.view, who)):
                raise InputError(
                    f"{twin} and {drawing.place} outline the same view. Give each rater a subfolder."
                )
            seen[stack, drawing.view, who] = drawing.place
            sides = stacks.loc[stack, ["depth", "height", "width"]].tolist()
            del sides[VIEWS.index(drawing.view)]
            inside = drawing.fill(tuple(sides))
            if not inside.any():
                say(f"{drawing.place} encloses nothing, so it says that there is no cell.")
            yield Outline(stack, drawing.view, who, inside)
    if not seen:
        raise InputError(f"{source} holds no outlines. Give ImageJ ROIs (.roi, .zip) or masks (.tif, .png).")
    say(f"Took {counted(len(seen), 'outlines')} by {', '.join(sorted({who for *_, who in seen}))}.")


def _read_verdicts(path: Path, names: Names) -> Iterator[Verdict]:
    seen: dict[tuple[str, str | None], str] = {}
    for row in read_verdicts(path, RECIPES):
        stack, word = names.find(row.stack, row.group, row.place), row.verdict.casefold()
        try:
            verdict = Verdict(stack, row.recipe and recipe_name(row.recipe), word, row.note)
            verdict.check()
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
        if seen.setdefault((stack, verdict.recipe), word) != word:
            raise InputError(f"{row.place}, contradicts an earlier verdict on {stack}. Keep one.")
        yield verdict
