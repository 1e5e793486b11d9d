"""Masks as training targets."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from rasterio.features import rasterize, sieve

from ...boxes import Array
from ...imagery.reader import Pixels, warp
from ...labels.masks import Painted, Polygons, overview
from ...prediction.tiler import Tile
from ..augment import View, noise, strange_ground
from ..pool import HIDDEN, KNOWN, Anchors, Patch, Source, labelled_ground, outside

ANCHORS_A_CLASS = 400
#: So much labelled ground counts as one example.
EXAMPLE_PX = 64 * 64
#: The state of made-up ground, and the share of crops that have some.
STRANGE, STRANGE_SHARE = 255, 0.3


@dataclass(frozen=True, eq=False)
class MaskPatch(Patch):
    outlines: Array | None
    background: int

    def vary(self, view: View, image: Array, state: Array) -> None:
        """The background of objects can be anything, so cover part of some crops with ground that never was."""
        if self.outlines is not None and view.rng.random() < STRANGE_SHARE:
            covered = (noise(view.side, 4, view.rng) > view.rng.uniform(0, 0.8)) & (state != HIDDEN)
            np.copyto(image, strange_ground(len(image), view.side, view.rng), where=covered)
            state[covered] = STRANGE

    def targets(self, view: View, state: Array) -> tuple[Array, ...]:
        outlines = np.zeros_like(state)
        if self.outlines is not None:
            outlines = warp(self.outlines[None], view.to_patch, state.shape, nearest=True)[0]
        strange = state == STRANGE
        return np.where(strange, self.background, state.astype(np.int64) - KNOWN).clip(-1), outlines.view(
            bool
        ) & ~strange


@dataclass(frozen=True)
class MaskSource(Source):
    labelled: Painted
    class_count: int
    outlines: bool
    despeckle: int | None

    def patch(self, tile: Tile, margin: int, pixels: Pixels) -> MaskPatch:
        window, labels = tile.core.padded(margin), self.labelled.labels
        to_map = tile.grid.of_window(window)
        painted = labels.paint(self.labelled.scene, to_map, window.shape)
        if self.despeckle:
            painted = sieve(painted, min(self.despeckle, painted.size - 1), mask=painted >= 0)
        state = ((painted + KNOWN) * pixels.valid).astype(np.uint8)

        outlines = None
        if self.outlines and isinstance(labels, Polygons):
            near = labels.objects[shapely.intersects(labels.objects, tile.grid.outline(window))]
            lines = rasterize(list(shapely.boundary(near)), window.shape, transform=to_map, dtype="uint8")
            outlines = cv2.dilate(lines, np.ones((3, 3), np.uint8))
        anchors = _anchors(state, margin, self.class_count)
        return MaskPatch(
            pixels.values,
            state,
            self.series.scaling,
            anchors,
            labelled_ground(state, margin, 8),
            outlines,
            self.class_count,
        )

    def pixels_by_class(self) -> Array:
        """Outside the held-out ground, as estimated from a small picture of the labels."""
        item = self.labelled
        to_map, shape = overview(item.scene, item.known, 256 * 256)
        painted = item.labels.paint(item.scene, to_map, shape, exact=False)[outside(self.held_out, to_map, shape)]
        counts = np.bincount(painted[painted >= 0], minlength=self.class_count)[: self.class_count]
        return counts * to_map.determinant / self.grid.transform.determinant


def _anchors(state: Array, margin: int, class_count: int) -> Anchors:
    """Some pixels of each class and of the background, however rare."""
    core = np.minimum(state[margin:-margin, margin:-margin], KNOWN + class_count)
    parts = [np.empty((0, 4))]
    for code in np.flatnonzero(np.bincount(core.ravel())[KNOWN:]):
        places = np.flatnonzero(core == KNOWN + code)
        rows, columns = np.unravel_index(places[:: len(places) // ANCHORS_A_CLASS + 1], core.shape)
        weight = len(places) / len(rows) / EXAMPLE_PX
        parts.append(np.column_stack(np.broadcast_arrays(columns + margin, rows + margin, code, weight)))
    table = np.vstack(parts)
    return Anchors(table[:, :2], table[:, 2].astype(int), table[:, 3])
