"""What a network looks at: one scene, or several dates of one place as one image."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely

from ...jobs import ImageryError, UnitsError
from ...models.card import Card
from ..monitor import Monitor
from . import units
from .grid import Grid, Window
from .reader import Pixels, Reader
from .scene import Scene

#: Stacked dates are held as 16-bit multiples of this, with 0 where a date is masked.
STEP = 2.0**-14
MAX_DAYS_OFF = 45

type Read = Callable[[Grid, Window], Pixels]


@dataclass(frozen=True)
class Series:
    #: All in one CRS.
    scenes: tuple[Scene, ...]
    #: None for a date that is masked whole.
    scalings: tuple[units.Scaling | None, ...]

    @classmethod
    def of(cls, scenes: Sequence[Scene], card: Card, monitor: Monitor) -> Self:
        """A date that looks like nothing the model knows is most likely cloud, and is masked if others remain."""
        scalings: list[units.Scaling | None] = []
        errors = []
        for scene in scenes:
            try:
                scalings.append(units.scaling(scene, card.bands, card.eight_bit))
            except UnitsError as error:
                scalings.append(None)
                errors.append(error)
        if 2 * len(errors) > len(scenes):
            raise errors[0]
        for fault in errors:
            monitor.warn(f"One date is masked. {fault}")
        return cls(tuple(scenes), tuple(scalings))

    @property
    def scaling(self) -> units.Scaling:
        """For what `reader` gives."""
        if len(self.scenes) == 1 and self.scalings[0]:
            return self.scalings[0]
        return units.Scaling(np.full((1, 1, 1), STEP, np.float32), np.zeros((1, 1, 1), np.float32))

    @contextmanager
    def reader(self) -> Iterator[Read]:
        with ExitStack() as stack:
            readers = [stack.enter_context(Reader(scene)) for scene in self.scenes]

            def read(grid: Grid, window: Window) -> Pixels:
                values = np.zeros((len(readers), len(self.scenes[0].bands), *window.shape), np.uint16)
                for date, reader, scaling in zip(values, readers, self.scalings, strict=True):
                    if scaling:
                        pixels = reader.read(grid, window)
                        date[:] = np.maximum(scaling(pixels) / STEP, pixels.valid)
                return Pixels(values.reshape(-1, *window.shape), values[:, 0].any(0))

            yield readers[0].read if len(readers) == 1 else read


def lined_up(scenes: Sequence[Scene]) -> list[Scene]:
    """The scenes in the first one's CRS."""
    return [scene.in_crs(scenes[0].crs) for scene in scenes]


def in_order(scenes: Sequence[Scene], monitor: Monitor) -> list[Scene]:
    """Dates of one place, the earliest first."""
    ordered = lined_up(scenes)
    for scene in ordered[1:]:
        if not scene.footprint.intersection(ordered[0].footprint).area:
            raise ImageryError(f"{scene.name} and {ordered[0].name} don't overlap, so they can't be stacked as dates.")
    if undated := [scene.name for scene in ordered if not scene.date]:
        monitor.warn(f"{undated[0]} has no date in its tags or its name, so the dates are taken in the order given.")
        return ordered
    ordered.sort(key=lambda scene: scene.date or "")
    monitor.log(f"Dates, in order: {', '.join(scene.date or '' for scene in ordered)}.")
    return ordered


def check_dates(scenes: Sequence[Scene], learned: Sequence[str]) -> None:
    """Refuse dates, already in order, that aren't at about the same times of year as a model's."""
    wanted = f"The model sees {len(learned)} dates at once ({', '.join(date or 'undated' for date in learned)})"
    if len(scenes) != len(learned):
        raise ImageryError(f"{wanted}, and was given {len(scenes)}. Give one as INPUT and the others as MORE_INPUTS.")
    for number, (scene, date) in enumerate(zip(scenes, learned, strict=True), 1):
        if scene.date and date:
            days = (datetime.date.fromisoformat(scene.date) - datetime.date.fromisoformat(date)).days % 365.25
            if min(days, 365.25 - days) > MAX_DAYS_OFF:
                raise ImageryError(
                    f"{wanted}, but date {number} here is {scene.date} ({scene.name}). Each must be within "
                    f"{MAX_DAYS_OFF} days of the same time of year. A cloudy date will do."
                )


def as_one(scenes: Sequence[Scene]) -> Scene:
    """A name, a date and a footprint for scenes that are mapped together."""
    if len(scenes) == 1:
        return scenes[0]
    dates = sorted({scene.date for scene in scenes if scene.date})
    return replace(
        scenes[0],
        name=f"{scenes[0].name} and {len(scenes) - 1} more",
        date=f"{dates[0]}/{dates[-1]}" if len(dates) > 1 else next(iter(dates), None),
        footprint=shapely.union_all([scene.footprint for scene in scenes]),
        imaged=shapely.union_all([scene.imaged for scene in scenes]),
    )
