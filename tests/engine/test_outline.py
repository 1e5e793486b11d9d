"""Outlines from SAM."""

import painting
import pytest
import shapely
import shapely.affinity
from files import read_layer, save_layer, save_raster

import orthoscout

IMAGE, IN_PIXELS = painting.scene(2, 450, 450)
DISCS = [shapely.box(*box) for kind, box in painting.on_map(IN_PIXELS) if kind == "disc"][:4]


@pytest.mark.parametrize("marks", [DISCS, shapely.centroid(DISCS)], ids=["boxes", "points"])
def test_discs_are_outlined_from_one_encoding_and_one_off_the_raster_is_kept(marks, tmp_path):
    rows = [(f"n{number}", shape) for number, shape in enumerate([*marks, shapely.affinity.translate(marks[0], 9000)])]
    log, raster = [], save_raster(tmp_path / "scene.tif", IMAGE)
    marked = save_layer(tmp_path / "marks.gpkg", rows, "note")
    result = orthoscout.outline(raster, marked, output=tmp_path / "out.gpkg", on_event=log.append)
    found = read_layer(result.output)
    assert result.count == 4 and list(found["note"]) == [name for name, _ in rows]
    assert any("4 objects in 1 windows" in getattr(event, "text", "") for event in log)
    for shape, diameter, box in zip(found["shape"], found["diameter_m"], DISCS, strict=False):
        circle = box.centroid.buffer(box.length / 8)
        assert shape.intersection(circle).area / shape.union(circle).area > 0.9
        assert diameter == pytest.approx(box.length / 4, rel=0.05)
