"""The one sampler: batches of small crops from the pool, round objects, on background, and where the network errs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from affine import Affine

from ...jobs import LabelError
from ...models.network import Batch
from .. import boxes
from ..boxes import Array
from ..imagery.reader import Pixels, warp
from .augment import distort_colours, random_view, strength_after
from .pool import HIDDEN, KNOWN, Patch, Pool

BATCH_SIZE = 6
#: Each is a share of the crops that those before it leave.
REPLAY_SHARE, OBJECT_SHARE, FALSE_ALARM_SHARE = 0.25, 0.55, 0.65
HARD_PLACES_KEPT = 300
#: An object with less than this share of it in a crop is neither an example nor background.
MIN_VISIBLE = 0.6
#: The weight of a box that was guessed by turning a drawn one.
GUESSED_TRUST = 0.3


@dataclass(frozen=True)
class View:
    patch: Patch
    #: From the crop's pixels to the patch's.
    to_patch: Affine
    #: Whether the angle is other than a quarter turn.
    turned: bool
    strength: float
    random: np.random.Generator


@dataclass(frozen=True)
class Crop:
    image: Array
    known: Array
    #: (N, 6): a box, a class, and how far the box is trusted.
    objects: Array


class Sampler:
    def __init__(self, pool: Pool, crop_px: int, random: np.random.Generator) -> None:
        self._pool, self._side, self._random = pool, crop_px, random
        self._hard: list[tuple[float, Patch, Array]] = []
        self._false_alarms: list[tuple[Patch, Array]] = []
        self._drawn = 0
        self._index()
        if not self._objects:
            raise LabelError(
                "No object is left to train on: they lie on no-data, or so close together that validation takes all. "
                "Draw more objects, spread over the imagery."
            )

    def draw(self) -> list[View]:
        """Where the crops of one batch lie."""
        if self._pool.refresh():
            self._index()
        self._drawn += BATCH_SIZE
        strength = strength_after(self._drawn / max(len(self._objects), 1))
        views = []
        for random in self._random.spawn(BATCH_SIZE):
            patch, centre = self._place()
            views.append(View(patch, *random_view(centre, self._side, strength, random), strength, random))
        return views

    def batch(self, views: Sequence[View]) -> Batch:
        """Safe to call from several threads."""
        crops = [self._crop(view) for view in views]
        most = max(1, *(len(crop.objects) for crop in crops))
        padded = np.zeros((len(crops), most, 6), np.float32)
        padded[..., 4] = -1
        for rows, crop in zip(padded, crops, strict=True):
            rows[: len(crop.objects)] = crop.objects
        objects = torch.from_numpy(padded)
        images = torch.from_numpy(np.stack([crop.image for crop in crops]))
        known = torch.from_numpy(np.stack([crop.known for crop in crops]))
        images = images.contiguous(memory_format=torch.channels_last)
        return Batch(images, known, objects[..., :4], objects[..., 4].long(), objects[..., 5])

    def remember(self, views: Sequence[View], difficulty: torch.Tensor) -> None:
        """Note the worst place in each crop of a batch."""
        for view, errors in zip(views, difficulty.cpu().numpy(), strict=True):
            cell = np.array(np.unravel_index(errors.argmax(), errors.shape)[::-1])
            place = boxes.apply(view.to_patch, (cell + 0.5) * self._side / len(errors))
            self._hard.append((float(errors.max()), view.patch, place))
        self._hard.sort(key=lambda entry: -entry[0])
        del self._hard[HARD_PLACES_KEPT:]

    def revisit(self, false_alarms: Sequence[tuple[Patch, Array]]) -> None:
        self._false_alarms = list(false_alarms)

    def _index(self) -> None:
        patches = list(self._pool.patches)
        self._hard = [entry for entry in self._hard if entry[1] in patches]
        self._false_alarms = [entry for entry in self._false_alarms if entry[0] in patches]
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
        if self._false_alarms and random.random() < FALSE_ALARM_SHARE:
            patch, place = self._false_alarms[int(random.random() ** 2 * len(self._false_alarms))]
            return patch, place + 0.3 * shift
        patch = self._pool.patches[self._draw(self._ground_odds)]
        return patch, (random.choice(patch.ground) if len(patch.ground) else np.zeros(2)) + 0.1 * shift

    def _draw(self, odds: Array) -> int:
        return int(np.searchsorted(odds, self._random.random() * odds[-1]))

    def _crop(self, chosen: View) -> Crop:
        side, patch, view = self._side, chosen.patch, chosen.to_patch
        centre = view @ (side / 2, side / 2)
        state = warp(patch.state[None], view, (side, side), nearest=True)[0]
        image = patch.scaling(Pixels(warp(patch.values, view, (side, side)), state != HIDDEN))
        image = distort_colours(image, state != HIDDEN, chosen.strength, chosen.random)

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
        trust = np.where(patch.exact[near] | (not chosen.turned), 1, GUESSED_TRUST)
        return Crop(image, known, np.column_stack([found, patch.classes[near], trust])[example])
