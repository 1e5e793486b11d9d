"""Labels as people draw and save them."""

import numpy as np
import pytest
import rasterio.warp
import shapely
from files import save_layer, save_raster
from painting import CRS, NORTH, WEST

from orthoscout import jobs
from orthoscout.engine.labels import objects
from orthoscout.engine.monitor import Monitor
from orthoscout.engine.training.split import split

IMAGE = np.full((3, 400, 400), 90, "uint8")
BOXES = [(WEST + 10 + 15 * n, NORTH - 20, WEST + 20 + 15 * n, NORTH - 10) for n in range(6)]


@pytest.fixture
def load(tmp_path):
    def run(rows=None, rasters=("a.tif",), layer=None, **options):
        if rows is not None:
            options["inputs"] = tuple(jobs.Raster(str(save_raster(tmp_path / name, IMAGE))) for name in rasters)
            options["labels"] = jobs.Vector(str(save_layer(tmp_path / "labels.gpkg", rows, **layer or {})))
        events = []
        loaded = objects.load(jobs.TrainDetector(output="", **options), None, Monitor(events.append))
        return loaded.items, loaded.names, "\n".join(event.text for event in events)

    return run


def test_case_and_spaces_fold_and_doubts_are_reported(load):
    [item], names, log = load(list(zip(["Tree", "tree", "tree ", None, "trees", "tree"], BOXES, strict=True)))
    assert (names, item.classes.tolist()) == (["tree", "trees"], [0, 0, 0, 1, 0])
    assert "1 labels have no class" in log
    assert "'tree' and 'trees' are trained as two classes" in log
    assert not item.known.intersects(shapely.box(*BOXES[3]).centroid)


def test_classes_merge_rename_and_pick(load):
    rows = list(zip(["1.0", "3", "3", "1", "3", "0"], BOXES, strict=True))
    [item], names, _ = load(rows, classes="é <b>=1,3")
    assert (names, len(item.shapes)) == (["é <b>"], 5)
    with pytest.raises(jobs.LabelError, match="no label is 7"):
        load(rows, classes="7")


def test_odd_shapes_are_repaired_and_counted(load):
    bow_tie = shapely.Polygon(np.array([(0, 0), (10, -10), (10, 0), (0, -10)]) + np.array([WEST + 50, NORTH - 50]))
    pair = shapely.MultiPolygon([shapely.force_3d(shapely.box(*box)) for box in BOXES[4:]])
    odd = [
        bow_tie,
        pair,
        BOXES[0],
        shapely.Polygon(),
        (WEST, NORTH, WEST, NORTH),
        (WEST - 5, NORTH - 90, WEST + 5, NORTH - 80),
    ]
    [item], _, log = load([("a", shape) for shape in (*BOXES[:4], *odd)])
    extra = [(WEST + 50, NORTH - 60, WEST + 60, NORTH - 50), (WEST, NORTH - 90, WEST + 5, NORTH - 80)]
    assert sorted(map(tuple, shapely.bounds(item.shapes))) == sorted([*BOXES, *extra])
    for line in (
        "1 labels had several parts",
        "2 labels were empty",
        "1 labels crossed",
        "1 labels overhung",
        "1 labels were drawn twice",
    ):
        assert line in log


def test_labels_in_degrees_land_on_the_raster(load):
    rows = [
        ("a", shapely.geometry.shape(rasterio.warp.transform_geom(CRS, "EPSG:4326", shapely.box(*box))))
        for box in BOXES
    ]
    [item], _, _ = load(rows, layer={"crs": "EPSG:4326"})
    np.testing.assert_allclose(shapely.bounds(item.shapes), BOXES, rtol=0, atol=0.001)


def test_far_ground_is_unknown_without_areas(load, tmp_path):
    rows, far = [("a", box) for box in BOXES], shapely.Point(WEST + 150, NORTH - 150)
    assert not load(rows)[0][0].known.contains(far)
    areas = jobs.Vector(str(save_layer(tmp_path / "areas.gpkg", [("x", far.buffer(20))])))
    assert load(rows, areas=areas)[0][0].known.contains(far)


def test_source_field_ties_a_label_to_its_raster(load):
    sources = {"source": ["a.tif", "A", "b.tif", "b.tif", "b.tif", None]}
    items, _, _ = load([("x", box) for box in BOXES], ("a.tif", "b.tif"), sources)
    assert [len(item.shapes) for item in items] == [3, 4]


def test_dates_of_one_place_hold_out_the_same_ground(load):
    items, _, _ = load([("x", box) for box in BOXES], [f"{n}.tif" for n in range(9)])
    first, *others = split(items, 1, np.random.default_rng(0)).held_out
    assert 0 < first.area < items[0].scene.footprint.area
    assert all(first.equals(other) for other in others)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            [(n, 0, n + 1, 1) for n in range(9)],
            r"don't overlap. a.tif covers x 500000 to 500200.*LABELS covers x 0 to 9",
        ),
        (BOXES[:1], "Too few labels: 1 usable"),
        ([shapely.LineString([(0, 0), (1, 1)])], "lines"),
    ],
)
def test_unusable_labels_are_refused(shapes, message, load):
    with pytest.raises(jobs.LabelError, match=message):
        load([("a", shape) for shape in shapes])


CSV = "id,image_id,geometry,class\n" + "".join(
    f'{n},a.tif,"[({x}, 20), ({x + 20}, 20), ({x + 20}, 40), ({x}, 40), ({x}, 20)]",Jet\n'
    for n, x in enumerate(range(20, 200, 30))
)


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a.tif", "empty.tif"):
        save_raster(tmp_path / "images" / name, IMAGE)

    def write(text):
        (tmp_path / "labels.csv").write_bytes(text.encode())
        return str(tmp_path)

    return write


@pytest.mark.parametrize(
    "text", [CSV, "\ufeff" + CSV, CSV.replace("\n", "\r\n\r\n"), CSV.replace(",", ";").replace("; ", ", "), CSV.upper()]
)
def test_csv_as_people_save_it(text, load, dataset):
    (drawn, negative), names, _ = load(dataset=dataset(text))
    assert [name.lower() for name in names] == ["jet"]
    assert list(map(tuple, shapely.bounds(drawn.shapes))) == BOXES
    assert (len(negative.shapes), negative.known.area) == (0, 200 * 200)


@pytest.mark.parametrize(
    ("row", "message"),
    [('9,a.tif,"[(1, 2)]",Jet', r"labels\.csv, line 8"), ('9,gone.tif,"[(0,0),(9,0),(9,9)]",Jet', "gone.tif")],
)
def test_broken_csv_row_is_named(row, message, load, dataset):
    with pytest.raises(jobs.LabelError, match=message):
        load(dataset=dataset(CSV + row))
