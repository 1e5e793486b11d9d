"""`./run demo`: learn tree crowns on the north of a real scene, find them on the south, and score the result."""

import os
import shutil
import subprocess  # nosec B404
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree  # nosec B405

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine

from ..bridge import install
from ..engine import boxes
from ..engine.boxes import Array, Objects
from ..engine.imagery.dataset import open_raster
from ..engine.scoring.detections import Matches
from ..jobs import Raster
from .places import IN_QGIS, ROOT, STATE

FOLDER = STATE / "demo"
SCENE = "deepforest/data/2019_YELL_2_528000_4978000_image_crop2"
CREDIT = "Imagery: NEON, Yellowstone, 2019. Boxes: Weecology, University of Florida (DeepForest, MIT)."
#: The picture is a cut from a 1 km tile at an unrecorded offset, so it is placed at that tile's corner.
CRS, TRANSFORM = "EPSG:32612", Affine(0.1, 0, 528_000, 0, -0.1, 4_979_000)
TRAINING_ROWS = 1500
MINUTES = 1.5


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    crowns, (west, south, east, north) = fetch(FOLDER)
    line = (TRANSFORM @ (0, TRAINING_ROWS))[1]
    labelled, searched = shapely.box(west, line, east, north), shapely.box(west, south, east, line)
    _save("drawn", boxes.polygons(crowns[boxes.within(crowns, labelled)]), "class", "tree")
    _save("labelled", np.array([labelled]), "name", "north")
    _save("searched", np.array([searched]), "name", "south")

    model, imagery = "trees.orthoscout", "imagery.tif"
    _process("traindetector", INPUT=imagery, LABELS="drawn.gpkg", AREAS="labelled.gpkg", MINUTES=MINUTES, OUTPUT=model)
    _process("detect", INPUT=imagery, MODEL=model, AREAS="searched.gpkg", OUTPUT="trees.gpkg")
    _run(IN_QGIS, "python", ROOT / "engine" / "launch.py", "tools.demo_map", CREDIT)

    _, _, shapes, (scores,) = pyogrio.raw.read(FOLDER / "trees.gpkg", columns=["score"])
    found = Objects(shapely.bounds(shapely.from_wkb(shapes)), np.zeros(len(scores), int), scores)
    truth = crowns[boxes.within(crowns, searched)]
    matches = Matches.of([(found, Objects(truth, np.zeros(len(truth), int), np.ones(len(truth))))])
    precision, recall = matches.precision_recall(0)
    print(f"\nOn ground that it never trained on, the model found {len(found)} trees where people drew {len(truth)}.")
    print(f"Precision {precision:.2f} and recall {recall:.2f}, at IoU 0.5.\n{CREDIT}\n")
    for what, name in (("Result", "trees.gpkg"), ("Map", "map.png"), ("Project", "demo.qgz")):
        print(f"{what + ':':9}{FOLDER / name}")
    print("Open the project with: ./run qgis .run/demo/demo.qgz")


def fetch(folder: Path) -> tuple[Array, tuple[float, ...]]:
    """Save the scene as a GeoTIFF, and give its crowns and its bounds in map units. Nothing in the wheel is run."""
    with tempfile.TemporaryDirectory() as wheel:
        options = ["--no-deps", "--require-hashes", "--only-binary=:all:", "--python-version=3.12", "--no-cache"]
        install.Installer(index_only=True).run_uv(
            "pip", "install", *options, "--target", wheel, "--python", sys.executable, "-r", ROOT / "tools" / "demo.txt"
        )
        with open_raster(Raster(f"{wheel}/{SCENE}.png")) as source:
            image = source.read((1, 2, 3))
        # The wheel's hash was checked, so this XML is no stranger's.
        drawn = ElementTree.parse(f"{wheel}/{SCENE}.xml").iter("bndbox")  # nosec B314
    pixels = np.array([[box.findtext(edge) for edge in ("xmin", "ymin", "xmax", "ymax")] for box in drawn], float)
    _, height, width = image.shape
    with rasterio.open(folder / "imagery.tif", "w", "COG", width, height, 3, CRS, TRANSFORM, "uint8") as file:
        file.write(image)
        return boxes.transformed(TRANSFORM, pixels), tuple(file.bounds)


def _save(name: str, shapes: Array, field: str, value: str) -> None:
    values = [np.full(len(shapes), value, object)]
    pyogrio.raw.write(
        FOLDER / f"{name}.gpkg", shapely.to_wkb(shapes), values, [field], crs=CRS, geometry_type="Polygon"
    )


def _process(algorithm: str, **parameters: object) -> None:
    values = [f"{name}={value}" for name, value in parameters.items()]
    print(f"$ qgis_process run orthoscout:{algorithm} --", *values, flush=True)
    _run(IN_QGIS, "qgis_process", "run", f"orthoscout:{algorithm}", "--", *values)


def _run(*command: str | Path) -> None:
    if code := subprocess.call(command, cwd=FOLDER, env=os.environ | {"QT_QPA_PLATFORM": "offscreen"}):  # nosec B603
        sys.exit(code)


if __name__ == "__main__":
    main()
