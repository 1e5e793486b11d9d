"""What `detect` and `segment` share: checks on outputs, and the work on every piece, here or on a cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import rasterio

from ...jobs import Predict
from ...models.card import Card
from .. import memory, outputs, tables
from ..imagery.mosaic import Imagery
from ..imagery.reader import cache_bytes
from ..monitor import Monitor
from . import journal as journals
from . import tiler
from .journal import Done, Journal
from .places import Piece, Place
from .runtime import Runtime
lazy from . import cluster

#: A task's work on one piece.
type Examine = Callable[[Any, Card, Runtime, Imagery, Piece], Done]


def check_outputs(job: Predict, more_inputs: Sequence[str] = (), rasters: Sequence[str | None] = ()) -> None:
    taken = [*(one.path for one in (job.input, *job.more_inputs, job.areas) if one), *more_inputs, job.model]
    for table in filter(None, (job.output, job.output_counts)):
        tables.driver(Path(table))
    outputs.check([job.output, *rasters], job.overwrite, taken)
    outputs.check([job.output_counts], job.overwrite or job.append_counts, [*taken, job.output, *rasters])


@contextmanager
def examined(
    job: Predict, card: Card, load: Callable[[], Runtime], examine: Examine, places: Sequence[Place], monitor: Monitor
) -> Iterator[Iterator[Done]]:
    """The result of every piece of every place, in order. Those of a stopped run aren't worked out again."""
    total = sum(len(place.tiles) for place in places)
    with ExitStack() as running:
        journal = running.enter_context(Journal(job, places))
        if journal.count:
            monitor.log(f"Resuming a stopped run: {journal.count} of {total} windows are done.")
        pieces = islice(chain.from_iterable(place.pieces() for place in places), journal.count, None)
        if job.scheduler:
            where, fresh = "Dask", cluster.spread(job, card.task, examine, pieces, monitor)
        else:
            runtime, scenes = load(), [scene for place in places for look in place.looks for scene in look]
            tallest = max(places[0].tiles, key=lambda tile: tile.window.shape[0] * tile.level.zoom)
            # GDAL's default is a share of the machine's memory, which a large raster would fill for nothing.
            running.enter_context(
                rasterio.Env(GDAL_CACHEMAX=cache_bytes(scenes[:16], tallest.grid, tallest.window.shape[0]))
            )
            running.enter_context(memory.recycled())
            imagery = running.enter_context(closing(Imagery(card, job.pixel_size, scenes, monitor)))

            def work(piece: Piece) -> tuple[Done, bytes]:
                monitor.check()
                return (done := examine(job, card, runtime, imagery, piece)), journals.packed(done)

            # One thread more than the runtime can keep busy, so that reading overlaps with it.
            where, fresh = runtime.name, tiler.stream(work, pieces, runtime.threads + 1)
        running.enter_context(closing(fresh))
        name = places[0].scene.name if len(places) == 1 else f"{len(places)} places"
        monitor.log(f"Searching {total} windows of {name} ({where}) at confidence {threshold(job, card):g}.")
        stage, span = "Detecting" if card.task == "detect" else "Mapping", (journal.count / total, 1)
        yield chain(journal.replay(), monitor.track(_recorded(fresh, journal), total - journal.count, stage, span))


def threshold(job: Predict, card: Card) -> float:
    return card.threshold if job.confidence is None else job.confidence


def _recorded(fresh: Generator[tuple[Done, bytes]], journal: Journal) -> Iterator[Done]:
    for done, content in fresh:
        journal.add(content)
        yield done
