"""One class table from the names that people typed, and the CLASSES option."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain, combinations

from ...jobs import LabelError, OptionError
from ..monitor import Monitor

MAX_CLASSES = 200
#: In place of a class index: an object whose class is empty, and one whose class wasn't picked.
UNKNOWN, UNWANTED = -1, -2
#: Codes of the Cropland Data Layer, double crops included.
_WHEATS = {"winter_wheat": (24, 26, 225, 236, 238), "spring_wheat": (23,), "durum_wheat": (22, 230, 234)}
CDL_PRESETS = _WHEATS | {"all_wheat": sum(_WHEATS.values(), ())}


def fold(name: str) -> str:
    """The form in which two spellings of a class are equal."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0*$", r"\1", name)


def parse(text: str) -> dict[str, list[str]]:
    """CLASSES as each new name with the names that it stands for."""
    groups: dict[str, list[str]] = {}
    for group in filter(str.strip, text.split(";")):
        name, equals, rest = group.partition("=")
        members = [member.strip() for member in (rest if equals else name).split(",") if member.strip()]
        if not members or not name.strip():
            raise OptionError(f"CLASSES should look like aircraft=Airplane,Jet;ship. '{group}' doesn't.")
        for member in members:
            groups.setdefault(name.strip() if equals else member, []).append(member)
    return groups


def index(
    counts: Counter[str | None], classes: str | None, monitor: Monitor, order: Sequence[str] = ()
) -> tuple[list[str], dict[str | None, int]]:
    """The class names, and the class index of every spelling that `counts` has. `order` is a data set's own."""
    counts = counts.copy()
    if empty := counts.pop(None, 0):
        monitor.warn(f"{empty} labels have no class. They count as neither objects nor background.")
    spellings: dict[str, str] = {}
    for name, _ in counts.most_common():
        if name is not None:
            spellings.setdefault(fold(name), name.strip())

    places = {fold(name): place for place, name in enumerate(order)}
    ordered = sorted(spellings.items(), key=lambda pair: (places.get(pair[0], len(places)), _natural(pair)))
    groups = parse(classes or "") or {name: [name] for _, name in ordered}
    if len(groups) > MAX_CLASSES:
        raise LabelError(
            f"The labels have {len(groups)} classes, and the limit is {MAX_CLASSES}. "
            "Check that CLASS_FIELD is the class and not an identifier, or merge classes with CLASSES."
        )
    numbers: dict[str, int] = {}
    for number, members in enumerate(groups.values()):
        for code in chain.from_iterable(map(_codes, members)):
            if numbers.setdefault(code, number) != number:
                raise OptionError(f"CLASSES puts '{code}' in two classes. Keep it in one.")
    present = ", ".join(list(spellings.values())[:20])
    for name, members in groups.items():
        absent = [member for member in members if spellings.keys().isdisjoint(_codes(member))]
        if absent == members:
            raise LabelError(f"CLASSES asks for '{name}', but no label is {' or '.join(absent)}. They are: {present}.")
        if absent:
            monitor.warn(f"No label is {' or '.join(absent)}, which CLASSES names. They are: {present}.")
    for first, second in combinations(groups, 2):
        if _near_miss(fold(first), fold(second)):
            monitor.warn(
                f"'{first}' and '{second}' are trained as two classes. "
                f"If they are one, merge them in CLASSES: {first}={first},{second}"
            )
    lookup: dict[str | None, int] = {name: numbers.get(fold(name), UNWANTED) for name in counts if name is not None}
    return list(groups), {None: UNKNOWN, **lookup}


def _natural(spelling: tuple[str, str]) -> tuple[int, str]:
    """Codes in order of number, and then names."""
    return int(spelling[0]) if re.fullmatch(r"-?[0-9]{1,9}", spelling[0]) else 10**9, spelling[0]


def _codes(member: str) -> list[str]:
    return [fold(member), *map(str, CDL_PRESETS.get(_preset_name(member), ()))]


def uses_presets(classes: str | None) -> bool:
    return any(_preset_name(member) in CDL_PRESETS for members in parse(classes or "").values() for member in members)


def _preset_name(member: str) -> str:
    return re.sub(r"[ -]", "_", fold(member))


def _near_miss(first: str, second: str) -> bool:
    same_digits = re.findall(r"\d+", first) == re.findall(r"\d+", second)
    return same_digits and difflib.SequenceMatcher(None, first, second).ratio() >= 0.8
