"""Stack bands, Train segmenter and Segment, in QGIS with the real engine."""

import numpy as np
import painting
import pytest
from layers import moved, raster_layer, run, scratch_layer
from painting import CRS, NORTH, WEST
from qgis.core import QgsCoordinateReferenceSystem, QgsPointXY, QgsProcessingException, QgsRasterLayer
from real import real

BANDS = "blue=1,green=2,red=3,nir=4"
NAMES = {24: "пшеница <b>", 1: "corn", 5: "soy"}


def test_sample_patches_become_styled_polygons_a_raster_and_hectares(project, tmp_path):
    import processing

    image, codes = painting.fields(1, 300, 300)
    cells = [(row, column) for row in range(5, 300, 50) for column in range(5, 300, 50)]
    patches = [
        (NAMES[codes[r, c]], (WEST + 30 * c, NORTH - 30 * (r + 15), WEST + 30 * (c + 15), NORTH - 30 * r))
        for r, c in cells
    ]
    raster, model = raster_layer(tmp_path / "scene.tif", image, pixel=30), str(tmp_path / "m.orthoscout")
    trained = run(
        "trainsegmenter",
        INPUT=raster,
        LABELS=scratch_layer(patches, "EPSG:4326"),
        BANDS=BANDS,
        EPOCHS=120,
        OUTPUT=model,
    )
    assert trained["IOU"] > 0.9

    project.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    outputs = {
        "OUTPUT": "TEMPORARY_OUTPUT",
        "OUTPUT_RASTER": str(tmp_path / "c.tif"),
        "OUTPUT_COUNTS": "TEMPORARY_OUTPUT",
    }
    result = processing.runAndLoadResults(
        "orthoscout:segment", {"INPUT": raster, "MODEL": model, "BANDS": BANDS, **outputs}
    )
    polygons, counts = (project.mapLayer(result[name]) for name in ("OUTPUT", "OUTPUT_COUNTS"))
    [classes] = [layer for layer in project.mapLayers().values() if isinstance(layer, QgsRasterLayer)]
    legends = (
        [one.label() for one in polygons.renderer().categories()],
        [one.label for one in classes.renderer().classes()],
    )
    assert legends == (sorted(NAMES.values()),) * 2
    for row, column in np.mgrid[12:300:25, 12:300:25].reshape(2, -1).T[::5]:
        point = QgsPointXY(*moved([(WEST + 30.0 * column, NORTH - 30.0 * row)], CRS, "EPSG:3857")[0])
        assert [one["class"] for one in polygons.getFeatures() if one.geometry().contains(point)] == [
            NAMES[codes[row, column]]
        ]
    hectares = {row["class"]: row["area_ha"] for row in counts.getFeatures()}
    assert hectares == pytest.approx({name: (codes == code).sum() * 0.09 for code, name in NAMES.items()}, rel=0.1)
    unstyled = QgsRasterLayer(result["OUTPUT_RASTER"])
    assert [one.label for one in unstyled.renderer().classes()][:4] == ["other", *legends[0]]
    with pytest.raises(QgsProcessingException, match="is a model for Segment"):
        run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:")


def test_label_rasters_of_two_places(tmp_path):
    folder = real("seasons")
    places = {"00002806639B424A": "2018-07-23", "0000280849BAC91C": "2019-07-25"}
    imagery = [str(folder / f"{place}_{date}.tif") for place, date in places.items()]
    labels = [str(folder / f"{place}_croptype.tif") for place in places]
    given = {
        "INPUT": imagery[0],
        "MORE_INPUTS": imagery[1:],
        "LABEL_RASTER": labels[0],
        "MORE_LABEL_RASTERS": labels[1:],
    }
    model = run(
        "trainsegmenter", **given, CLASSES="wheat=1110;maize=1200", EPOCHS=200, OUTPUT=str(tmp_path / "m.orthoscout")
    )
    counts = run("segment", INPUT=imagery[1], MODEL=model["OUTPUT"], OUTPUT_COUNTS="memory:")["OUTPUT_COUNTS"]
    # 1,378 of that chip's 10 m pixels are labelled as wheat.
    assert next(counts.getFeatures())["area_ha"] == pytest.approx(13.78, rel=0.3)


@pytest.mark.parametrize("name", ["", "LC08_L2SP_008059_20191201_20200825_02_T1_MTL.txt"])
def test_stack_loads_as_reflectance_in_true_colour(name, project):
    import processing

    settings = {"INPUT": str(real("landsat-product") / name), "EXTENT": "-75.5,-74.5,1,2 [EPSG:4326]"}
    assert (
        processing.runAndLoadResults("orthoscout:stackbands", settings | {"OUTPUT": "TEMPORARY_OUTPUT"})["DATE"]
        == "2019-12-01"
    )
    [layer] = project.mapLayers().values()
    assert (layer.renderer().usesBands(), layer.bandName(4)) == ([3, 2, 1], "Band 4: nir")
    assert layer.extent().width() == pytest.approx(111_300, rel=0.01)
    assert 0.2 < layer.dataProvider().bandStatistics(4).mean < 0.5
