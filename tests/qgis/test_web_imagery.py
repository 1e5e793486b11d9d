"""Imagery from a map server on loopback."""

import subprocess
import sys
import zipfile
from pathlib import Path

import painting
import pytest
from layers import Feedback, objects_of, raster_layer, run, scratch_layer
from painting import CRS, NORTH, WEST, assert_same
from qgis.core import QgsProcessingException, QgsRasterLayer

IMAGE, IN_PIXELS = painting.scene(2, 450, 450)
OBJECTS = painting.on_map(IN_PIXELS)
EXTENT = f"{WEST},{WEST + 225},{NORTH - 225},{NORTH} [{CRS}]"
LAYER = "crs=EPSG:3857&format=image/png&layers=scene&username=me&password=hunter2"
SOURCES = {
    "xyz": "type=xyz&zmin=18&zmax=18&url={}/tile/%7Bx%7D/%7By%7D/%7Bz%7D?key%3Dhunter2",
    "wms": LAYER + "&styles=&url={}/wms",
    "wmts": LAYER + "&styles=default&tileMatrixSet=grid&url={}/WMTSCapabilities.xml",
}


@pytest.fixture
def web(tmp_path):
    command = [
        sys.executable,
        Path(__file__).with_name("map_server.py"),
        raster_layer(tmp_path / "scene.tif", IMAGE).source(),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        address = f"http://127.0.0.1:{int(server.stdout.readline())}"
        yield lambda kind: QgsRasterLayer(SOURCES[kind].format(address), "web", "wms")
        server.terminate()


@pytest.mark.parametrize("kind", SOURCES)
def test_objects_are_found_on_the_area_asked_for(model, web, kind):
    found = run("detect", INPUT=web(kind), MODEL=model, EXTENT=EXTENT, OUTPUT="memory:")["OUTPUT"]
    assert_same(objects_of(found), OBJECTS, 1.5)
    assert {feature["source"] for feature in found.getFeatures()} == {"web"}


@pytest.mark.parametrize("kind", SOURCES)
def test_training_reads_round_the_labels_and_keeps_the_password_to_itself(model, web, kind, tmp_path):
    log, files = [], {"OUTPUT": str(tmp_path / "web.orthoscout"), "REPORT": str(tmp_path / "report.html")}
    settings = {"INPUT": web(kind), "LABELS": scratch_layer(OBJECTS), "START_FROM": model, "EPOCHS": 2}
    assert run("traindetector", Feedback(log.append), **settings, **files)["AP50"] > 0.9
    written = [*log, Path(files["REPORT"]).read_text(), zipfile.ZipFile(files["OUTPUT"]).read("card.json").decode()]
    assert not [text for text in written if "hunter2" in text or "127.0.0.1" in text]


def test_no_area_and_a_failed_tile_are_errors(model, web, tmp_path):
    with pytest.raises(QgsProcessingException, match="choose the ground"):
        run("detect", INPUT=web("xyz"), MODEL=model, OUTPUT="memory:")
    (tmp_path / "broken").touch()
    with pytest.raises(QgsProcessingException, match="couldn't be fetched") as error:
        run("detect", INPUT=web("xyz"), MODEL=model, EXTENT=EXTENT, OUTPUT="memory:")
    assert "hunter2" not in str(error.value)
