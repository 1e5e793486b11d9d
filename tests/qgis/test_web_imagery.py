"""Imagery from a tile server on loopback."""

import re
import subprocess
import sys

import numpy as np
import painting
import pytest
from layers import moved, objects_of, raster_layer, run
from osgeo import gdal
from painting import CRS, NORTH, WEST, assert_same
from qgis.core import QgsProcessingException, QgsRasterLayer

ZOOM, HALF_WORLD = 18, 20037508.342789244
IMAGE, IN_PIXELS = painting.scene(2, 450, 450)
EXTENT = f"{WEST},{WEST + 225},{NORTH - 225},{NORTH} [{CRS}]"


@pytest.fixture
def tiles(tmp_path):
    """A web layer, and the file of its middle tile."""
    source, side = raster_layer(tmp_path / "scene.tif", IMAGE).source(), 2 * HALF_WORLD / 2**ZOOM
    column, row = ((moved([(WEST + 112, NORTH - 112)], CRS, "EPSG:3857")[0] * (1, -1) + HALF_WORLD) // side).astype(int)
    for x, y in np.mgrid[column - 2 : column + 3, row - 2 : row + 3].reshape(2, -1).T:
        west, north = x * side - HALF_WORLD, HALF_WORLD - y * side
        grid = {
            "dstSRS": "EPSG:3857",
            "outputBounds": (west, north - side, west + side, north),
            "width": 256,
            "height": 256,
        }
        gdal.Translate(
            str(tmp_path / f"{ZOOM}-{x}-{y}.png"), gdal.Warp("", source, format="MEM", resampleAlg="bilinear", **grid)
        )
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        port = re.search(r"port (\d+)", server.stdout.readline())[1]
        address = f"type=xyz&url=http://127.0.0.1:{port}/%7Bz%7D-%7Bx%7D-%7By%7D.png&zmin={ZOOM}&zmax={ZOOM}"
        yield QgsRasterLayer(address, "web", "wms"), tmp_path / f"{ZOOM}-{column}-{row}.png"
        server.terminate()


def test_objects_are_found_on_the_area_asked_for(model, tiles):
    found = run("detect", INPUT=tiles[0], MODEL=model, EXTENT=EXTENT, OUTPUT="memory:")["OUTPUT"]
    assert_same(objects_of(found), painting.on_map(IN_PIXELS), 1.5)
    assert {feature["source"] for feature in found.getFeatures()} == {"web"}


def test_no_area_and_a_failed_tile_are_errors(model, tiles):
    with pytest.raises(QgsProcessingException, match="choose the ground"):
        run("detect", INPUT=tiles[0], MODEL=model, OUTPUT="memory:")
    tiles[1].unlink()
    with pytest.raises(QgsProcessingException, match="couldn't be fetched"):
        run("detect", INPUT=tiles[0], MODEL=model, EXTENT=EXTENT, OUTPUT="memory:")
