"""Objects as training targets."""

from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.features import rasterize

from ....models.card import Level
from ... import boxes, rotated
from ...boxes import Array
from ...imagery.grid import Window
from ...imagery.reader import Pixels
from ...prediction.tiler import Tile
from ..augment import View
from ..pool import HIDDEN, KNOWN, UNKNOWN, Anchors, Patch, Source, labelled_ground

#: An object with less than this share of it in a crop is neither an example nor background.
MIN_VISIBLE = 0.6
#: The weight of a box that was guessed by turning a drawn one.
GUESSED_TRUST = 0.3
HAZE_SHARE, EDGE_SHARE = 0.12, 0.25
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True, eq=False)
class ObjectPatch(Patch):
    #: Points (objects, 24, 2) round each object, from which its box follows at any angle, or its 4 corners if oriented.
    outlines: Array
    #: Whether each outline was drawn, rather than guessed as the ellipse in a drawn box.
    exact: Array
    classes: Array
    level: Level
    oriented: bool

    def vary(self, view: View, image: Array, state: Array) -> None:
        """Haze and the raster's edge are too rare in most labels to be learned from them."""
        rng = view.rng
        if rng.random() < HAZE_SHARE:
            clear = rng.uniform(0.2, 0.7)
            image[:] = (image * clear + (1 - clear) * rng.uniform(0.5, 0.95)) * (state != HIDDEN)
        if rng.random() < EDGE_SHARE:
            side, depth = view.side, int(rng.uniform(0.15, 0.55) * view.side)
            strips = (
                (0, 0, depth, side),
                (0, 0, side, depth),
                (side - depth, 0, side, side),
                (0, side - depth, side, side),
            )
            left, top, right, bottom = strip = strips[rng.integers(4)]
            if not boxes.iou(self._near(view)[1], np.array([strip])).any():
                image[:, top:bottom, left:right], state[top:bottom, left:right] = 0, HIDDEN

    def _near(self, view: View) -> tuple[Array, Array]:
        """The objects that may show in a crop, and their boxes in its pixels."""
        centre = view.to_patch @ (view.side / 2, view.side / 2)
        near = np.flatnonzero((np.abs(self.outlines[:, 0] - centre) < 2 * view.side).all(1))
        outlines = boxes.apply(~view.to_patch, self.outlines[near])
        return near, np.hstack([outlines.min(1), outlines.max(1)])

    def targets(self, view: View, state: Array) -> tuple[Array, ...]:
        side, level = view.side, self.level
        near, found = self._near(view)
        visible = boxes.sides(found.clip(0, side)).prod(1) / np.minimum(boxes.sides(found), side).prod(1).clip(1e-6)
        unturned, angles = found, np.zeros(len(found))
        if self.oriented:
            unturned, angles = rotated.frames(boxes.apply(~view.to_patch, self.outlines[near]))
        length = boxes.sides(unturned).max(1)
        nearly = (length >= level.smallest / 1.5) & (length <= level.largest * 1.5)
        example = (length >= level.smallest) & (length <= level.largest) & (visible >= MIN_VISIBLE)

        known = state == KNOWN
        doubtful = found[nearly & ~example & (visible > 0)]
        middles = np.tile(boxes.centres(doubtful), 2)
        for left, top, right, bottom in (middles + 0.7 * (doubtful - middles)).clip(0, side).round().astype(int):
            known[top:bottom, left:right] = False
        trust = np.where(self.exact[near] | (not view.turned), 1, GUESSED_TRUST)
        # One row of padding, so that a batch with no object still has a shape.
        rows = np.column_stack([unturned, self.classes[near], trust, angles])
        rows = np.vstack([rows[example], [-1] * 7], dtype=np.float32)
        return known, rows[:, :4], rows[:, 4].astype(np.int64), rows[:, 5], rows[:, 6]


@dataclass(frozen=True)
class ObjectSource(Source):
    oriented: bool
    #: Points (N, 2) in map units. Crops are cut round them as if they were one more class, whose number this is.
    rejected: Array
    rejected_class: int

    def patch(self, tile: Tile, margin: int, pixels: Pixels) -> ObjectPatch:
        item, window = self.labelled, tile.window
        near = shapely.intersects(item.shapes, tile.grid.outline(window))
        shapes, classes = item.shapes[near], item.classes[near]
        hidden = shapely.area(shapely.intersection(shapes, self.held_out)) / shapely.area(shapes)
        cut = (hidden > 0.25) & (hidden < 1)
        to_map = tile.grid.of_window(window)
        layers = [(item.known, KNOWN), *((box, UNKNOWN) for box in shapely.envelope(shapes[cut]))]
        state = rasterize(layers, window.shape, UNKNOWN, transform=to_map, dtype="uint8") * pixels.valid

        shapes = boxes.moved(~to_map, shapes[hidden <= 0.25])
        bounds, classes = shapely.bounds(shapes), classes[hidden <= 0.25]
        outlines, exact = (rotated.corners(shapes), np.ones(len(shapes), bool)) if self.oriented else _outlines(shapes)
        length = boxes.sides(rotated.frames(outlines)[0] if self.oriented else bounds).max(1)
        own = boxes.within(bounds, shapely.box(*Window(0, 0, *window.shape[::-1]).padded(-margin)))
        own &= (length >= tile.level.smallest) & (length <= tile.level.largest)
        own[own] = pixels.valid[*boxes.centres(bounds[own]).astype(int).T[::-1]]
        hard = boxes.apply(~to_map, self.rejected)
        hard = hard[((hard >= margin) & (hard < np.subtract(window.shape[::-1], margin))).all(1)]
        hard = hard[state[*hard.astype(int).T[::-1]] == KNOWN]
        kinds = np.append(classes[own], np.full(len(hard), self.rejected_class))
        anchors = Anchors(np.vstack([boxes.centres(bounds[own]), hard]), kinds, np.ones(len(kinds)))
        ground = labelled_ground(state, margin, 16)
        return ObjectPatch(
            pixels.values,
            state,
            self.series.scaling,
            anchors,
            ground,
            outlines,
            exact,
            classes,
            tile.level,
            self.oriented,
        )


def _outlines(shapes: Array) -> tuple[Array, Array]:
    bounds = shapely.bounds(shapes)
    outlines = boxes.centres(bounds)[:, None] + boxes.sides(bounds)[:, None] / 2 * DIRECTIONS
    exact = shapely.area(shapes) < 0.85 * boxes.sides(bounds).prod(1)
    for index in np.flatnonzero(exact):
        points = shapely.get_coordinates(shapes[index])
        outlines[index] = points[(points @ DIRECTIONS.T).argmax(0)]
    return outlines, exact
