"""Many rasters: which of them belong together, and those of one date read as one image."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Self

import numpy as np
import shapely
from rasterio.crs import CRS

from ...jobs import Raster
from ...models.card import Card
from .. import boxes
from ..boxes import Array
from ..monitor import Monitor
from .grid import Grid, Window
from .ground import WGS84, reproject_ground
from .scene import Scene
from .series import Series

#: Undated rasters that share more of their ground than this are other dates of it, and not its neighbours.
SAME_GROUND = 0.5
OPEN_AT_ONCE = 64


def grouped(scenes: Sequence[Scene], across_dates: bool) -> list[list[list[Scene]]]:
    """By place, and then by date. A place is rasters that touch, and are of one date unless `across_dates`."""
    if len(scenes) == 1:
        return [[list(scenes)]]
    outlines = np.array([scene.footprint.buffer(scene.placement.pixel_units.max(), 1) for scene in scenes], object)
    if len({scene.crs for scene in scenes}) > 1:
        outlines[:] = [reproject_ground(one, scene.crs, WGS84) for one, scene in zip(outlines, scenes, strict=True)]
    outlines[[scene.placement.is_bare for scene in scenes]] = None
    later, earlier = shapely.STRtree(outlines).query(outlines, "intersects")
    later, earlier = later[later > earlier], earlier[later > earlier]

    undated = np.array([scene.date is None for scene in scenes])
    pairs = np.column_stack([later, earlier])[undated[later] & undated[earlier]]
    shared = shapely.area(shapely.intersection(*outlines[pairs.T]))
    covered: dict[int, list[int]] = defaultdict(list)
    for one, other in pairs[shared > SAME_GROUND * shapely.area(outlines[pairs]).min(1)].tolist():
        covered[one].append(other)
    dates: list[str] = []
    for index, scene in enumerate(scenes):
        taken = {dates[other] for other in covered[index]}
        dates.append(scene.date or next(name for name in map(str, count()) if name not in taken))

    joined = across_dates | (np.array(dates)[later] == np.array(dates)[earlier])
    places = []
    for members in boxes.connected(len(scenes), later[joined], earlier[joined]):
        by_date = defaultdict(list)
        for index in members:
            by_date[dates[index]].append(scenes[index].in_crs(scenes[members[0]].crs))
        places.append(list(by_date.values()))
    return places


@dataclass(frozen=True)
class Source:
    """All that another machine needs to open a scene again."""

    raster: Raster
    bands: str
    crs: CRS | None

    @classmethod
    def of(cls, scene: Scene) -> Self:
        return cls(scene.raster, ",".join(f"{role}={number}" for role, number in scene.bands.items()), scene.crs)


class _Opened:
    """Closed when the last thread lets go of it."""

    def __init__(self, series: Series) -> None:
        files = ExitStack()
        self.read, self.scaling = files.enter_context(series.reader()), series.scaling
        self.footprint = series.scenes[0].footprint
        weakref.finalize(self, files.close)


class Imagery:
    """Network input from any sources, of which only the latest stay open. Safe to share between threads."""

    def __init__(self, card: Card, pixel_size: float | None, known: Iterable[Scene], monitor: Monitor) -> None:
        self._card, self._pixel_size, self._monitor = card, pixel_size, monitor
        self._known = {Source.of(scene): scene for scene in known}
        self._opened, self._lock = lru_cache(OPEN_AT_ONCE)(self._open), threading.Lock()

    def close(self) -> None:
        self._opened.cache_clear()

    def look(self, sources: tuple[Source, ...], grid: Grid, window: Window) -> tuple[Array | None, Array]:
        """The input, unless there is no imagery, and its validity.

        `sources` are the dates of a model that stacks them, and otherwise a mosaic in which the first valid one counts.
        """
        if self._card.dates or len(sources) == 1:
            opened = self._get(sources)
            pixels = opened.read(grid, window)
            return opened.scaling(pixels) if pixels.valid.any() else None, pixels.valid
        image, valid = np.zeros((self._card.channels, *window.shape), np.float32), np.zeros(window.shape, bool)
        for source in sources:
            opened = self._get((source,))
            own = grid.enclosing(opened.footprint).within(window)
            if min(own.shape) > 0 and not valid[part := own.slices(window)].all():
                pixels = opened.read(grid, own)
                np.copyto(image[:, *part], opened.scaling(pixels), where=pixels.valid & ~valid[part])
                valid[part] |= pixels.valid
        return image if valid.any() else None, valid

    def _get(self, sources: tuple[Source, ...]) -> _Opened:
        with self._lock:
            return self._opened(sources)

    def _open(self, sources: tuple[Source, ...]) -> _Opened:
        card = self._card
        scenes = [
            self._known.get(one)
            or Scene.open(one.raster, one.bands, self._pixel_size, card.roles, card.optional_roles).in_crs(one.crs)
            for one in sources
        ]
        return _Opened(Series.of(scenes, card, self._monitor))
