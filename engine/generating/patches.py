"""Real imagery in memory as 8-bit colour, from which square pictures are cut with their metadata."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import shapely
from rasterio.features import geometry_mask

from ...jobs import ImageryError
from .. import boxes
from ..boxes import Array
from ..imagery import units
from ..imagery.grid import Grid, Window, shrink_at
from ..imagery.ground import WGS84, reproject
from ..imagery.reader import Reader
from ..monitor import Monitor
from . import captions
from .described import Described

MAX_ZOOM, MAX_SIDE_PX, MAX_PIXELS = 4, 1536, 4e8
STRETCH_PERCENTILES = 2, 98
TRIES = 8


@dataclass(frozen=True)
class Picture:
    #: (side, side, 3)
    image: Array
    #: The fields of a `Site` that are known, but for the caption.
    stated: dict[str, Any]
    rich: str
    short: str


@dataclass(frozen=True)
class Patch:
    #: (rows, columns, 3), and (rows, columns).
    image: Array
    valid: Array
    #: Where the imagery has a band that marks cloud.
    cloudy: Array | None
    stated: dict[str, Any]
    #: The labels' shapes in the patch's pixels, and their names.
    labels: tuple[Array, Array] | None
    #: The row and column of one whole picture.
    corner: tuple[int, int]
    #: How many times coarser than the patch a picture may be.
    max_zoom: float

    def cut(self, side: int, rng: np.random.Generator) -> Picture:
        """At a random place, resolution and turn."""
        for _ in range(TRIES):
            span = round(side * self.max_zoom ** rng.random())
            top, left = (int(rng.integers(length - span + 1)) for length in self.valid.shape)
            if self.valid[top : top + span, left : left + span].all():
                break
        else:
            span, (top, left) = side, self.corner
        part = np.s_[top : top + span, left : left + span]
        image = np.rot90(cv2.resize(self.image[part], (side, side), interpolation=cv2.INTER_AREA), rng.integers(4))
        stated = dict(self.stated)
        if "resolution" in stated:
            stated["resolution"] *= span / side
        if self.cloudy is not None:
            stated.setdefault("cloud", float(self.cloudy[part].mean()))
        rich = stated.pop("caption", "")
        short = captions.short(rich)
        if self.labels and not rich:
            rich, short = captions.written(*self.labels, shapely.box(left, top, left + span, top + span))
        return Picture(image[:: rng.choice((1, -1))], stated, rich, short)


def read(
    sources: Sequence[Described], side: int, resolution: float | None, rng: np.random.Generator, monitor: Monitor
) -> list[Patch]:
    """Up to `MAX_PIXELS`, from all over the imagery."""
    grids = [Grid.of(one.scene, shrink_at(one.scene, resolution) if resolution else 1) for one in sources]
    windows = [
        [window for window in grid.cover(_ground(one), min(6 * side, MAX_SIDE_PX)) if min(window.shape) >= side]
        for one, grid in zip(sources, grids, strict=True)
    ]
    if small := [one.scene.name for one, own in zip(sources, windows, strict=True) if not own]:
        fault = f"{len(small)} rasters have less ground than one picture of {side} px: {', '.join(small[:10])}."
        if len(small) == len(sources):
            raise ImageryError(f"{fault} Use larger ones, or lower SIZE or RESOLUTION.")
        monitor.warn(f"{fault} They aren't used.")
    share = MAX_PIXELS / sum(math.prod(window.shape) for own in windows for window in own)
    if share < 1:
        monitor.log(f"A random {share:.1%} of the imagery is held in memory and used.")
    by_storage: dict[object, list[Patch]] = defaultdict(list)
    for one, grid, own in monitor.track(zip(sources, grids, windows, strict=True), len(sources), "Reading", (0, 0.02)):
        kept = [window for window in own if rng.random() < share]
        by_storage[one.scene.eight_bit or units.storage(one.scene)] += _read(one, grid, kept, side, resolution, monitor)
    patches = [one for kind, alike in by_storage.items() for one in (alike if kind is True else _stretched(alike))]
    if not patches:
        raise ImageryError(f"The imagery has no square of {side} px without no-data. Use other imagery, or lower SIZE.")
    return patches


def _ground(source: Described) -> shapely.Geometry:
    return source.scene.footprint if source.area is None else source.scene.footprint.intersection(source.area)


def _read(
    source: Described, grid: Grid, windows: Sequence[Window], side: int, resolution: float | None, monitor: Monitor
) -> list[Patch]:
    scene, found = source.scene, []
    # Cloud is something to learn here, so it isn't masked.
    with Reader(replace(scene, quality={})) as everything, Reader(scene) if scene.quality else nullcontext() as clear:
        for window in windows:
            monitor.check()
            pixels, to_map = everything.read(grid, window), grid.of_window(window)
            valid = pixels.valid
            if source.area is not None:
                valid = valid & geometry_mask([source.area], window.shape, to_map, invert=True)
            if (corner := _whole_picture(valid, side)) is None:
                continue
            outline, stated = grid.outline(window), dict(source.stated)
            if scene.pixel_size:
                stated["resolution"] = resolution or scene.pixel_size
            if scene.crs and not scene.placement.is_bare and (scene.crs.is_projected or scene.crs.is_geographic):
                [(longitude, latitude)] = reproject(
                    shapely.get_coordinates(outline.centroid), scene.crs, WGS84
                ).tolist()
                stated |= {"longitude": (longitude + 180) % 360 - 180, "latitude": latitude}
            labels = None
            if source.labels is not None:
                near = source.labels[shapely.intersects(shapely.envelope(source.labels.shapes), outline)]
                labels = shapely.make_valid(boxes.moved(~to_map, near.shapes)), near.names
            image = np.broadcast_to(pixels.values, (3, *window.shape)).transpose(1, 2, 0).copy()
            cloudy = valid & ~clear.read(grid, window).valid if clear else None
            zoom = 1 if resolution else min(MAX_ZOOM, min(window.shape) / side)
            found.append(Patch(image, valid, cloudy, stated, labels, corner, zoom))
    return found


def _whole_picture(valid: Array, side: int) -> tuple[int, int] | None:
    sums = cv2.integral(valid.view(np.uint8))
    whole = sums[side:, side:] - sums[side:, :-side] - sums[:-side, side:] + sums[:-side, :-side] == side**2
    return divmod(int(whole.argmax()), whole.shape[1]) if whole.any() else None


def _stretched(patches: Sequence[Patch]) -> list[Patch]:
    """One stretch for all bands and dates, from clear ground, so that colours and seasons stay as they were."""
    if not patches:
        return []
    clear = [one.valid if one.cloudy is None else one.valid & ~one.cloudy for one in patches]
    clear = clear if any(mask.any() for mask in clear) else [one.valid for one in patches]
    step = sum(one.valid.size for one in patches) // 2**22 + 1
    values = np.concatenate([one.image[mask][::step] for one, mask in zip(patches, clear, strict=True)])
    low, high = np.percentile(values, STRETCH_PERCENTILES)
    gain = 255 / max(high - low, 1e-12)
    return [replace(one, image=((one.image - low) * gain).clip(0, 255).round().astype(np.uint8)) for one in patches]
