"""Evaluate, Import labels, Export tiles and the reports, in QGIS with the real engine."""

from pathlib import Path

import painting
import pytest
from layers import objects_of, raster_layer, run, scratch_layer
from painting import NORTH, WEST, assert_same
from qgis.core import QgsApplication, QgsCoordinateReferenceSystem, QgsProcessingException, QgsProcessingModelAlgorithm

IMAGE, IN_PIXELS = painting.scene(2, 900, 900)
OBJECTS = painting.on_map(IN_PIXELS)


def test_evaluate_gives_scores_styled_matches_and_a_report(project, tmp_path):
    import processing

    project.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    alarm = ("disc", (WEST - 50, NORTH - 50, WEST - 30, NORTH - 30))
    layers = {
        "INPUT": scratch_layer([*OBJECTS[10:], alarm], "EPSG:3857"),
        "REFERENCE": scratch_layer(OBJECTS, "EPSG:4326", "label"),
    }
    outputs = {"OUTPUT": "TEMPORARY_OUTPUT", "OUTPUT_SCORES": "TEMPORARY_OUTPUT", "REPORT": str(tmp_path / "r.html")}
    result = processing.runAndLoadResults(
        "orthoscout:evaluate", {**layers, "IMAGERY": raster_layer(tmp_path / "s.tif", IMAGE), **outputs}
    )
    assert (result["PRECISION"], result["RECALL"], result["MEAN_IOU"]) == (90 / 91, 0.9, None)
    matches = project.mapLayer(result["OUTPUT"])
    assert [category.value() for category in matches.renderer().categories()] == ["hit", "false alarm", "miss"]
    matches.setSubsetString("outcome = 'miss'")
    assert_same(objects_of(matches), OBJECTS[:10], 0.01)
    assert [row["hits"] for row in project.mapLayer(result["OUTPUT_SCORES"]).getFeatures()] == [90, 45, 45]
    assert "90 were found" in Path(result["REPORT"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["traindetector", "trainsegmenter", "evaluate"])
def test_report_opens_in_the_results_viewer(name):
    algorithm = QgsApplication.processingRegistry().algorithmById(f"orthoscout:{name}")
    assert algorithm.outputDefinition("REPORT").type() == "outputHtml"


def test_example_model_draws_plots_that_give_an_estimate(tmp_path):
    import processing

    example = QgsProcessingModelAlgorithm()
    assert example.fromFile(str(Path(__file__).parents[2] / "examples" / "random-plots.model3"))
    raster = raster_layer(tmp_path / "s.tif", IMAGE)
    plots = processing.run(
        example, {"extent": raster, "crs": raster.crs(), "side": 90, "count": 8, "plots": "memory:"}
    )["plots"]
    assert [round(plot.geometry().area()) for plot in plots.getFeatures()] == [8100] * 8
    result = run("evaluate", INPUT=scratch_layer(OBJECTS[::2]), REFERENCE=scratch_layer(OBJECTS), AREAS=plots)
    assert result["ESTIMATE_LOW"] < result["ESTIMATE"] == 100 < result["ESTIMATE_HIGH"]


def test_export_then_import(project, tmp_path):
    project.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    drawn = [("=1+1", box) for _, box in OBJECTS]
    given = {
        "INPUT": raster_layer(tmp_path / "s.tif", IMAGE),
        "LABELS": scratch_layer(drawn, "EPSG:4326"),
        "OUTPUT": str(tmp_path / "tiles"),
    }
    result = run("exporttiles", **given, FORMAT="yolo", TILE_SIZE=450, OVERLAP=0, VAL_SHARE=0, OUTPUT_INDEX="memory:")
    assert [tile["objects"] for tile in result["OUTPUT_INDEX"].getFeatures()] == [25] * 4
    labels = run("importlabels", DATASET=result["OUTPUT"], OUTPUT="memory:")["OUTPUT"]
    assert labels.crs().authid() == "EPSG:3857"
    assert_same(objects_of(labels), drawn, 0.01)
    table = run("importlabels", DATASET=str(tmp_path / "tiles" / "data.yaml"), OUTPUT=str(tmp_path / "l.csv"))["OUTPUT"]
    assert Path(table).read_text().splitlines()[1].startswith("'=1+1,")
    with pytest.raises(QgsProcessingException, match="earlier export"):
        run("exporttiles", **given)
