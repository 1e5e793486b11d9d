"""Captions written from labels, and the short form of any caption. Season and place are left to the metadata."""

import re
from collections import Counter

import shapely

from ..boxes import Array

OPENING = "an overhead view"
MAX_NAMED, SHORT_WORDS = 4, 6
#: A class that covers this much of a picture is ground cover, and not something to count.
COVER = 0.25


def written(shapes: Array, names: Array, picture: shapely.Polygon) -> tuple[str, str]:
    """The rich and the short caption of `picture`, which is in the same units as the shapes."""
    inside = shapely.intersects(shapes, picture)
    shares = shapely.area(shapely.clip_by_rect(shapes[inside], *picture.bounds)) / picture.area
    counts = Counter(names[inside].tolist())
    cover = {name: shares[names[inside] == name].sum() for name in counts}
    ranked = sorted(counts, key=lambda name: (cover[name] < COVER, -counts[name] * (cover[name] < COVER), name))
    words = {name: name.replace("_", " ") for name in ranked[:MAX_NAMED]}
    if not words:
        return OPENING, OPENING
    *first, last = (_phrase(word, counts[name], cover[name]) for name, word in words.items())
    return f"{OPENING} with {', '.join(first)}{' and ' * bool(first)}{last}", ", ".join(words.values())


def short(caption: str) -> str:
    """The first clause."""
    return " ".join(re.split(r"[,;:.](?:\s|$)|\s(?:with|and)\s", caption)[0].split()[:SHORT_WORDS]) or caption


def _phrase(word: str, count: int, cover: float) -> str:
    if cover >= COVER:
        return f"{'mostly' if cover > 0.6 else 'some'} {word}"
    if count == 1:
        return f"one {word}"
    return f"{'a few' if count < 8 else 'many'} {word}{'s' * (not word.endswith('s'))}"
