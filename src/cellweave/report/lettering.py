"""Writing users' text into pictures, in the system's fonts: Pillow's own has little beyond ASCII."""

import unicodedata
from contextlib import suppress
from functools import cache

from PIL import Image, ImageDraw, ImageFont

_SIZE, _LINE = 15, 21
# Pillow looks for these in the font folders of Linux, macOS and Windows. The later ones have CJK letters.
_FILES = (
    *(
        "DejaVuSans.ttf",
        "NotoSans-Regular.ttf",
        "LiberationSans-Regular.ttf",
        "Arial Unicode.ttf",
        "arial.ttf",
    ),
    *("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "DroidSansFallbackFull.ttf"),
    *("Hiragino Sans GB.ttc", "AppleSDGothicNeo.ttc", "msyh.ttc", "msgothic.ttc", "malgun.ttf"),
)

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def lettering(text: str, width: int, colour: str) -> Image.Image:
    """Return text on a clear ground, in as many lines as it needs. A letter that no font has becomes "?"."""
    placed, left, top = [], 0.0, 0
    for letter in unicodedata.normalize("NFC", text):
        font = _font_for(letter)
        letter, font = (letter, font) if font else ("?", _fonts()[0])
        if left + (length := font.getlength(letter)) > width:
            left, top = 0, top + _LINE
        placed.append(((round(left), top + _SIZE), letter, font))
        left += length
    picture = Image.new("RGBA", (width, top + _LINE))
    pen = ImageDraw.Draw(picture)
    for place, letter, font in placed:
        pen.text(place, letter, colour, font, anchor="ls")
    return picture


def missing_letters(text: str) -> str:
    """Return the letters of a text that no font has."""
    return "".join(
        letter for letter in dict.fromkeys(unicodedata.normalize("NFC", text)) if not _font_for(letter)
    )


@cache
def _fonts() -> list[Font]:
    fonts: list[Font] = []
    for file in _FILES:
        with suppress(OSError):
            fonts.append(ImageFont.truetype(file, _SIZE))
    return [*fonts, ImageFont.load_default(_SIZE)]


@cache
def _font_for(letter: str) -> Font | None:
    """A font draws the same box for every letter that it lacks, and all lack U+FFFF."""
    drawn = (font for font in _fonts() if bytes(font.getmask(letter)) != bytes(font.getmask("\uffff")))
    return _fonts()[0] if letter.isspace() else next(drawn, None)
