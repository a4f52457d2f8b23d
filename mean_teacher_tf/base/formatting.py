"""Formatting durations, sizes and lists of names for messages."""

import difflib
import math
import unicodedata
from collections.abc import Iterable

MAX_LISTED = 5  # names in one sentence


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def percent(fraction: float) -> str:
    return "-" if math.isnan(fraction) else f"{fraction:.1%}"


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - MAX_LISTED:,} more" if len(every) > MAX_LISTED else ""
    return ", ".join(every[:MAX_LISTED]) + more


def padded(text: str, width: int) -> str:
    """`text` made printable and filled to `width` terminal columns."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return text.ljust(width - wide)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to add to an error message, if `word` looks like a misspelling."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
