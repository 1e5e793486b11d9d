"""Decisions on results: what training makes of them, and how they carry into the next results."""

import painting
import pytest
import shapely
from files import read_layer, save_layer, save_raster

import orthoscout
from orthoscout import jobs
from orthoscout.engine.labels import objects
from orthoscout.engine.monitor import Monitor

IMAGE, IN_PIXELS = painting.scene(2, 450, 450)
OBJECTS = painting.on_map(IN_PIXELS)


@pytest.fixture
def raster(tmp_path):
    return save_raster(tmp_path / "scene.tif", IMAGE)


def test_accepted_is_an_object_rejected_is_background_and_the_rest_is_unknown(raster, tmp_path):
    words = ["accepted"] * 5 + ["Added", "rejected", None]
    reviewed = save_layer(tmp_path / "reviewed.gpkg", OBJECTS[:8], review=words)
    job = jobs.TrainDetector(inputs=(jobs.Raster(str(raster)),), reviewed=(jobs.Vector(str(reviewed)),), output="")
    [marked] = objects.load(job, None, Monitor()).items
    assert sorted(map(tuple, shapely.bounds(marked.shapes))) == sorted(box for _, box in OBJECTS[:6])
    rejected, unreviewed, far = (shapely.box(*OBJECTS[index][1]) for index in (6, 7, -1))
    assert marked.known.covers(rejected) and marked.rejected.tolist() == [list(rejected.centroid.coords[0])]
    assert marked.known.intersection(unreviewed.union(far)).area == 0


def test_decisions_replace_the_results_that_they_cover(model, raster, tmp_path):
    rows = [OBJECTS[0], ("disc", OBJECTS[1][1]), OBJECTS[2]]
    reviewed = save_layer(tmp_path / "reviewed.gpkg", rows, review=["rejected", "accepted", None])
    found = orthoscout.detect(raster, model, reviewed=reviewed, output=tmp_path / "found.gpkg")
    layer = read_layer(found.output)
    assert sorted(filter(None, layer["review"])) == ["accepted", "rejected"] and len(layer["review"]) == 25
    assert found.count == 24 and {row.class_name: row.count for row in found.counts} == {"cross": 11, "disc": 13}


def test_an_unknown_decision_is_named(raster, tmp_path):
    reviewed = save_layer(tmp_path / "reviewed.gpkg", OBJECTS[:1], review=["maybe"])
    with pytest.raises(jobs.LabelError, match="holds 'maybe'"):
        orthoscout.train_detector(raster, reviewed=reviewed, output=tmp_path / "model.orthoscout")
