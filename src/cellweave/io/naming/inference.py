"""Working out from their names which files make one image. What is not understood is never stacked."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cellweave.io.naming import vocabulary
from cellweave.io.naming.file_sets import CUT, FileSet, Placed, arrange, in_order, readable, split_common
from cellweave.io.naming.patterns import explain_names
from cellweave.io.naming.vocabulary import NOT_DEPTH, POSITION, SEQUENCE, STAIN, TAGS, WELL

_VENDORS = [re.compile(pattern) for pattern in vocabulary.VENDORS.values()]
_DIGITS = re.compile(r"\d+")


def infer_images(
    folder: Path, inner: Mapping[Path, str], only_planes: bool = False
) -> tuple[list[FileSet], str]:
    """Group files into images. `inner` has those of the axes T, C and Z that each file holds itself.

    Also returns a message if the images differ by something other than a position or a specimen.
    With `only_planes`, no number is taken for a position.
    """
    stems = {file: _stem(folder, file) for file in inner}
    wells = _well_contexts(stems.values())
    members = [_read_tags(file, stem, inner[file], wells) for file, stem in stems.items()]
    _mend_bruker_movies(members)
    images, doubt = [], ""
    for family in _grouped(members, lambda m: (inner[m.file], *sorted(m.place), m.file.suffix.lower()[:4])):
        held = inner[family[0].file]
        if "C" not in held and not _read_stains(family):
            images.append(_refused(folder, family, held))
            continue
        if "Z" not in held:
            _split_sequence_numbers(family)
        found = []
        for alike in _grouped(family, lambda member: (_DIGITS.sub("0", member.rest), "C" in member.place)):
            had_z = "Z" in alike[0].place
            if "Z" not in held and not _read_counter(alike, "T" not in held, only_planes):
                images.append(_refused(folder, alike, held))
                continue
            images += _arrange_alike(folder, alike, is_z_untagged="Z" in alike[0].place and not had_z)
            found += alike
        for kind in _grouped(found, lambda member: tuple(sorted(member.place))):
            if len({POSITION.sub("", rest) for rest in {member.rest for member in kind}}) > 1:
                doubt = explain_names(folder, [member.file for member in kind], "Z" not in held)
    return images, doubt


def _refused(folder: Path, members: Sequence[Placed], held: str) -> FileSet:
    files = tuple(member.file for member in members)
    name = readable(split_common([file.stem for file in files])[0]).strip("-_ .")
    return FileSet(folder, name, files, problem=explain_names(folder, files, "Z" not in held))


def _arrange_alike(folder: Path, alike: Sequence[Placed], is_z_untagged: bool) -> Iterator[FileSet]:
    """A position that has lost a channel must not pass the next one off under its number."""
    channels = in_order({member.place["C"] for member in alike if "C" in member.place})
    groups = _grouped(alike, lambda member: member.rest)
    owned = [{member.place.get("C") for member in members} for members in groups]
    for members, own in zip(groups, owned, strict=True):
        image = replace(arrange(folder, members), is_z_untagged=is_z_untagged)
        if set(channels) in owned and (lost := [one for one in channels[: len(own)] if one not in own]):
            problem = f"{image.path} has no file for c = {lost[0]}, as those beside it have. Add it."
            image = replace(image, problem=problem)
        yield image


def _grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _stem(folder: Path, file: Path) -> str:
    """A file's name without its ending, after those of its subfolders that it does not repeat."""
    stem = re.sub(r"(?i)(\.ome)?\.zarr$|\.ome$", "", file.stem)
    subfolders = [part for part in file.parts[len(folder.parts) : -1] if part.lower() not in stem.lower()]
    return readable("/".join([*subfolders, stem]))


def _well_contexts(stems: Iterable[str]) -> set[tuple[str, str]]:
    """The text around wells outside row C. In the same place, C01 is a well and not a channel."""
    return {_context(well) for stem in stems for well in WELL.finditer(stem) if well[1] != "C"}


def _context(match: re.Match[str]) -> tuple[str, str]:
    return match.string[: match.start()], match.string[match.end() :][:1]


def _is_well(tag: re.Match[str], wells: set[tuple[str, str]]) -> bool:
    """C01 is also a well if a site or a wavelength follows it, as in plate_C01_s1_w2."""
    has_site = re.match(r"\d\d_[sfw]\d", tag.string[tag.start() + 1 :])
    return bool(WELL.fullmatch(tag[0]) and (has_site or _context(tag) in wells))


def _read_tags(file: Path, stem: str, held: str, wells: set[tuple[str, str]]) -> Placed:
    member = Placed(file, stem)
    if match := next(filter(None, (vendor.search(stem) for vendor in _VENDORS)), None):
        parts = {name: text for name, text in match.groupdict().items() if text is not None}
        for name in sorted(parts, key=match.start, reverse=True):
            if {"stain": "C"}.get(name, name) not in held:
                member.cut(*match.span(name))
                if name in TAGS:
                    member.place[name] = int(_DIGITS.findall(parts[name])[-1])
        if "stain" in parts and "C" not in held:
            member.stain = parts["stain"]
            member.place.setdefault("C", member.stain)
    for axis, tag in TAGS.items():
        if axis not in held and axis not in member.place:
            tags = [found for found in tag.finditer(member.rest) if not _is_well(found, wells)]
            if tags:
                member.place[axis] = int(tags[-1][1])
                member.cut(*tags[-1].span())
    return member


def _mend_bruker_movies(members: Sequence[Placed]) -> None:
    """The last number of a T-series with a single cycle counts time points, not planes."""
    movies = [
        m for m in members if re.match(r"TSeries.*_Cycle\d", m.file.name) and {"T", "Z"} <= set(m.place)
    ]
    for movie in _grouped(movies, lambda member: member.rest):
        if len({member.place["T"] for member in movie}) == 1:
            for member in movie:
                member.place["T"], member.place["Z"] = member.place["Z"], 0


def _read_stains(family: Sequence[Placed]) -> bool:
    """Find the part of the names in which stains vary. Returns False if that contradicts a channel's tag."""
    if family[0].stain:
        return True
    rests = {member.rest for member in family}
    contexts = {(rest[: m.start()], rest[m.end() :]) for rest in rests for m in STAIN.finditer(rest)}
    lengths = {(len(before), len(after)) for before, after in contexts}
    words = defaultdict(list)
    for rest, (before, after) in itertools.product(rests, lengths):
        context, word = (rest[:before], rest[len(rest) - after :]), rest[before : len(rest) - after]
        if before + after < len(rest) and context in contexts and not vocabulary.DERIVED.search(word):
            words[context].append(word)
    stains: dict[str, re.Pattern[str]] = {}
    for (start, end), found in sorted(words.items(), key=lambda item: (len(item[1]), item[0])):
        if vocabulary.are_stains(found):  # where two readings overlap, the one with more channels wins
            # Any numbers may stand around the word, so that a plane counts even if its twin is lost.
            before_it, after_it = (_DIGITS.sub(r"\\d+", re.escape(text)) for text in (start, end))
            for word in found:
                around = f"{before_it}({re.escape(word)}){after_it}"
                stains.pop(around, None)
                stains[around] = re.compile(around)
    stained = []
    for member in family:
        if match := next(
            filter(None, (one.fullmatch(member.rest) for one in reversed(stains.values()))), None
        ):
            member.stain = match[1]
            member.place.setdefault("C", member.stain)
            member.cut(*match.span(1))
            stained.append(member)
    channels = _grouped(stained, lambda member: (member.rest, member.place["C"]))
    return all(len({member.stain for member in channel}) == 1 for channel in channels)


def _split_sequence_numbers(family: Sequence[Placed]) -> None:
    """Fiji appends four digits to a title, so the planes of emb1 and emb2 start at emb10000 and emb20000."""
    if any(re.search(r"(?<!\d)0?[1-9]\d?0000$", member.rest) for member in family):
        for member in family:
            member.rest = re.sub(r"(?<=\d)(?=\d{4}$)", CUT, member.rest)


def _read_counter(alike: Sequence[Placed], may_be_z: bool, only_planes: bool) -> bool:
    """Take the one number that counts planes for z. The names of `alike` differ only in their numbers.

    Returns False if a number counts something, and nothing tells what.
    """
    first = alike[0].rest
    positions = [m.span() for m in POSITION.finditer(first) if not (only_planes or SEQUENCE.fullmatch(m[0]))]
    rows = [list(_DIGITS.finditer(member.rest)) for member in alike]
    varying = {}
    for at, number in enumerate(rows[0]):
        values = sorted({int(row[at][0]) for row in rows})
        if len(values) > 1 and not any(start <= number.start() < stop for start, stop in positions):
            varying[at] = values
    if "Z" in alike[0].place:
        # A number after a word, as in wt1_z01, belongs to a stack's name. One by itself may be a channel.
        named = {found.end() for found in re.finditer(r"[^\W\d_] ?\d+", first)}
        named |= {found.end() for found in SEQUENCE.finditer(first)}
        return all(rows[0][at].end() in named for at in varying)
    if not any(map(_counts, varying.values())):
        return True
    at, *others = varying
    number = rows[0][at]
    not_depth = any(
        m.start() <= number.start() < m.end() for m in NOT_DEPTH.finditer(first.replace("_", " "))
    )
    is_movie = len({member.place.get("T") for member in alike}) > 1
    if others or not_depth or not may_be_z or (is_movie and number.end() < len(first)):
        return False
    for member, row in zip(alike, rows, strict=True):
        member.place["Z"] = int(row[at][0])
        member.cut(*row[at].span())
    return True


def _counts(values: Sequence[int]) -> bool:
    """Tell whether sorted numbers go up in even steps, apart from a few lost ones."""
    steps = [high - low for low, high in itertools.pairwise(values)]
    even = steps.count(min(steps))
    return 2 * even >= len(steps) if min(steps) == 1 else 2 * even > len(steps) > 1
