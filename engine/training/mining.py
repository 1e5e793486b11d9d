"""Finding false alarms on the training ground. Searching a pixel costs a tenth of training on it."""

import time
from itertools import takewhile

import numpy as np
import shapely

from .. import boxes
from ..boxes import Array, Objects
from ..imagery.reader import Pixels
from ..monitor import Monitor
from ..prediction import merging, tiler
from ..prediction.runtime import Runtime
from .pool import HIDDEN, KNOWN, Patch, Pool

LOWEST_SCORE = 0.25
KEPT_A_PATCH = 12
CONTEXT_PX = 32


class Miner:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        #: In the order in which they were last searched.
        self._found: dict[Patch, Objects] = {}

    def search(self, runtime: Runtime, seconds: float, monitor: Monitor) -> list[tuple[Patch, Array]]:
        """Search the patches that have waited longest, then give every known false alarm, the worst first."""
        deadline = time.monotonic() + seconds
        present = set(self._pool.patches)
        self._found = {patch: found for patch, found in self._found.items() if patch in present}
        waiting = [*(patch for patch in self._pool.patches if patch not in self._found), *self._found]

        def work(patch: Patch) -> tuple[Patch, Objects] | None:
            monitor.check()
            return (patch, _false_alarms(patch, runtime)) if time.monotonic() < deadline else None

        for patch, found in filter(None, takewhile(bool, tiler.stream(work, waiting, runtime.threads))):
            self._found.pop(patch, None)
            self._found[patch] = found
        places = [(patch, centre) for patch, found in self._found.items() for centre in boxes.centres(found.boxes)]
        return [places[index] for index in np.argsort(-Objects.join(list(self._found.values())).scores)]


def _false_alarms(patch: Patch, runtime: Runtime) -> Objects:
    if not len(patch.ground):
        return Objects.join([])
    start = (patch.ground.min(0) - CONTEXT_PX).clip(0)
    end = np.minimum(patch.ground.max(0) + CONTEXT_PX, patch.state.shape[::-1])
    end -= (end - start) % tiler.STRIDE_PX
    window = np.s_[..., start[1] : end[1], start[0] : end[0]]
    found, scores = runtime(patch.scaling(Pixels(patch.values[window], patch.state[window] != HIDDEN)))
    likely = scores.max(1) >= LOWEST_SCORE
    objects = Objects(found[likely] + np.tile(start, 2), scores[likely].argmax(1), scores[likely].max(1))
    x, y = boxes.centres(objects.boxes).clip(start, end - 1).astype(int).T
    wrong = patch.state[y, x] == KNOWN
    drawn = boxes.polygons(np.hstack([patch.outlines.min(1), patch.outlines.max(1)]))
    wrong[shapely.STRtree(drawn).query(shapely.points(x, y))[0]] = False
    return merging.suppress(objects[wrong])[:KEPT_A_PATCH]
