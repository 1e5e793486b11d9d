"""What `detect` and `segment` share: checks on outputs, and work on every window with progress."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

import rasterio

from ...jobs import Predict
from .. import outputs, tables
from ..imagery.reader import cache_bytes
from ..imagery.scene import Scene
from ..monitor import Monitor
from . import tiler
from .runtime import Runtime
from .tiler import Tile


def check_outputs(job: Predict, more_inputs: Sequence[str] = (), rasters: Sequence[str | None] = ()) -> None:
    taken = [job.input.path, *more_inputs, job.model, job.areas.path if job.areas else None]
    for table in filter(None, (job.output, job.output_counts)):
        tables.driver(Path(table))
    outputs.check([job.output, *rasters], job.overwrite, taken)
    outputs.check([job.output_counts], job.overwrite or job.append_counts, [*taken, job.output, *rasters])


def each_tile[Done](
    work: Callable[[Tile], Done], tiles: Sequence[Tile], runtime: Runtime, stage: str, monitor: Monitor
) -> Generator[Done]:
    """One thread more than the runtime can keep busy, so that reading overlaps with it."""

    def checked(tile: Tile) -> Done:
        monitor.check()
        return work(tile)

    done = tiler.stream(checked, tiles, runtime.threads + 1)
    with closing(done):
        yield from monitor.track(done, len(tiles), stage)


def block_cache(scenes: Sequence[Scene], tiles: Sequence[Tile]) -> rasterio.Env:
    """GDAL's default is a share of the machine's memory, which a large raster would fill for nothing."""
    tallest = max(tiles, key=lambda tile: tile.window.shape[0] * tile.level.zoom)
    return rasterio.Env(GDAL_CACHEMAX=cache_bytes(scenes, tallest.grid, tallest.window.shape[0]))
