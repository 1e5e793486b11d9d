"""Time, memory and steadiness of `detect`."""

import json
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.windows import Window

from ..engine import api, boxes
from ..engine.boxes import Objects
from ..engine.scoring.detections import Matches
from ..tools.places import DATA
from . import aircraft
from .harness import WORK, benchmark, cli, report, run, toolbox

OUTPUT = WORK / "found.gpkg"


def model() -> Path:
    """Trained on aircraft with default settings."""
    if not (path := WORK / "default.orthoscout").exists():
        data = "--dataset", DATA / "aircraft/train", "--classes", aircraft.MERGED, "--pixel-size", aircraft.PIXEL_M
        run(cli("traindetector", *data, "-o", path))
    return path


@benchmark
def detect_warm() -> None:
    """Loading the plugin, and `detect` on 2000 px views in a running QGIS."""
    fixed = {"INPUT": aircraft.mosaic(7, 3)[0], "MODEL": model(), "OUTPUT": "memory:"}
    views = [("detect", fixed | {"EXTENT": f"{x},{x + 1000},3998800,3999800"}) for x in range(500_000, 506_000, 1100)]
    # The first start compiles the plugin's bytecode.
    _, (loading, first, *others) = (json.loads(run(toolbox(views)).output) for _ in range(2))
    report("Loading the plugin", f"{1000 * loading:.0f} ms", "under 50 ms")
    report("A 2000 px view", f"first {first:.2f} s, then at most {max(others):.2f} s", "under 1 s")


@benchmark
def detect_shift() -> None:
    """The same ground cut at other offsets, with its georeference kept and with it moved."""
    path, _ = aircraft.mosaic(7, 3)
    inner = shapely.box(500_400, 3_997_500, 508_900, 3_999_600)

    def found(left: int, top: int, moved: bool) -> Objects:
        window = Window(left, top, 17920 - left, 5120 - top)
        with rasterio.open(path) as source:
            transform = source.transform if moved else source.window_transform(window)
            profile = source.profile | {"width": window.width, "height": window.height, "transform": transform}
            with rasterio.open(WORK / "shifted.tif", "w", **profile | {"compress": None}) as file:
                file.write(source.read(window=window))
        api.detect(WORK / "shifted.tif", model(), output=OUTPUT, overwrite=True)
        objects = aircraft.read(OUTPUT)
        back = moved * aircraft.PIXEL_M * np.array([left, -top] * 2)
        return Objects(objects.boxes + back, objects.classes, objects.scores)[boxes.within(objects.boxes + back, inner)]

    first = found(0, 0, False)
    for moved in (False, True):
        others = [found(*offset, moved) for offset in ((1, 0), (37, 251), (300, 7), (555, 618))]
        same = [min(Matches.of([(other, first)]).precision_recall(0)) for other in others]
        twice = sum(int((one.overlaps(one)[2] > 0.5).sum()) - len(one) for one in others)
        what = "Pixels shifted on the map" if moved else "Raster cut at other offsets"
        report(what, f"{min(same):.1%} to {max(same):.1%} of {len(first)} objects, {twice} twice", "99%, none twice")
