"""Billions of pixels, several workers, and a million blocks."""

import os
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import distributed
import numpy as np
import rasterio
from affine import Affine

from ..engine import api
from ..engine.boxes import Objects
from ..engine.imagery.grid import Grid, Window
from ..engine.prediction import merging, tiler
from ..models import card as model_file
from ..tools.places import PLUGINS
from . import aircraft, detection_speed
from .harness import WORK, benchmark, cli, ratio, report, run

FOUND = WORK / "found.gpkg"


def virtual(path: Path, parts: list[tuple[Path, int, int]]) -> Path:
    """A VRT of 8-bit RGB files of one size, each at its column and row."""
    with rasterio.open(parts[0][0]) as first:
        (height, width), crs, transform = first.shape, first.crs, first.transform
    size = f'xSize="{width}" ySize="{height}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{colour}</ColorInterp>'
        + "".join(
            f"<SimpleSource><SourceFilename>{file}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SourceProperties RasterXSize="{width}" RasterYSize="{height}" DataType="Byte"/>'
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x * width}" yOff="{y * height}" {size}/>'
            "</SimpleSource>"
            for file, x, y in parts
        )
        + "</VRTRasterBand>"
        for band, colour in enumerate(("Red", "Green", "Blue"), 1)
    )
    columns, rows = (max(part[axis] for part in parts) + 1 for axis in (1, 2))
    place = f"<SRS>{crs}</SRS><GeoTransform>{', '.join(map(str, transform.to_gdal()))}</GeoTransform>"
    path.write_text(
        f'<VRTDataset rasterXSize="{columns * width}" rasterYSize="{rows * height}">{place}{bands}</VRTDataset>'
    )
    return path


def _repeated(columns: int, rows: int) -> Path:
    mosaic = aircraft.mosaic(7, 3)[0]
    return virtual(
        WORK / f"mosaics-{columns}x{rows}.vrt", [(mosaic, x, y) for x in range(columns) for y in range(rows)]
    )


@benchmark
def detect_memory() -> None:
    """Peak memory and time at 138 Mpx, and at 10 Gpx."""
    model = detection_speed.model()
    small, large = (
        run(cli("detect", one, "-m", model, "-o", FOUND)) for one in (aircraft.mosaic(7, 3)[0], _repeated(5, 15))
    )
    report("Peak at 138 Mpx", f"{small.megabytes:.0f} MB, {small.seconds:.1f} s")
    report("Peak at 10.3 Gpx", f"{large.megabytes:.0f} MB, {large.seconds:.1f} s", "within 20% of that")


@benchmark
def dask_workers() -> None:
    """Two Dask workers against one, each of one thread and held to one core. The scheduler shares those cores."""
    raster, model, seconds = _repeated(1, 2), detection_speed.model(), {1: [], 2: []}
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        for count in (1, 2, 1, 2):
            with ExitStack() as workers:
                for core in range(count):
                    command = (
                        "taskset",
                        "-c",
                        str(core),
                        sys.executable,
                        "-m",
                        "distributed.cli.dask_worker",
                        cluster.scheduler_address,
                    )
                    options = "--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"
                    variables = os.environ | {"PYTHONPATH": str(PLUGINS)}
                    worker = subprocess.Popen([*command, *options], env=variables, stderr=subprocess.DEVNULL)
                    workers.enter_context(worker)
                    workers.callback(worker.terminate)
                client.wait_for_workers(count)
                for source in (aircraft.mosaic(4, 3, "train")[0], raster):
                    started = time.perf_counter()
                    api.detect(source, model, output=FOUND, overwrite=True, scheduler=cluster.scheduler_address)
                seconds[count].append(time.perf_counter() - started)
    report("275 Mpx, seconds", {"one worker": min(seconds[1]), "two": min(seconds[2])})
    ratio("Two workers against one", seconds[1], seconds[2], "1.8")


@benchmark
def million_blocks() -> None:
    """The merging step alone, on 1,000 by 1,000 blocks with ten objects each."""
    card, grid, side = model_file.read(detection_speed.model()), Grid(Affine.scale(1, -1)), tiler.CORE_PX
    corners = np.random.default_rng(0).uniform(-10, side, (10, 2))
    own = np.hstack([corners, corners + 30])

    def results(count: int):
        for top in range(0, count * side, side):
            for left in range(0, count * side, side):
                core = Window(left, top, left + side, top + side)
                found = Objects(own + np.array([left, -top - side] * 2), np.zeros(10, int), np.full(10, 0.9))
                yield tiler.Tile(card.levels[0], grid, core, core.padded(tiler.MARGIN_PX)), found

    for count in (316, 1000):
        started, sizes = time.perf_counter(), [len(objects) for objects in merging.merge(results(count), card)]
        figures = {"seconds": time.perf_counter() - started, "objects": sum(sizes), "most held at once": max(sizes)}
        report(f"{count**2:,} blocks", figures | {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3})
