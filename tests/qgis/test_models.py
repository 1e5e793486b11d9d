"""Models in Processing: the MODEL widget, the example, ONNX, outlines and generators."""

from pathlib import Path

import painting
import pytest
import seasons
from layers import moved, objects_of, raster_layer, run, scratch_layer
from osgeo import gdal, gdal_array
from painting import NORTH, WEST, assert_same
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsRasterLayer,
)

IMAGE, IN_PIXELS = painting.scene(2, 450, 450)
OBJECTS = painting.on_map(IN_PIXELS)
EXAMPLE = Path(__file__).parents[2] / "examples" / "count-by-zone.model3"


@pytest.fixture
def raster(tmp_path):
    return raster_layer(tmp_path / "scene.tif", IMAGE)


def test_example_model_detects_and_counts_by_zone(model, raster):
    import processing

    example = QgsProcessingModelAlgorithm()
    assert example.fromFile(str(EXAMPLE))
    halves = [("west", (WEST, NORTH - 225, WEST + 90, NORTH)), ("east", (WEST + 90, NORTH - 225, WEST + 225, NORTH))]
    settings = {"imagery": raster, "model": model, "zones": scratch_layer(halves, "EPSG:4326", "name")}
    counted = processing.run(example, settings | {"counted": "memory:", "objects": "memory:"})["counted"]
    assert {zone["name"]: zone["count"] for zone in counted.getFeatures()} == {"west": 10, "east": 15}


def test_an_exported_model_detects_as_onnx(model, raster, tmp_path):
    exported = run("exportmodel", MODEL=model, OUTPUT=str(tmp_path / "shapes.onnx"))["OUTPUT"]
    assert_same(objects_of(run("detect", INPUT=raster, MODEL=exported, OUTPUT="memory:")["OUTPUT"]), OBJECTS, 1.5)


def test_boxes_in_degrees_become_outlines_with_their_attributes(raster):
    discs = [(f"disc {n}", box) for n, (kind, box) in enumerate(OBJECTS[:5]) if kind == "disc"]
    found = run("outline", INPUT=raster, OBJECTS=scratch_layer(discs, "EPSG:4326", "note"), OUTPUT="memory:")["OUTPUT"]
    expected = {name: box[2] - box[0] for name, box in discs}
    assert {one["note"]: one["diameter_m"] for one in found.getFeatures()} == pytest.approx(expected, rel=0.06)


def test_generated_pictures_load_in_place_and_are_named_synthetic(project, tmp_path):
    def save(path, image):
        gdal.Translate(str(path), gdal_array.OpenArray(image.transpose(2, 0, 1).copy()))

    chips, model = str(seasons.folder(tmp_path / "chips", save)), str(tmp_path / "chips.orthoscout")
    assert run("traingenerator", DATASET=chips, SIZE=32, EPOCHS=2, OUTPUT=model)["LOSS"] > 0
    x, y = moved([seasons.FIELD], "EPSG:4326", "EPSG:3857")[0]
    request = {"MODEL": model, "CAPTION": "a field", "LOCATION": f"{x},{y} [EPSG:3857]", "STEPS": 2}
    context, target = QgsProcessingContext(), QgsProcessingOutputLayerDefinition(str(tmp_path / "made.tif"), project)
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("orthoscout:generate")
    algorithm.run(request | {"COUNT": 2, "SEED": 4, "OUTPUT": target}, context, QgsProcessingFeedback(), {}, False)
    names = {Path(path).name: details.name for path, details in context.layersToLoadOnCompletion().items()}
    assert names == {"made_1.tif": "Synthetic: a field (seed 4)", "made_2.tif": "Synthetic: a field (seed 5)"}
    centre = QgsRasterLayer(str(tmp_path / "made_2.tif")).extent().center()
    assert moved([(centre.x(), centre.y())], "EPSG:32631", "EPSG:4326")[0] == pytest.approx(seasons.FIELD)

    measured = run("controllability", **request, FIELD="cloud", SEEDS=2, OUTPUT="memory:")
    assert [row["kind"] for row in measured["OUTPUT"].getFeatures()] == ["rich", "short", "empty"]
    with pytest.raises(QgsProcessingException, match="latitude must be between -90 and 90, not 120"):
        run("generate", **request | {"LOCATION": "5,120 [EPSG:4326]"}, OUTPUT=str(tmp_path / "bad.tif"))
