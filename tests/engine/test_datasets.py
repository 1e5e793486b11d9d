"""Data sets in and out."""

import json
import shutil
import xml.etree.ElementTree as ET

import numpy as np
import painting
import pyarrow.parquet
import pycocotools.coco
import pycocotools.mask
import pytest
import rasterio
import shapely
from files import TRANSFORM, read_layer, save_layer, save_raster
from real import real

import orthoscout
from orthoscout import jobs
from orthoscout.engine.labels import masks, objects
from orthoscout.engine.monitor import Monitor
from orthoscout.engine.training.split import split


def picture(path, width=200, height=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    return save_raster(path, np.full((3, height, width), 90, "uint8"), driver="PNG", crs=None, transform=None)


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return path


@pytest.fixture
def imported(tmp_path_factory):
    def run(dataset, **options):
        layer = read_layer(
            orthoscout.import_labels(dataset, output=tmp_path_factory.mktemp("out") / "l.gpkg", **options).output
        )
        # As (left, top, right, bottom) in pixels, for an image with no georeference.
        return layer | {"pixels": (shapely.bounds(layer["shape"])[:, [0, 3, 2, 1]] * (1, -1, 1, -1)).round(3).tolist()}

    return run


@pytest.mark.parametrize(
    ("name", "count", "first", "box"),
    [
        ("coco/deepforest_coco_sample_file.json", 6, "tree", [278.53, 1355.78, 358.4, 1435.65]),
        ("csv/airbus_annotations_head.csv", None, None, [135, 522, 245, 600]),
        ("csv/deepforest_OSBS_029.csv", 61, "Tree", [203, 67, 227, 90]),
        ("csv/tf_od_test_labels.csv", None, "wind turbine", [54, 245, 106, 296]),
        ("dota/P0770.txt", 22, "ground-track-field", [716, 696, 1469, 1298]),
        ("dota/P1888.txt", 64, "small-vehicle", [674, 375, 684, 395]),
        ("dota/roboflow_no_header.txt", None, "airplane", [463, 307, 473, 322]),
        ("voc/OSBS_029.xml", 61, "Tree", [203, 67, 227, 90]),
        ("voc/SOAP_061.xml", 37, "Dead", None),
    ],
)
def test_other_peoples_label_files(name, count, first, box, imported):
    file = real("label-formats") / name
    layer = imported(file)
    assert len(layer["shape"]) == (count or len(file.read_text().splitlines()) - name.startswith("csv"))
    assert layer["class"][0] == (first or "Airplane")
    assert box is None or box in layer["pixels"]


def test_other_peoples_geojson(imported):
    [file] = (real("label-formats") / "geojson").iterdir()
    features, layer = json.loads(file.read_text())["features"], imported(file)
    assert (layer["crs"], list(layer["class"])) == (
        "EPSG:26914",
        [str(one["properties"]["category"]) for one in features],
    )
    assert layer["shape"][0].equals(shapely.geometry.shape(features[0]["geometry"]))


@pytest.mark.parametrize(
    ("settings", "court"), [("data_windows_paths.yaml", "tennis-court"), ("VHR-10-split.yaml", "tennis court")]
)
def test_yolo_with_another_machines_paths(settings, court, imported, tmp_path):
    source = real("label-formats") / "yolo"
    for name, part in (("001", "train"), ("607", "val")):
        picture(tmp_path / "images" / part / f"{name}.png", 958, 808)
        written(tmp_path / "labels" / part / f"{name}.txt", (source / f"{name}.txt").read_text())
    layer = imported(shutil.copyfile(source / settings, tmp_path / settings))
    assert (layer["class"][0], layer["split"][0], layer["pixels"][0]) == ("airplane", "train", [563, 478, 630, 573])
    assert (layer["class"][1], layer["split"][1]) == (court, "val")


def test_yolo_oriented_boxes_and_outlines(imported, tmp_path):
    picture(tmp_path / "a.png")
    written(tmp_path / "a.txt", "1 0.1 0.5 0.2 0.3 0.3 0.5 0.2 0.7\r\n\n0 0 0 0.5 0 0 1\n")
    written(tmp_path / "classes.txt", "é\nship\n")
    layer = imported(tmp_path)
    assert (list(layer["class"]), shapely.area(layer["shape"]).tolist()) == (["ship", "é"], pytest.approx([800, 5000]))


def test_coco_run_lengths_crowds_and_ids_from_zero(imported, tmp_path):
    mask = np.zeros((100, 200), "uint8")
    mask[10:60, 20:90], mask[20:30, 40:45], mask[70:75, 150:199] = 1, 0, 1
    runs = pycocotools.mask.encode(np.asfortranarray(mask))
    shared = {"image_id": 0, "category_id": 1}
    annotations = [
        shared | {"segmentation": runs | {"counts": runs["counts"].decode()}},
        shared | {"bbox": [1, 2, 3, 4], "segmentation": [], "iscrowd": 1},
    ]
    categories = [{"id": 0, "name": "parent"}, {"id": 1, "name": "roof"}]
    picture(tmp_path / "images" / "a.png")
    content = {
        "images": [{"id": 0, "file_name": "C:\\data\\a.png"}],
        "annotations": annotations,
        "categories": categories,
    }
    layer = imported(written(tmp_path / "annotations" / "all.json", content))
    assert (layer["shape"][0].area, layer["pixels"]) == (mask.sum(), [[20, 10, 199, 75], [1, 2, 4, 6]])
    assert list(layer["class"]) == ["roof", None]


def test_voc_with_a_wrong_filename_and_its_image_sets(imported, tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
    for name in "ab":
        picture(tmp_path / "JPEGImages" / f"{name}.png")
        parts = "<filename>b.png</filename>", f"<object><name>x</name><difficult>1</difficult>{box}</object>"
        page = f"<annotation>{''.join(parts)}</annotation>"
        written(tmp_path / "Annotations" / f"{name}.xml", page)
    written(tmp_path / "ImageSets" / "Main" / "val.txt", "b\n")
    layer = imported(tmp_path)
    assert (list(layer["source"]), list(layer["split"]), list(layer["difficult"])) == (
        ["a.png", "b.png"],
        [None, "val"],
        [1, 1],
    )


def test_parquet_images_stay_in_the_scratch_folder(imported, tmp_path):
    content = picture(tmp_path / "a.png").read_bytes()
    features = {"objects": {"feature": {"category": {"names": ["airport", "dam"], "_type": "ClassLabel"}}}}
    row = {
        "image": {"bytes": content, "path": "../../../../../../.." + str(tmp_path / "escaped.png")},
        "objects": {"bbox": [[10.0, 20, 30, 40]], "category": [1]},
    }
    table = pyarrow.Table.from_pylist([row], metadata={"huggingface": json.dumps({"info": {"features": features}})})
    (tmp_path / "data").mkdir()
    pyarrow.parquet.write_table(table, tmp_path / "data" / "validation-00000-of-00001.parquet")
    layer = imported(tmp_path)
    assert (layer["class"][0], layer["split"][0], layer["pixels"]) == ("dam", "val", [[10, 20, 40, 60]])
    assert not (tmp_path / "escaped.png").exists()


def test_declared_splits_are_kept_and_test_images_stay_unseen(tmp_path):
    for part in ("train", "valid", "test"):
        picture(tmp_path / part / "a.png")
        written(
            tmp_path / part / "_annotations.csv",
            "filename,class,xmin,ymin,xmax,ymax\n" + "".join(f"a.png,x,{n},0,{n + 9},9\n" for n in range(0, 60, 10)),
        )
    items = objects.load(jobs.TrainDetector(dataset=str(tmp_path), output=""), None, Monitor()).items
    held_out = split(items, 1, np.random.default_rng(0)).held_out
    assert [(item.split, ground.area) for item, ground in zip(items, held_out, strict=True)] == [
        ("train", 0),
        ("val", 20_000),
    ]


def test_real_points_beside_rasters():
    loaded = objects.load(jobs.TrainDetector(dataset=str(real("trees") / "val"), output=""), None, Monitor())
    items, points = loaded.items, loaded.points
    assert (len(items), points, tuple(items[0].scene.bands)) == (43, True, ("red", "green", "blue", "nir"))
    assert sum(len(item.shapes) for item in items) == pytest.approx(2070, abs=5)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0 0.5 0.5 0.1 0.1\n0 0.5 0.5 0.1\n", r"a\.txt, line 2"),
        ("a.txt", "0 50 50 10 10\n", r"line 1: its coordinates should be fractions"),
        ("a.txt", "gsd:0.3\n1 1 9 1 9 9 1 9 ship 0\n1 1 9 1 9 x 1 9 ship 0\n", r"a\.txt, line 3"),
        ("a.xml", "<annotation><object><name>x</name></object></annotation>", r"a\.xml, object 1"),
        ("l.csv", "image_path,xmin,ymin,xmax,ymax\na.png,1,1,9,9\n\na.png,9,1,1,9\n", r"l\.csv, line 4"),
        ("l.json", '{"images": [], "categories": [], "annotations": [{}]}', r"l\.json, annotation 1"),
        ("b.txt", "0 0.5 0.5 0.1 0.1\n", "1 labelled images aren't in .*: b"),
        ("notes.txt", "Nothing here", "holds no labels"),
    ],
)
def test_broken_labels_are_named_by_file_and_place(name, text, message, imported, tmp_path):
    picture(tmp_path / "a.png")
    written(tmp_path / name, text)
    with pytest.raises(jobs.LabelError, match=message):
        imported(tmp_path)


@pytest.fixture
def scene(tmp_path):
    image, drawn = painting.scene(5, 900, 1170)
    rows = [("=é <b>" if kind == "disc" else kind, shapely.box(*box)) for kind, box in painting.on_map(drawn)]
    return save_raster(tmp_path / "scene.tif", image), save_layer(tmp_path / "labels.gpkg", rows), image, rows


@pytest.mark.parametrize("form", ["coco", "yolo", "yolo-obb", "yolo-seg", "voc", "dota", "masks"])
def test_export_then_import_gives_the_same_geometry(form, scene, imported, tmp_path):
    raster, labels, _, rows = scene
    folder = orthoscout.export_tiles(
        raster, labels, format=form, min_visible=1, val_share=0, output=tmp_path / "out"
    ).output
    layer = imported(folder)
    assert layer["crs"] == painting.CRS
    for name, shape in rows:
        same = shapely.hausdorff_distance(layer["shape"], shape) < 0.001
        assert set(layer["class"][same]) == {name.replace(" ", "-") if form == "dota" else name}
    assert shapely.union_all([shape for _, shape in rows]).buffer(0.001).covers(shapely.union_all(layer["shape"]))


@pytest.mark.parametrize("image_format", ["png", "tif"])
def test_tiles_keep_their_pixels_and_none_is_on_both_sides(image_format, scene, tmp_path):
    raster, labels, image, _ = scene
    result = orthoscout.export_tiles(
        raster, labels, tile_size=256, empty_share=1, image_format=image_format, output=tmp_path / "out"
    )
    index, seen = read_layer(result.index), {part: np.zeros(image.shape[1:], bool) for part in ("train", "val")}
    for name, part, outline in zip(index["tile"], index["split"], index["shape"], strict=True):
        with rasterio.open(tmp_path / "out" / name) as file:
            assert (file.crs, file.bounds) == (painting.CRS, pytest.approx(outline.bounds))
            values, where = file.read(), rasterio.windows.from_bounds(*file.bounds, TRANSFORM).toslices()
        assert (values == image[:, *where])[:, values.any(0)].all()
        seen[part][where] |= values.any(0)
    assert (seen["train"] ^ seen["val"]).all()
    assert 0.1 < seen["val"].mean() < 0.3
    for part in seen:
        coco = pycocotools.coco.COCO(tmp_path / "out" / "annotations" / f"instances_{part}.json")
        assert len(coco.anns) == index["objects"][index["split"] == part].sum()
        assert all(coco.annToMask(one).sum() == pytest.approx(one["area"], rel=0.2) for one in coco.anns.values())


def test_visibility_aspect_and_class_rules(tmp_path):
    raster = save_raster(tmp_path / "s.tif", np.full((3, 100, 200), 90, "uint8"))
    drawn = [("a", (75, 10, 175, 40)), ("b", (70, 50, 170, 80)), ("a", (5, 90, 65, 93)), ("c", (5, 5, 25, 25))]
    settings = {"tile_size": 100, "overlap": 0, "val_share": 0, "max_aspect": 5, "classes": "x=a,b", "format": "voc"}
    orthoscout.export_tiles(
        raster, save_layer(tmp_path / "l.gpkg", painting.on_map(drawn)), output=tmp_path / "out", **settings
    )
    pages = [ET.parse(path) for path in sorted((tmp_path / "out" / "Annotations").iterdir())]
    found = [
        sorted((one.findtext("name"), int(one.findtext("bndbox/ymin"))) for one in page.iter("object"))
        for page in pages
    ]
    assert found == [[("x", 50)], [("x", 10), ("x", 50)]]


def test_export_never_mixes_with_what_is_there(scene, tmp_path):
    raster, labels, _, _ = scene
    orthoscout.export_tiles(raster, labels, output=tmp_path / "out")
    with pytest.raises(jobs.OutputError, match="earlier export"):
        orthoscout.export_tiles(raster, labels, output=tmp_path / "out")
    written(tmp_path / "out" / "notes.txt", "mine")
    orthoscout.export_tiles(raster, labels, format="dota", overwrite=True, output=tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [
        "notes.txt",
        "orthoscout-tiles.gpkg",
        "train",
        "val",
    ]
    with pytest.raises(jobs.OutputError, match="already holds other files"):
        orthoscout.export_tiles(
            raster, labels, overwrite=True, output=written(tmp_path / "own" / "images" / "x", "").parent.parent
        )


def test_exported_masks_train_a_segmenter(scene, tmp_path):
    folder = orthoscout.export_tiles(*scene[:2], format="masks", val_share=0, output=tmp_path / "out").output
    found = masks.load(jobs.TrainSegmenter(dataset=folder, output=""), None, False, Monitor())
    assert (found.names, found.backgrounds) == (["=é <b>", "cross"], 1)
    painted = found.items[0].labels.paint(found.items[0].scene, TRANSFORM, (90, 90))
    assert (painted == 0).sum() == scene[3][0][1].area * 4


def test_pool_rotates_through_more_than_it_can_hold(scene, tmp_path, monkeypatch):
    from orthoscout.engine.training import pool

    folder = orthoscout.export_tiles(*scene[:2], tile_size=200, overlap=0, output=tmp_path / "out").output
    held, add = [], pool.Pool._add
    monkeypatch.setattr(pool, "MAX_BYTES", 2_500_000)
    monkeypatch.setattr(
        pool.Pool,
        "_add",
        lambda self, patch: (add(self, patch), held.append(sum(one.values.nbytes for one in self.patches))),
    )
    assert orthoscout.train_detector(dataset=folder, epochs=12, output=tmp_path / "m").scores["ap50"] > 0.5
    assert (len(held) > 25, max(held) <= 2_500_000) == (True, True)


def test_class_names_stay_text_in_csv(scene, tmp_path):
    folder = orthoscout.export_tiles(*scene[:2], output=tmp_path / "out").output
    assert ",'=é <b>," in (tmp_path / orthoscout.import_labels(folder, output=tmp_path / "l.csv").output).read_text(
        encoding="utf-8"
    )
