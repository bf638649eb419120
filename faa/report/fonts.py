"""Fonts for the scripts that matplotlib's own lacks, such as Chinese and Japanese."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def use_fitting_fonts(figure: Figure) -> None:
    texts = figure.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    if missing := frozenset(letter for letter in letters if not usual.get_char_index(ord(letter))):
        for text in texts:
            text.set_fontfamily([usual.family_name, *_families_with(missing)])


@cache
def _families_with(letters: frozenset[str]) -> list[str]:
    """Find system fonts for `letters`. matplotlib's own list misses those that were installed after it."""
    families = []
    for file in sorted(font_manager.findSystemFonts(), key=lambda file: ("regular" not in file.lower(), file)):
        with suppress(OSError, RuntimeError):  # one of bitmaps, say
            font = FT2Font(file)
            found = {letter for letter in letters if font.get_char_index(ord(letter))}
            if found and font.scalable and "last" not in font.family_name.lower():  # Last Resort draws only boxes
                font_manager.fontManager.addfont(file)
                families.append(font.family_name)
                letters -= found
        if not letters:
            return families
    logging.getLogger("faa").warning(
        "No installed font has %s, so plots show boxes for it. Install one, such as Noto Sans CJK.", min(letters)
    )
    return families
