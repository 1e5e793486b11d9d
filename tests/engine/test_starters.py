"""The models that ship inside the plugin."""

import painting
import pytest
import shapely
from affine import Affine
from files import read_layer, save_raster
from real import real

import orthoscout
from orthoscout import jobs
from orthoscout.models import card as model_file


def test_they_are_small_and_say_what_they_know():
    files = sorted(model_file.STARTERS.glob("*.orthoscout"))
    assert [file.stem for file in files] == ["urban-trees", "wheat", "wind-turbines"]
    assert sum(file.stat().st_size for file in files) < 20e6
    for card in map(model_file.read, files):
        assert all([card.title, card.description, card.credit, card.licence, card.scores])
    assert "North Dakota" in model_file.read(files[1]).title


@pytest.mark.parametrize("bands", [None, "1,2,3"])
def test_trees_are_found_with_or_without_near_infrared(bands, tmp_path):
    labels = max((real("trees") / "val").glob("*.geojson"), key=lambda file: file.stat().st_size)
    found = orthoscout.detect(labels.with_suffix(".tif"), "urban-trees", bands=bands, output=tmp_path / "trees.gpkg")
    assert orthoscout.evaluate(found.output, labels, distance=6).scores[0].f1 > 0.6


def test_a_turbine_is_found(tmp_path):
    image = real("turbines") / "images" / "test" / "m_4209449_ne_15_1_20170701_01_22.jpg"
    [box] = read_layer(orthoscout.detect(image, "wind-turbines", output=tmp_path / "found.gpkg").output)["shape"]
    drawn = shapely.box(54, -296, 106, -245)
    assert box.intersection(drawn).area / box.union(drawn).area > 0.5


def test_wheat_maps_its_own_date_and_can_be_trained_on(tmp_path):
    scene, labels = real("wheat") / "lc8_2015245_val.tif", real("wheat") / "cdl_2015_val.tif"
    mapped = orthoscout.segment(scene, "wheat", output_raster=tmp_path / "wheat.tif")
    score = orthoscout.evaluate(
        input_raster=mapped.rasters[0], reference_raster=labels, classes="wheat=22,23,24"
    ).scores[0]
    assert score.iou == pytest.approx(model_file.read(model_file.locate("wheat")).scores["iou"], abs=0.01)
    settings = {"classes": "wheat=22,23,24", "start_from": "wheat", "epochs": 1, "output": tmp_path / "m"}
    assert orthoscout.train_segmenter(scene, label_raster=labels, **settings).scores["iou"] > 0.35


@pytest.mark.parametrize(
    ("north", "date", "message"),
    [
        (4_300_000, "2015-09-02", "lies elsewhere"),
        (5_300_000, "2021-05-01", "another time of year"),
        (5_300_000, "2015-09-02", "other colours"),
    ],
)
def test_wheat_refuses_what_it_does_not_know(north, date, message, tmp_path):
    image = painting.fields(1, 64, 64)[0] + 500 * (message == "other colours")
    bands = {"descriptions": ["blue", "green", "red", "nir"], "scales": [1e-4] * 4}
    path = save_raster(tmp_path / f"s_{date}.tif", image, bands, transform=Affine(30, 0, 500_000, 0, -30, north))
    with pytest.raises(jobs.ImageryError, match=f"{message}.*Train a model"):
        orthoscout.segment(path, "wheat", output=tmp_path / "fields.gpkg")
