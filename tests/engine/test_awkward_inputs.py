"""Ordinary inputs that are easy to read wrongly in silence."""

import numpy as np
import painting
import pytest
import shapely
from affine import Affine
from files import read_layer, save_layer, save_raster
from painting import NORTH, WEST

import orthoscout
from orthoscout import jobs
from orthoscout.engine.imagery import units
from orthoscout.engine.imagery.scene import Scene
from orthoscout.engine.labels import masks
from orthoscout.engine.monitor import Monitor
from orthoscout.models.card import Band

IMAGE, CODES = painting.fields(1, 100, 100)
NAMED = {"descriptions": ["blue", "green", "red", "nir"]}
SQUARES = [(WEST + 20 * n, NORTH - 10, WEST + 20 * n + 10, NORTH) for n in range(10)]


def scene(path, image, attributes=NAMED, **profile):
    return Scene.open(jobs.Raster(str(save_raster(path, image, attributes, **profile))))


@pytest.mark.parametrize("tags", [{}, {"scales": [1e-4] * 4}])
def test_offset_is_caught_despite_a_dark_lake_or_a_scale_tag(tags, tmp_path):
    raw = IMAGE + 1000
    raw[:, :10, :10] = 840
    bands = [Band(role, 0, 0.45, 0.05 if role != "nir" else 0.3, 0.03) for role in NAMED["descriptions"]]
    with pytest.raises(jobs.UnitsError, match="offset"):
        units.scaling(scene(tmp_path / "s.tif", raw, NAMED | tags), bands, False)


def test_loose_band_names_do_not_take_the_usual_roles(tmp_path):
    names = [
        "Band 1 (ultra blue)",
        "Shortwave infrared 1",
        "Thermal infrared",
        "green_i",
        "Blue",
        "green",
        "Red",
        "nir08",
    ]
    found = scene(tmp_path / "s.tif", np.vstack([IMAGE] * 2), {"descriptions": names}).bands
    assert [found[role] for role in ("blue", "green", "red", "nir", "swir1")] == [5, 6, 7, 8, 2]


def test_alpha_is_found_before_the_last_band(tmp_path):
    image = np.full((5, 20, 20), 255, "uint8")
    assert scene(tmp_path / "s.tif", image, {"descriptions": ["red", "green", "blue", "alpha", "nir"]}).alpha == 4


def test_bands_option_is_not_forced_on_a_date_with_other_names(tmp_path):
    rasters = scene(tmp_path / "a.tif", IMAGE, {}).raster, scene(tmp_path / "b.tif", IMAGE).raster
    assert [one.bands["red"] for one in Scene.open_all(rasters, "red=1,nir=2", None, ["red", "nir"])] == [1, 3]


def painted(tmp_path, images, labels, **options):
    rasters = [
        tuple(scene(tmp_path / name, *given).raster for name, given in side.items()) for side in (images, labels)
    ]
    job = jobs.TrainSegmenter(inputs=rasters[0], label_rasters=rasters[1], output="", **options)
    found = masks.load(job, None, False, Monitor())
    return found.names, [
        item.labels.paint(item.scene, item.scene.placement.transform, (100, 100)) for item in found.items
    ]


def test_each_year_takes_its_own_label_raster(tmp_path):
    images = {f"s_{year}0902.tif": (IMAGE,) for year in (2015, 2016)}
    labels = {"crops_2016.tif": (CODES[None, ::-1], {}), "crops_2015.tif": (CODES[None], {})}
    _, (first, second) = painted(tmp_path, images, labels, classes="24")
    assert ((first == 0) == (CODES == 24)).all()
    assert ((second == 0) == (CODES[::-1] == 24)).all()


def test_long_codes_stay_apart_and_fill_is_no_class(tmp_path):
    codes = np.select([CODES == 24, CODES == 1], [1101010001, 1101010002], -9999).astype("int32")
    names, [found] = painted(tmp_path, {"s.tif": (IMAGE,)}, {"l.tif": (codes[None], {})})
    assert (names, ((found == -1) == (CODES == 5)).all()) == (["1101010001", "1101010002"], True)


def test_mask_whose_background_is_marked_as_nodata_still_shows_false_alarms(tmp_path):
    mask = np.zeros((1, 20, 400), "uint8")
    mask[..., :20] = 1
    found = save_layer(tmp_path / "f.gpkg", [("roof", box) for box in SQUARES[:2]])
    score = orthoscout.evaluate(
        found, reference_raster=save_raster(tmp_path / "t.tif", mask[..., :70], nodata=0)
    ).scores[0]
    assert (score.precision, score.recall) == pytest.approx((0.5, 1))


def test_confidence_sets_the_counts_and_leaves_ap_whole(tmp_path):
    rows = [("a", box) for box in SQUARES]
    found = save_layer(tmp_path / "f.gpkg", rows, score=["0.9", "0.2"] * 5)
    score = orthoscout.evaluate(found, save_layer(tmp_path / "t.gpkg", rows), confidence=0.5).scores[0]
    assert (score.recall, score.ap50) == (0.5, 1)


def test_map_of_one_corner_is_charged_with_the_rest(tmp_path):
    layers = [save_layer(tmp_path / f"{count}.gpkg", [("a", box) for box in SQUARES[:count]]) for count in (2, 10)]
    assert orthoscout.evaluate(*layers, compare="masks").scores[0].recall == pytest.approx(0.2)


@pytest.mark.parametrize("compare", ["boxes", "masks"])
def test_images_with_no_georeference_are_kept_apart(compare, tmp_path):
    rows = [("a", (0, -10, 10, 0)), ("a", (20, -10, 30, 0))]
    sources = ["a.png", "b.png"], ["b.png", "a.png"], ["c.png", "d.png"]
    same, swapped, other = (
        save_layer(tmp_path / f"{n}.gpkg", rows, crs=None, source=own) for n, own in enumerate(sources)
    )
    assert [orthoscout.evaluate(one, same, compare=compare).scores[0].f1 for one in (same, swapped)] == [1, 0]
    with pytest.raises(jobs.LabelError, match="on top of each other"):
        orthoscout.evaluate(other, same, compare=compare)


def test_duplicates_multipoints_and_unnamed_results(tmp_path):
    found = save_layer(tmp_path / "f.gpkg", [(None, box) for box in SQUARES])
    truth = save_layer(
        tmp_path / "t.gpkg", [("car", (WEST, NORTH + 5, WEST + 9, NORTH + 9)), *(("tree", box) for box in SQUARES * 2)]
    )
    assert [
        orthoscout.evaluate(found, truth, classes="tree", merge_duplicates=merge).scores[0].recall
        for merge in (False, True)
    ] == [0.5, 1]
    points = save_layer(
        tmp_path / "p.gpkg", [("tree", shapely.multipoints(shapely.centroid(shapely.box(*np.transpose(SQUARES)))))]
    )
    assert orthoscout.evaluate(found, points, distance=1).scores[0].f1 == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,x,y,width,height\na.tif,1,1,9,9", "by corner or by centre"),
        ("filename,width,height,xmin,ymin,xmax,ymax\na.tif,400,200,1,1,9,9", "its labels say 400 by 200"),
        ("filename,xmin,ymin,xmax,ymax\na.tif,.1,.1,.5,.5", "aren't in the pixels"),
        ('filename,geometry\na.tif,"POINT (500010 3999990)"', "aren't in the pixels"),
        ("filename,xmin,ymin,xmax,ymax\none/a.tif,1,1,9,9\ntwo/a.tif,1,1,9,9", "names both"),
    ],
)
def test_doubtful_csv_is_refused(text, message, tmp_path):
    save_raster(tmp_path / "a.tif", IMAGE)
    (tmp_path / "l.csv").write_text(text)
    with pytest.raises(jobs.LabelError, match=message):
        orthoscout.import_labels(tmp_path, output=tmp_path / "out" / "l.gpkg")


def test_export_keeps_class_order_large_objects_and_the_users_files(tmp_path):
    for name in ("train_station", "val_d_aosta"):
        (tmp_path / "in" / name).mkdir(parents=True)
        save_raster(
            tmp_path / "in" / name / f"{name}.tif", IMAGE, transform=Affine(1, 0, WEST + 200 * len(name), 0, -1, NORTH)
        )
        (tmp_path / "in" / name / f"{name}.txt").write_text("0 0.5 0.5 0.9 0.9\n1 0.1 0.1 0.1 0.1\n")
    (tmp_path / "in" / "classes.txt").write_text("ship\ncar\n")
    settings = {
        "dataset": tmp_path / "in",
        "format": "yolo",
        "tile_size": 32,
        "overlap": 0,
        "val_share": 0,
        "output": tmp_path / "out",
    }
    orthoscout.export_tiles(**settings)
    (tmp_path / "out" / "labels" / "mine.txt").write_text("mine")
    index = read_layer(orthoscout.export_tiles(**settings, overwrite=True).index)
    assert (len(index["split"]), set(index["split"])) == (32, {"train"})
    assert "0: ship\n  1: car" in (tmp_path / "out" / "data.yaml").read_text()
    assert (tmp_path / "out" / "labels" / "mine.txt").exists()
