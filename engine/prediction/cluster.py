"""Pieces worked on by a Dask cluster, through the same code as on one machine."""

import threading
import uuid
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from functools import lru_cache
from itertools import batched
from typing import TYPE_CHECKING, Any

import distributed

from ...jobs import EngineError, Predict
from ...models.card import Card
from ..imagery.mosaic import Imagery
from ..monitor import Monitor
from . import journal, opening
from . import runtime as runtimes
from .journal import Done
from .places import Piece

if TYPE_CHECKING:
    from .searching import Examine

#: Neighbours go together, since they share blocks of the raster and a task costs a round trip.
PIECES_A_TASK, TASKS_A_THREAD = 4, 4
CONNECT_SECONDS = 10
_loading = threading.Lock()


def spread(
    job: Predict, task: str, examine: Examine, pieces: Iterator[Piece], monitor: Monitor
) -> Generator[tuple[Done, bytes]]:
    """In order. Dask gives the tasks of a worker that dies to the others."""
    try:
        client = distributed.Client(job.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EngineError(f"The Dask scheduler at {job.scheduler} doesn't answer. Check SCHEDULER.") from error
    run, waiting, threads = uuid.uuid4().hex, deque[Any](), 1
    with client:
        for number, batch in enumerate(batched(pieces, PIECES_A_TASK, strict=False)):
            if not number % (TASKS_A_THREAD * threads):
                threads = max(sum(client.nthreads().values()), 1)
            waiting.append(
                client.submit(
                    _work, run, (job, task, examine, batch), key=f"orthoscout-{run}-{number}", priority=-number
                )
            )
            while len(waiting) > TASKS_A_THREAD * threads:
                yield from _results(waiting.popleft(), client, monitor)
        while waiting:
            yield from _results(waiting.popleft(), client, monitor)


def _results(future: Any, client: Any, monitor: Monitor) -> Iterator[tuple[Done, bytes]]:
    warned = False
    while True:
        monitor.check()
        try:
            return ((journal.unpacked(content), content) for content in future.result(timeout=0.5))
        except TimeoutError:
            if not (warned or client.nthreads()):
                warned = True
                monitor.warn("The cluster has no workers, so the job is waiting for some.")
        except (distributed.KilledWorker, distributed.client.FutureCancelledError, ImportError, OSError) as error:
            raise EngineError(
                f"The Dask cluster failed ({error!r:.300}). Check that its workers have this version of Orthoscout "
                "and enough memory. Run the job again to go on from here."
            ) from error


def _work(run: str, order: tuple[Predict, str, Examine, Sequence[Piece]]) -> list[bytes]:
    job, task, examine, pieces = order
    with _loading:
        if not (loaded := _slot(run)):
            runtimes.cores = distributed.get_worker().state.nthreads
            card, load = opening.model(job, task, Monitor())
            loaded.append((card, load(), Imagery(card, job.pixel_size, (), Monitor())))
    return [journal.packed(examine(job, *loaded[0], piece)) for piece in pieces]


@lru_cache(2)
def _slot(run: str) -> list[tuple[Card, runtimes.Runtime, Imagery]]:
    """Where a worker keeps a run's model and its open rasters."""
    return []
