"""The one sampler: batches of small crops from the pool, round objects, on background, and where the network errs."""

from dataclasses import dataclass

import numpy as np
import torch
from affine import Affine

from ...jobs import LabelError
from ...models.network import Batch
from .. import boxes
from ..boxes import Array
from ..imagery.reader import Pixels, warp
from .augment import distort_colours, random_view
from .pool import HIDDEN, KNOWN, Patch, Pool

BATCH_SIZE = 8
REPLAY_SHARE, OBJECT_SHARE = 0.25, 0.6
HARD_PLACES_KEPT = 300
#: An object with less than this share of it in a crop is neither an example nor background.
MIN_VISIBLE = 0.6
#: The weight of a box that was guessed by turning a drawn one.
GUESSED_TRUST = 0.3


@dataclass(frozen=True)
class Crop:
    patch: Patch
    #: From the crop's pixels to the patch's.
    view: Affine
    image: Array
    known: Array
    boxes: Array
    classes: Array
    trust: Array


class Sampler:
    def __init__(self, pool: Pool, crop_px: int, random: np.random.Generator) -> None:
        self._pool, self._side, self._random = pool, crop_px, random
        self._hard: list[tuple[float, Patch, Array]] = []
        self._crops: list[Crop] = []
        self._index()
        if not self._objects:
            raise LabelError(
                "No object is left to train on: they lie on no-data, or so close together that validation takes all. "
                "Draw more objects, spread over the imagery."
            )

    def __call__(self) -> Batch:
        if self._pool.refresh():
            self._index()
        self._crops = crops = [self._crop(*self._place()) for _ in range(BATCH_SIZE)]
        most = max(1, *(len(crop.boxes) for crop in crops))
        padded = np.zeros((len(crops), most, 6), np.float32)
        padded[..., 4] = -1
        for rows, crop in zip(padded, crops, strict=True):
            rows[: len(crop.boxes)] = np.column_stack([crop.boxes, crop.classes, crop.trust])
        objects = torch.from_numpy(padded)
        images = torch.from_numpy(np.stack([crop.image for crop in crops]))
        known = torch.from_numpy(np.stack([crop.known for crop in crops]))
        images = images.contiguous(memory_format=torch.channels_last)
        return Batch(images, known, objects[..., :4], objects[..., 4].long(), objects[..., 5])

    def remember(self, difficulty: torch.Tensor) -> None:
        """Note the worst place in each crop of the last batch."""
        for crop, errors in zip(self._crops, difficulty.cpu().numpy(), strict=True):
            cell = np.array(np.unravel_index(errors.argmax(), errors.shape)[::-1])
            place = boxes.apply(crop.view, (cell + 0.5) * self._side / len(errors))
            self._hard.append((float(errors.max()), crop.patch, place))
        self._hard.sort(key=lambda entry: -entry[0])
        del self._hard[HARD_PLACES_KEPT:]

    def _index(self) -> None:
        patches = list(self._pool.patches)
        self._hard = [entry for entry in self._hard if entry[1] in patches]
        self._objects = [(patch, index) for patch in patches for index in np.flatnonzero(patch.own)]
        classes = np.array([patch.classes[index] for patch, index in self._objects], int)
        # Halfway between every object and every class being equally likely.
        self._object_odds = (np.bincount(classes)[classes] ** -0.5).cumsum()
        self._ground_odds = np.cumsum([len(patch.ground) for patch in patches])

    def _place(self) -> tuple[Patch, Array]:
        """The patch and centre of the next crop."""
        random = self._random
        shift = random.uniform(-1, 1, 2) * self._side
        if len(self._hard) > 20 and random.random() < REPLAY_SHARE:
            _, patch, place = self._hard.pop(random.integers(10))
            return patch, place + 0.3 * shift
        if self._objects and (random.random() < OBJECT_SHARE or not self._ground_odds[-1]):
            patch, index = self._objects[self._draw(self._object_odds)]
            return patch, patch.outlines[index].mean(0) + 0.35 * shift
        patch = self._pool.patches[self._draw(self._ground_odds)]
        return patch, (random.choice(patch.ground) if len(patch.ground) else np.zeros(2)) + 0.1 * shift

    def _draw(self, odds: Array) -> int:
        return int(np.searchsorted(odds, self._random.random() * odds[-1]))

    def _crop(self, patch: Patch, centre: Array) -> Crop:
        side = self._side
        view, turned = random_view(centre, side, self._random)
        state = warp(patch.state[None], view, (side, side), nearest=True)[0]
        image = patch.scaling(Pixels(warp(patch.values, view, (side, side)), state != HIDDEN))
        image = distort_colours(image, state != HIDDEN, self._random)

        near = np.flatnonzero((np.abs(patch.outlines[:, 0] - centre) < 2 * side).all(1))
        outlines = boxes.apply(~view, patch.outlines[near])
        found = np.hstack([outlines.min(1), outlines.max(1)])
        inside = found.clip(0, side)
        visible = boxes.sides(inside).prod(1) / np.minimum(boxes.sides(found), side).prod(1).clip(1e-6)
        length = boxes.sides(found).max(1)
        fits = (length >= patch.smallest) & (length <= patch.largest)
        nearly = (length >= patch.smallest / 1.5) & (length <= patch.largest * 1.5)
        example = fits & (visible >= MIN_VISIBLE)

        known = state == KNOWN
        doubtful = found[nearly & ~example & (visible > 0)]
        middles = np.tile(boxes.centres(doubtful), 2)
        for left, top, right, bottom in (middles + 0.7 * (doubtful - middles)).clip(0, side).round().astype(int):
            known[top:bottom, left:right] = False
        trust = np.where(patch.exact[near] | (not turned), 1, GUESSED_TRUST)
        return Crop(patch, view, image, known, found[example], patch.classes[near][example], trust[example])
