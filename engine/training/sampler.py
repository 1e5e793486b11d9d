"""The one sampler: batches of small crops from the pool, round examples, anywhere, and where the network errs."""

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ...jobs import LabelError
from ...models.network import Batch
from .. import boxes
from ..boxes import Array
from ..imagery.reader import Pixels, warp
from .augment import Augmentation, View
from .pool import HIDDEN, Patch, Pool

BATCH_SIZE = 6
#: Each is a share of the crops that those before it leave.
REPLAY_SHARE, EXAMPLE_SHARE = 0.25, 0.6
HARD_PLACES_KEPT = 300

type Crops = list[tuple[Patch, View]]


class Sampler:
    def __init__(self, pool: Pool, kind: type[Batch], augmentation: Augmentation, rng: np.random.Generator) -> None:
        self._pool, self._kind, self._augmentation, self._rng = pool, kind, augmentation, rng
        self._hard: list[tuple[float, Patch, Array]] = []
        self._drawn, self.size = 0, BATCH_SIZE
        self._index()
        if not len(self._points):
            raise LabelError(
                "No label is left to train on: they lie on cloud or no-data, or so close together that validation "
                "takes all. Draw more, spread over clear imagery."
            )

    def draw(self) -> Crops:
        """Where the crops of one batch lie."""
        if self._pool.refresh():
            self._index()
        self._drawn += self.size
        places = [(*self._place(), rng) for rng in self._rng.spawn(self.size)]
        epochs = self._drawn / self.examples
        return [(patch, self._augmentation.view(centre, epochs, rng)) for patch, centre, rng in places]

    def batch(self, crops: Crops) -> Batch:
        """Safe to call from several threads."""
        fields = zip(*(map(torch.from_numpy, self._crop(*crop)) for crop in crops), strict=True)
        images, *targets = (pad_sequence(list(field), batch_first=True, padding_value=-1) for field in fields)
        return self._kind(images.contiguous(memory_format=torch.channels_last), *targets)

    def remember(self, crops: Crops, difficulty: torch.Tensor) -> None:
        """Note the worst place in each crop of a batch."""
        for (patch, view), errors in zip(crops, difficulty.cpu().numpy(), strict=True):
            cell = np.array(np.unravel_index(errors.argmax(), errors.shape)[::-1])
            self._hard.append(
                (float(errors.max()), patch, boxes.apply(view.to_patch, (cell + 0.5) * view.side / len(errors)))
            )
        self._hard.sort(key=lambda entry: -entry[0])
        del self._hard[HARD_PLACES_KEPT:]

    def _index(self) -> None:
        self._patches = patches = list(self._pool.patches)
        present = set(patches)
        self._hard = [entry for entry in self._hard if entry[1] in present]
        anchors = [patch.anchors for patch in patches]
        self._owners = np.repeat(np.arange(len(patches)), [len(one.points) for one in anchors])
        self._points = np.vstack([np.empty((0, 2)), *(one.points for one in anchors)])
        classes = np.concatenate([np.empty(0, int), *(one.classes for one in anchors)])
        weights = np.concatenate([np.empty(0), *(one.weights for one in anchors)])
        # Halfway between every example and every class being equally likely.
        self._anchor_odds = (weights * np.bincount(classes, weights)[classes] ** -0.5).cumsum()
        self._ground_odds = np.cumsum([len(patch.ground) for patch in patches])
        #: How many crops make an epoch.
        self.examples = max(weights.sum() / self._pool.share_held, BATCH_SIZE) if patches else BATCH_SIZE

    def _place(self) -> tuple[Patch, Array]:
        """The patch and centre of the next crop."""
        rng = self._rng
        shift = rng.uniform(-1, 1, 2) * self._augmentation.crop_px
        if len(self._hard) > 20 and rng.random() < REPLAY_SHARE:
            _, patch, place = self._hard.pop(rng.integers(10))
            return patch, place + 0.3 * shift
        if len(self._points) and (rng.random() < EXAMPLE_SHARE or not self._ground_odds[-1]):
            index = self._pick(self._anchor_odds)
            return self._patches[self._owners[index]], self._points[index] + 0.35 * shift
        patch = self._patches[self._pick(self._ground_odds)]
        return patch, (rng.choice(patch.ground) if len(patch.ground) else np.zeros(2)) + 0.1 * shift

    def _pick(self, odds: Array) -> int:
        return int(np.searchsorted(odds, self._rng.random() * odds[-1]))

    def _crop(self, patch: Patch, view: View) -> tuple[Array, ...]:
        shape = view.side, view.side
        state = warp(patch.state[None], view.to_patch, shape, nearest=True)[0]
        image = patch.scaling(Pixels(warp(patch.values, view.to_patch, shape), state != HIDDEN))
        patch.vary(view, image, state)
        return self._augmentation.light(image, view), *patch.targets(view, state)
