"""What each band of a raster is, and which of them a model takes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from ...jobs import ImageryError, OptionError
from .dataset import sample

RGB = ("red", "green", "blue")
#: Tried in order on a band's description. Two-digit numbers are Sentinel-2's; Landsat's differ by satellite.
NAMES = {
    "scl": r"scl",
    "qa_pixel": r"qa pixel",
    "rededge": r"red ?edge|b0[567]",
    "swir1": r"(swir|short ?wave infra ?red) ?16?|b11",
    "swir2": r"(swir|short ?wave infra ?red) ?22?|b12",
    "thermal": r"thermal|tir|lwir",
    "swir": r"swir|short ?wave|mid infra ?red",
    "nir": r"nir(08)?|near ?infra ?red|near ir|infra ?red|b08",
    "red": r"red|b04|^r$",
    "green": r"green|b03|^g$",
    "coastal": r"coastal|ultra ?blue|deep blue|aerosol|b01",
    "blue": r"blue|b02|^b$",
    "gray": r"gr[ae]y|pan|panchromatic",
}
INTERPRETATIONS = {name: name for name in (*RGB, "nir", "rededge", "coastal")} | {"pan": "gray"}


def alpha_band(dataset: DatasetReader) -> int | None:
    """The number of the band that is a mask. Tags often lie, so its values decide: a mask is mostly one value."""
    names = [
        f"{colour.name} {text}".lower() for colour, text in zip(dataset.colorinterp, dataset.descriptions, strict=True)
    ]
    tagged = [number for number, name in enumerate(names, 1) if re.search(r"\b(alpha|mask)\b", name)]
    last = tagged[0] if tagged else dataset.count
    if dataset.count == 1 or not (
        tagged or (last == 4 and dataset.dtypes[-1] == "uint8" and not dataset.descriptions[-1])
    ):
        return None
    values = sample(dataset, [last])
    opaque = values[values > 0]
    if not opaque.size:
        return last if tagged else None
    return last if np.mean(opaque == (opaque.max() if tagged else 255)) > 0.5 else None


def roles(dataset: DatasetReader, alpha: int | None, known: Mapping[int, str]) -> dict[str, int]:
    """The band number of each role. Those `known` are taken as they are. A band that nothing names is `band N`."""
    if dataset.colorinterp[0] == ColorInterp.palette:
        return dict(zip(RGB, (1, 2, 3), strict=True))
    numbers = [number for number in dataset.indexes if number != alpha]
    if len(numbers) == 1 and not known:
        return {"gray": numbers[0]}
    found = dict(known)
    described = [_described(text) for text in dataset.descriptions]
    interpreted = [INTERPRETATIONS.get(colour.name) for colour in dataset.colorinterp]
    # Of "green i" and "green", the plainer name is the usual band.
    plainest_first = sorted(numbers, key=lambda number: len(dataset.descriptions[number - 1] or ""))
    for names in (described, interpreted):
        for number in plainest_first:
            if (role := names[number - 1]) and number not in found and role not in found.values():
                found[number] = role
    eight_bit = dataset.dtypes[0] == "uint8"
    if not found and (len(numbers) == 3 or (len(numbers) == 4 and eight_bit)):
        found = dict(zip(numbers, RGB, strict=False))
    if len(numbers) == 4 and sorted(found.values()) == sorted(RGB) and not dataset.descriptions[3]:
        found.setdefault(numbers[3], "nir")
    return {found.get(number, f"band {number}"): number for number in numbers}


def parse(text: str, wanted: Sequence[str] | None) -> dict[str, int]:
    """BANDS as roles and numbers. Bare numbers stand for `wanted`, in order."""
    items = [item.rpartition("=") for item in re.split(r"[,;]", text) if item.strip()]
    if not items or not all(number.strip().isdecimal() for _, _, number in items):
        raise OptionError(f"BANDS should look like red=3,green=2,blue=1 or 3,2,1, not '{text}'.")
    if all(role for role, _, _ in items):
        return {role.strip().lower(): int(number) for role, _, number in items}
    order = wanted or usual_roles(len(items))
    if len(items) != len(order) or any(role for role, _, _ in items):
        raise OptionError(f"BANDS needs one number for each of {', '.join(order)}, not '{text}'.")
    return {role: int(number) for role, (_, _, number) in zip(order, items, strict=True)}


def usual_roles(count: int) -> Sequence[str]:
    return {1: ("gray",), 3: RGB, 4: (*RGB, "nir")}.get(count) or [f"band {n}" for n in range(1, count + 1)]


def match(name: str, available: dict[str, int], wanted: Sequence[str]) -> dict[str, int]:
    """The band numbers of `wanted`, in its order."""
    if missing := [role for role in wanted if role not in available]:
        example = ",".join(f"{role}={number}" for number, role in enumerate(wanted, 1))
        raise ImageryError(
            f"The model needs the bands {', '.join(wanted)}, but {name} has {', '.join(available)}, "
            f"and no {' or '.join(missing)}. If they are there under other names, give their numbers in BANDS, "
            f"as in {example}. Otherwise train a model on this kind of imagery."
        )
    return {role: available[role] for role in wanted}


def _described(description: str | None) -> str | None:
    words = re.sub(r"[\W_]+", " ", description or "").strip().lower()
    return next((role for role, pattern in NAMES.items() if re.search(rf"\b({pattern})\b", words)), None)
