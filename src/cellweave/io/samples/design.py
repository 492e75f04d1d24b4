"""The design of an experiment: its groups, its control, and its independent units."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cellweave.errors import InputError
from cellweave.io.samples.sample import Sample, name_key
from cellweave.io.samples.search import UNGROUPED
from cellweave.io.sheets.reading import plain

DESIGN_OPTIONS = ("group_by", "control", "unit", "include_poor")

type Columns = str | Iterable[str] | None

_CONTROLS = re.compile(
    r"(?<![a-z])(control|ctrl|ctl|dmso|vehicle|untreated|mock|wt|wild.?type)(?![a-z])", re.I
)
_DOSE = re.compile(r"(dose|concentration|conc(?![a-z]{3})).*")
_REPLICATE = re.compile(r"(bio(logical)?)?rep(licate|eat)?(id|no|number)?")
_WELL, _PLATE = (re.compile(rf"{name}(id|name|no|number)?") for name in ("well", "plate"))
# A comma is a decimal one, except in such as 1,000, which may be either and so stays text.
_NUMBER = re.compile(r"-?(?![1-9]\d{0,2},\d{3}$)(0|[1-9]\d{0,11})([.,]\d+)?(e[-+]\d+)?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Design:
    images: pd.DataFrame
    """By image: `image`, `group`, and the sheet's other columns."""
    groups: pd.Series
    """By image: the group in which it is compared."""
    units: pd.Series
    """By image: the independent unit that it belongs to, within its group."""
    unit: str
    """What those units are, such as "image" or "replicate"."""
    control: str
    include_poor: bool

    @classmethod
    def of(
        cls,
        samples: Sequence[Sample],
        group_by: Columns = None,
        control: object = None,
        unit: Columns = None,
        include_poor: bool = False,
    ) -> Design:
        """Read the design from the samples' groups and metadata, where the options leave it open."""
        images = describe(samples)

        def named(pattern: re.Pattern[str]) -> list[str]:
            return [name for name in images if pattern.fullmatch(plain(name)) and images[name].notna().any()][
                :1
            ]

        doses = [
            name for name in named(_DOSE) if images.groupby("group")[name].nunique(dropna=False).max() > 1
        ]
        is_grouped = set(images["group"]) != {UNGROUPED} or not doses
        by = _columns(images, group_by, "--group-by") or ["group"] * is_grouped + doses
        wells = named(_WELL) and named(_PLATE) + named(_WELL)
        units = _columns(images, unit, "--unit") or named(_REPLICATE) or wells or ["image"]
        groups = _joined(images, by)
        names = list(groups.unique())
        return cls(images, groups, _joined(images, units), units[-1], _control(names, control), include_poor)

    def about(self, image: str) -> dict[str, Any]:
        """Return an image's name, group and the sheet's other columns, or nothing if there are no others."""
        if list(self.images) == ["image", "group"]:
            return {}
        row = self.images.loc[[image]].to_dict("records")[0]
        return {str(name): None if pd.isna(cell) else cell for name, cell in row.items()}

    def described(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table that has a column `image`, after the columns that describe its images."""
        about = self.images.loc[table["image"]].set_axis(table.index)
        table = table.drop(columns="image")
        return pd.concat([renamed_apart(about, table.columns), table], axis=1)


def describe(samples: Sequence[Sample]) -> pd.DataFrame:
    """Return a row per image. A column that holds only plain numbers is numeric; "007" stays text."""
    names = [sample.name for sample in samples]
    metadata = pd.DataFrame([sample.metadata for sample in samples], names, dtype=object)
    metadata = renamed_apart(metadata.where(metadata != "").dropna(axis=1, how="all"), ["image", "group"])
    for name, cells in metadata.items():
        # Letter case and spaces are slips in typing, but would make two replicates or two groups of one.
        keys = cells.str.normalize("NFKC").str.casefold().str.replace(" ", "")
        metadata[name] = cells.groupby(keys).transform("first")
        if all(map(_NUMBER.fullmatch, keys.dropna())):
            numbers = pd.to_numeric(keys.str.replace(",", "."))
            if numbers.nunique() == keys.nunique() or _DOSE.fullmatch(plain(str(name))):
                metadata[name] = numbers
    return pd.DataFrame({"image": names, "group": [sample.group for sample in samples]}, names).join(metadata)


def renamed_apart(about: pd.DataFrame, taken: Collection[str]) -> pd.DataFrame:
    """Put sheet_ before the name of a sheet's column that one of ours has too."""
    return about.rename(columns={name: f"sheet_{name}" for name in about if name in taken})


def _columns(images: pd.DataFrame, given: Columns, option: str) -> list[str]:
    known = {plain(name): name for name in images}
    if isinstance(given, str):
        given = [given] if plain(given) in known else given.split(",")
    names = list(map(str, given or ()))
    for name in names:
        if name not in images and plain(name) not in known:
            raise InputError(
                f"{option} names {name!r}, but the images have only these columns: {', '.join(images)}. "
                "Use one of them, or add that column to the sample sheet."
            )
    return [name if name in images else known[plain(name)] for name in names]


def _joined(images: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Name each image's cells in some columns, as in "drug, dose 10". A number alone would not say enough."""

    def spelled(name: str, cell: object) -> str:
        if isinstance(cell, str):
            return cell if any(map(str.isalpha, cell)) or name in ("image", "group") else f"{name} {cell}"
        return f"no {name}" if cell != cell else f"{name} {cell:.12g}"

    rows = images[columns].astype(object).itertuples(index=False)
    return pd.Series([", ".join(map(spelled, columns, row)) for row in rows], images.index)


def _control(groups: list[str], given: object) -> str:
    if given is None:
        untreated = (group for group in groups if group.endswith(" 0"))
        return next(filter(_CONTROLS.search, groups), None) or next(untreated, groups[0])
    key = name_key(str(given))
    fits = [group for group in groups if name_key(group) == key]
    fits = fits or [
        group for group in groups if key in map(name_key, [group.split(", ")[0], group.split()[-1]])
    ]
    if len(fits) != 1:
        raise InputError(f"--control is {given!r}. Name one of the groups: {'; '.join(groups)}.")
    return fits[0]
