"""The Airbus aircraft as benchmark inputs, and the score of a model on them."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely

from ..engine import api
from ..engine.boxes import Array, Objects
from ..engine.imagery.scene import Scene
from ..engine.labels import datasets
from ..engine.labels.repair import distinct, repair
from ..engine.monitor import Monitor
from ..engine.scoring.detections import Matches
from ..jobs import Raster
from ..models import card as model_file
from ..tools.places import DATA
from .harness import WORK

SIDE_PX, PIXEL_M = 2560, 0.5
MERGED = "aircraft=Airplane,Truncated_airplane"


@cache
def scenes(split: str) -> dict[Path, Array]:
    """Each image, in order of name, with its aircraft in map units. Those boxed twice count once."""
    found = {}
    for sample in datasets.read(str(DATA / "aircraft" / split), None, Monitor()):
        scene = Scene.open(Raster(str(sample.image)))
        shapes = datasets.table(sample, scene).shapes
        shapes = repair(shapes, scene, Counter())[0]
        found[sample.image] = shapes[distinct(shapes, np.zeros(len(shapes)))]
    return found


def layer(name: str, shapes: dict[Path, Sequence[shapely.Geometry]]) -> Path:
    """A vector file in which each shape belongs to its image."""
    path = WORK / f"{name}.gpkg"
    path.unlink(missing_ok=True)
    sources = np.array([image.name for image, own in shapes.items() for _ in own], object)
    geometry = shapely.to_wkb([shape for own in shapes.values() for shape in own])
    pyogrio.raw.write(path, geometry, [sources], ["source"], geometry_type="Polygon", crs=None)
    return path


def read(path: Path) -> Objects:
    _, _, geometry, (scores,) = pyogrio.raw.read(path, columns=["score"])
    return Objects(shapely.bounds(shapely.from_wkb(geometry)), np.zeros(len(scores), int), scores)


def objects(shapes: Array) -> Objects:
    return Objects(shapely.bounds(shapes), np.zeros(len(shapes), int), np.ones(len(shapes)))


def score(model: Path, truth: dict[Path, Array]) -> dict[str, float]:
    """AP50, and precision and recall at the model's own threshold."""
    pairs, output = [], WORK / "found.gpkg"
    for image, shapes in truth.items():
        api.detect(image, model, output=output, overwrite=True, confidence=0.02, pixel_size=PIXEL_M)
        pairs.append((read(output), objects(shapes)))
    return Matches.of(pairs).summary(model_file.read(model).threshold)


def mosaic(columns: int, rows: int, first: str = "val") -> tuple[Path, Array]:
    """Scenes side by side as one tiled, deflated GeoTIFF, with their aircraft. Those of `first` come first."""
    path = WORK / f"mosaic-{first}-{columns}x{rows}.tif"
    images = [*scenes(first).items(), *scenes("train").items()][:21]
    places = [(images[n % len(images)], n % columns * SIDE_PX, n // columns * SIDE_PX) for n in range(columns * rows)]
    transform = rasterio.Affine(PIXEL_M, 0, 500_000, 0, -PIXEL_M, 4_000_000)
    if not path.exists():
        size = {"width": columns * SIDE_PX, "height": rows * SIDE_PX, "count": 3, "dtype": "uint8"}
        layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "yes", "num_threads": "all_cpus"}
        partial = path.with_suffix(".part")
        with rasterio.open(partial, "w", "GTiff", crs="EPSG:32614", transform=transform, **size, **layout) as file:
            for (image, _), left, top in places:
                with rasterio.open(image) as source:
                    file.write(source.read(), window=((top, top + SIDE_PX), (left, left + SIDE_PX)))
        partial.replace(path)
    moved = [
        shapely.transform(shapes, lambda points, shift=(left, -top): (points + shift) * PIXEL_M + transform @ (0, 0))
        for (_, shapes), left, top in places
    ]
    return path, np.concatenate(moved)
