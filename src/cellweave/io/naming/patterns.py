"""Patterns in which users say what their file names mean, such as ``img_t{t}_z{z}.tif``."""

import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from cellweave.errors import InputError
from cellweave.io.naming.file_sets import (
    CUT,
    FileSet,
    Placed,
    arrange,
    natural_key,
    readable,
    split_common,
    split_words,
)
from cellweave.io.naming.vocabulary import POSITION, TAG_WORDS

LEGEND = "{z} counts planes, {c} channels, {t} time points and {s} separate images; {any} is ignored"

_FIELD = re.compile(r"\{(\w+)(?::\w*)?\}")
_MEANINGS = {"z": "Z", "c": "C", "ch": "C", "channel": "C", "t": "T", "time": "T", "any": "any"}
_MEANINGS |= dict.fromkeys(["s", "scene", "p", "position", "well", "field"], "S")
_NUMBER = r"-?\d+(?:\.\d+)?"
_TAG = rf"(?i)(?<![a-z])(?:{'|'.join(TAG_WORDS.values())})[-_ ]?{CUT}"


def is_pattern(path: Path) -> bool:
    """Tell whether a path stands for several files by way of fields in braces."""
    return bool(_FIELD.search(str(path))) and not path.exists()


def match_pattern(pattern: Path) -> list[FileSet]:
    """Return the images that a pattern describes. Whatever ``*`` or ``{s}`` matches tells them apart."""
    text = pattern.expanduser().absolute().as_posix()
    pieces = re.split(rf"(\*\*/|\*+|{_FIELD.pattern})", text)
    literals, wildcards, fields = pieces[::3], pieces[1::3], pieces[2::3]
    for name in filter(None, fields):
        if name.lower() not in _MEANINGS:
            raise InputError(
                f"The pattern {pattern} has an unknown field {{{name}}}. In a pattern, {LEGEND}."
            )
    meanings = [_MEANINGS[name.lower()] if name else "S" for name in fields]
    search, expression = glob.escape(literals[0]), re.escape(literals[0])
    for wildcard, meaning, literal in zip(wildcards, meanings, literals[1:], strict=True):
        is_deep = wildcard == "**/"
        search += ("**/" if is_deep else "" if search.endswith("*") else "*") + glob.escape(literal)
        value = _NUMBER if meaning in ("T", "Z") else "[^/]+?" if meaning == "C" else "[^/]*?"
        expression += f"({'(?:.*/)?' if is_deep else value}){re.escape(literal)}"
    images: dict[str, list[Placed]] = defaultdict(list)
    for found in sorted(glob.glob(search, recursive=True), key=natural_key):  # noqa: PTH207
        match = re.fullmatch(expression, Path(found).as_posix(), re.IGNORECASE)
        if match and (member := _place(match, meanings)):
            images[member.rest].append(member)
    if not images:
        raise InputError(f"No file matches {pattern}. Check it against the names: {LEGEND}.")
    return [_file_set(rest, members) for rest, members in images.items()]


def _place(match: re.Match[str], meanings: Sequence[str]) -> Placed | None:
    """None if a field that comes twice has two values."""
    member = Placed(Path(match[0]), match[0])
    for group, meaning in reversed(list(enumerate(meanings, 1))):
        text = match[group]
        if meaning != "S":
            member.cut(*match.span(group))
        if meaning in ("T", "C", "Z"):
            is_count = text.isdecimal() and int(text) < 100  # larger ones are wavelengths
            value = Decimal(text) if meaning != "C" else int(text) if is_count else readable(text)
            if member.place.setdefault(meaning, value) != value:
                return None
    return member


def _file_set(rest: str, members: list[Placed]) -> FileSet:
    folder = rest.partition(CUT)[0].rpartition("/")[0] + "/"
    name = re.sub(r"(?i)(\.ome)?\.[a-z]\w*$", "", rest.removeprefix(folder))
    for member in members:
        member.rest = readable(re.sub(_TAG, CUT, name))
    return arrange(Path(folder), members)


def explain_names(folder: Path, files: Sequence[Path], are_planes: bool) -> str:
    """Show what varies between names that are not understood, and a pattern that would say it."""
    names = [file.relative_to(folder).as_posix() for file in files]
    start, middles, end = split_common(names)
    rows = [split_words(middle) for middle in middles]
    if len(set(map(len, rows))) > 1 or all(
        middle.isalnum() and len(row) < 3 for middle, row in zip(middles, rows, strict=True)
    ):
        rows = [[middle] for middle in middles]
    columns = [sorted(set(column), key=natural_key) for column in zip(*rows, strict=True)]
    fields, before = dict[int, str](), start
    for at, values in enumerate(columns):
        for axis, words in TAG_WORDS.items():
            if len(values) > 1 and re.search(rf"(?i)(?<![a-z])(?:{words})[-_ ]?$", before):
                fields = {other: "s" if one == axis.lower() else one for other, one in fields.items()}
                fields[at] = axis.lower()
        before += values[0]
        if len(values) > 1 and any(found.end() == len(before) for found in POSITION.finditer(before)):
            fields.setdefault(at, "s")
    varying = [at for at, values in enumerate(columns) if len(values) > 1]
    for at in sorted(varying, key=lambda at: -len(columns[at])):
        fitting = "zc" if are_planes and re.fullmatch(_NUMBER, columns[at][0]) else "c"
        fields.setdefault(at, next((axis for axis in fitting if axis not in fields.values()), "s"))
    example = "".join(f"{{{fields[at]}}}" if at in fields else values[0] for at, values in enumerate(columns))
    shown = " and ".join(f"[{', '.join(columns[at][:3])}{', …' * (len(columns[at]) > 3)}]" for at in varying)
    return (
        f"The names of {len(files):,} files in {folder}, such as {names[0]}, vary in a way that is not "
        f"understood: {shown}. Say what each part means by giving a pattern as the path, such as "
        f'"{folder / (start + example + end)}", in which {LEGEND}.'
    )
