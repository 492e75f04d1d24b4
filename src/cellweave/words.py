"""Counts in words."""


def noun_for(count: int, plural: str) -> str:
    """Return a noun such as "cells" or "nuclei" in the form that follows `count`."""
    if count != 1:
        return plural
    return "nucleus" if plural == "nuclei" else plural.removesuffix("s")


def counted(count: int, plural: str) -> str:
    """Spell a count with its noun, as in "1,200 cells" or "1 cell"."""
    return f"{count:,} {noun_for(count, plural)}"
