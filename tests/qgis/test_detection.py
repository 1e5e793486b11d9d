"""Train detector and Detect objects, in QGIS with the real engine."""

import json
import subprocess
from pathlib import Path

import painting
import pytest
from layers import Feedback, objects_of, raster_layer, run, scratch_layer
from osgeo import gdal
from painting import CRS, NORTH, WEST, assert_same
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)

from orthoscout.models import card as model_file
from orthoscout.tools import reference

IMAGE, IN_PIXELS = painting.scene(2, 450, 540)
OBJECTS = painting.on_map(IN_PIXELS)


@pytest.fixture
def raster(tmp_path):
    return raster_layer(tmp_path / "снимок 1.tif", IMAGE)


def test_objects_come_back_with_raster_labels_and_project_in_three_crss(model, raster, project):
    import processing

    project.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    processing.runAndLoadResults("orthoscout:detect", {"INPUT": raster, "MODEL": model, "OUTPUT": "TEMPORARY_OUTPUT"})
    [layer] = project.mapLayers().values()
    assert layer.crs().authid() == "EPSG:3857"
    assert_same(objects_of(layer), OBJECTS, 1.25)
    assert [category.value() for category in layer.renderer().categories()] == ["cross", "disc"]
    assert {feature["source"] for feature in layer.getFeatures()} == {"снимок 1.tif"}
    assert all(11 < feature["length_m"] < 24 for feature in layer.getFeatures())


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_file_output_in_a_chosen_crs(suffix, model, raster, tmp_path):
    result = run("detect", INPUT=raster, MODEL=model, CRS="EPSG:4269", OUTPUT=str(tmp_path / f"out.{suffix}"))
    layer = QgsVectorLayer(result["OUTPUT"])
    assert (layer.crs().authid(), result["COUNT"]) == ("EPSG:4269", 30)
    assert_same(objects_of(layer), OBJECTS, 2.5)


def test_crs_and_nodata_set_in_qgis_win_over_the_file(model, tmp_path):
    image = IMAGE.copy()
    image[:, :, 270:] = 200
    raster = raster_layer(tmp_path / "wrong.tif", image, "EPSG:4326")
    raster.setCrs(QgsCoordinateReferenceSystem(CRS))
    for band in (1, 2, 3):
        raster.dataProvider().setUserNoDataValue(band, [QgsRasterRange(200, 200)])
    result = run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:", OUTPUT_COUNTS="memory:")
    assert_same(objects_of(result["OUTPUT"]), [one for one in OBJECTS if one[1][0] < WEST + 135], 1.25)
    assert [row["seen"] for row in result["OUTPUT_COUNTS"].getFeatures()] == [0.5, 0.5]


def test_selected_areas_are_counted(model, raster, project, tmp_path):
    zones = [("a", (WEST, NORTH - 90, WEST + 135, NORTH)), ("b", (WEST, NORTH - 225, WEST + 45, NORTH - 180))]
    areas = project.addMapLayer(scratch_layer(zones, "EPSG:3857", "name"))
    areas.selectByExpression("name = 'a'")
    counts = QgsProcessingOutputLayerDefinition(str(tmp_path / "counts.gpkg"))
    shared = {"INPUT": raster, "MODEL": model, "OUTPUT": "memory:", "OUTPUT_COUNTS": counts}
    assert run("detect", AREAS=QgsProcessingFeatureSourceDefinition(areas.id(), True), **shared)["COUNT"] == 6
    rows = [
        (row["zone"], row["class"], row["count"]) for row in QgsVectorLayer(str(tmp_path / "counts.gpkg")).getFeatures()
    ]
    assert rows == [("a", "cross", 3), ("a", "disc", 3)]


def test_virtual_raster_is_read_through_qgis(model, raster):
    from qgis.core import QgsRasterDataProvider

    settings = QgsRasterDataProvider.VirtualRasterParameters()
    settings.crs, settings.extent, settings.width, settings.height = raster.crs(), raster.extent(), 540, 450
    source = QgsRasterDataProvider.VirtualRasterInputLayers()
    source.name, source.uri, source.provider = "a", raster.source(), "gdal"
    settings.rInputLayers, settings.formula = [source], '"a@1"'
    virtual = QgsRasterLayer(QgsRasterDataProvider.encodeVirtualRasterProviderUri(settings), "red", "virtualraster")
    found = objects_of(run("detect", INPUT=virtual, MODEL=model, BANDS="1,1,1", OUTPUT="memory:")["OUTPUT"])
    crosses = [one for one in OBJECTS if one[0] == "cross"]
    assert_same([one for one in found if one[0] == "cross"], crosses, 1.25)


def test_qgis_process(model, raster, tmp_path):
    values = [f"INPUT={raster.source()}", f"MODEL={model}", f"OUTPUT={tmp_path / 'out.gpkg'}"]
    command = [Path(__file__).parents[2] / "run", "qgis_process", "--json", "run", "orthoscout:detect", "--", *values]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["results"]
    assert_same(objects_of(QgsVectorLayer(result["OUTPUT"])), OBJECTS, 1.25)


def test_cancelled_training_keeps_a_model(raster, tmp_path):
    feedback = Feedback(lambda text: "Step" in text and feedback.cancel())
    run(
        "traindetector",
        feedback,
        INPUT=raster,
        LABELS=scratch_layer(OBJECTS),
        MINUTES=60,
        OUTPUT=str(tmp_path / "m.orthoscout"),
    )
    assert model_file.read(tmp_path / "m.orthoscout").class_names == ("cross", "disc")


@pytest.mark.parametrize(
    ("objects", "message"),
    [([], "no features"), (OBJECTS[:2], "Too few labels"), ([("a", (4e5, 3e6, 4.1e5, 3.1e6))], "don't overlap")],
)
def test_bad_labels_give_one_plain_message(objects, message, raster, tmp_path):
    with pytest.raises(QgsProcessingException, match=message) as caught:
        run("traindetector", INPUT=raster, LABELS=scratch_layer(objects), OUTPUT=str(tmp_path / "m.orthoscout"))
    assert "Traceback" not in str(caught.value)
    assert not list(tmp_path.glob("*orthoscout*"))


def test_failed_detection_leaves_the_earlier_output(raster, tmp_path):
    for name in ("broken.orthoscout", "out.gpkg"):
        (tmp_path / name).write_text("earlier")
    with pytest.raises(QgsProcessingException, match=r"^broken\.orthoscout is damaged"):
        run("detect", INPUT=raster, MODEL=str(tmp_path / "broken.orthoscout"), OUTPUT=str(tmp_path / "out.gpkg"))
    assert (tmp_path / "out.gpkg").read_text() == "earlier"


def test_output_that_is_an_input_is_refused(model, raster, tmp_path):
    areas = run("detect", INPUT=raster, MODEL=model, OUTPUT=str(tmp_path / "out.gpkg"))["OUTPUT"]
    feedback = Feedback()
    with pytest.raises(QgsProcessingException):
        run("detect", feedback, INPUT=raster, MODEL=model, AREAS=areas, OUTPUT=areas)
    assert "also an input" in feedback.textLog()
    assert "Traceback" not in feedback.textLog()
    assert QgsVectorLayer(areas).featureCount() == 30


def test_every_algorithm_and_parameter_has_help():
    for algorithm in QgsApplication.processingRegistry().providerById("orthoscout").algorithms():
        assert algorithm.shortHelpString()
        assert [one.name() for one in algorithm.parameterDefinitions() if not one.help()] == []


def test_model_chooser_offers_the_latest_model_and_takes_any_file(model, raster):
    from processing.gui.wrappers import WidgetWrapperFactory

    run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:")
    parameter = QgsApplication.processingRegistry().algorithmById("orthoscout:detect").parameterDefinition("MODEL")
    wrapper, context = WidgetWrapperFactory.create_wrapper(parameter, None), QgsProcessingContext()
    widget = wrapper.createWrappedWidget(context)
    assert (bool(widget), wrapper.parameterValue()) == (True, model)
    wrapper.setParameterValue("other.orthoscout", context)
    assert wrapper.parameterValue() == "other.orthoscout"


def test_the_reference_page_is_that_of_todays_algorithms():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.text(), "Run ./run docs"


def test_a_folder_needs_no_layer(model, tmp_path):
    raster_layer(tmp_path / "a.tif", IMAGE[:, :, :300])
    whole = raster_layer(tmp_path / ".hidden.tif", IMAGE).source()
    gdal.Translate(str(tmp_path / "b.tif"), whole, srcWin=(250, 0, 290, 450))
    assert_same(objects_of(run("detect", FOLDER=str(tmp_path), MODEL=model, OUTPUT="memory:")["OUTPUT"]), OBJECTS, 1.5)
