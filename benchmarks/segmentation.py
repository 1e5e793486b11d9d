"""What the segmenters learn, and the time, memory and steadiness of `segment`."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from ..engine.boxes import Array
from . import cover
from .harness import WORK, benchmark, cli, peer, report, run

MODEL = WORK / "mapper.orthoscout"
OUTPUTS = "-o", WORK / "fields.gpkg", "--output-raster", WORK / "classes.tif"


def _wheat(architecture: str, minutes: float) -> dict[str, float]:
    model, splits = WORK / f"{architecture}.orthoscout", ("train_a", "train_b")
    labels = "--label-raster", *map(cover.cdl, splits), "--classes", cover.WHEAT
    settings = "--architecture", architecture, "--minutes", minutes, "-o", model
    seconds = run(cli("trainsegmenter", *map(cover.landsat, splits), *labels, *settings)).seconds
    return cover.score(cover.mapped(model, cover.landsat("val")), cover.wheat("val")) | {"seconds": seconds}


def model() -> Path:
    if not MODEL.exists():
        wheat()
    return MODEL


@benchmark
def wheat() -> None:
    """The default segmenter on wheat for 3 minutes."""
    report("Wheat, mapper, 3 minutes", _wheat("mapper", 3), "IoU 0.60, accuracy 0.925")


@benchmark
def wheat_unet() -> None:
    """The published UNet on wheat for 7 minutes."""
    report("Wheat, unet, 7 minutes", _wheat("unet", 7), "IoU 0.54, accuracy 0.90, within 10 minutes")


@benchmark
def buildings() -> None:
    """Both segmenters on one part of Kampala for 2 minutes, and a random forest, scored on another part."""
    truth, path = cover.buildings("ne"), WORK / "buildings.orthoscout"
    np.save(WORK / "buildings.npy", cover.buildings("sw").data)
    run(peer("forest.py", "fit", cover.kampala("sw"), WORK / "buildings.npy"))
    run(peer("forest.py", "predict", cover.kampala("ne"), WORK / "forest.npy"))
    report("Buildings, random forest", cover.score(np.load(WORK / "forest.npy"), truth))
    for architecture in ("mapper", "unet"):
        settings = "--architecture", architecture, "--minutes", 2, "-o", path
        run(cli("trainsegmenter", cover.kampala("sw"), "--labels", cover.BUILDINGS, *settings))
        scores = cover.score(cover.mapped(path, cover.kampala("ne")), truth)
        report(f"Buildings, {architecture}, 2 minutes", scores, "the forest's IoU + 0.15" * (architecture == "mapper"))


@benchmark
def segment_memory() -> None:
    """Peak memory on that scene, and on ten times its pixels."""
    small, large = (run(cli("segment", cover.scene(side), "-m", model(), *OUTPUTS)) for side in (7700, 24350))
    report("Peak at 59 Mpx", f"{small.megabytes:.0f} MB, {small.seconds:.1f} s", "under 1 GB")
    report("Peak at 593 Mpx", f"{large.megabytes:.0f} MB, {large.seconds:.1f} s", "within 20% of that")


@benchmark
def segment_shift() -> None:
    """The same ground cut at other offsets, with its georeference kept and with it moved."""

    def mapped(left: int, top: int, moved: bool) -> Array:
        with rasterio.open(cover.landsat("train_a")) as source:
            window = Window(left, top, source.width - left, source.height - top)
            transform = source.transform if moved else source.window_transform(window)
            profile = source.profile | {"width": window.width, "height": window.height, "transform": transform}
            with rasterio.open(WORK / "shifted.tif", "w", **profile) as file:
                file.descriptions, file.scales = source.descriptions, source.scales
                file.write(source.read(window=window))
        return cover.mapped(model(), WORK / "shifted.tif")[400 - top :, 400 - left :]

    first = mapped(0, 0, False)
    for moved in (False, True):
        changes = [mapped(*offset, moved) != first for offset in ((1, 0), (37, 251), (300, 7))]
        # The worst band of 8 rows or columns would show a seam wherever it fell.
        bands = max(change.mean(axis)[:1640].reshape(-1, 8).mean(1).max() for change in changes for axis in (0, 1))
        what = "Pixels shifted on the map" if moved else "Raster cut at other offsets"
        report(what, f"{1 - max(map(np.mean, changes)):.3%} agree; {1 - bands:.3%} in the worst band", "99.5%, no seam")
