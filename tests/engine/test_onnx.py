"""Other tools' ONNX files as models, and ours in other tools."""

import json

import cv2
import numpy as np
import onnx
import oracle
import painting
import pytest
import rasterio
import shapely
import torch
from files import TRANSFORM, read_layer, save_raster
from onnx import helper, numpy_helper
from rasterio.features import geometry_mask

import orthoscout
from orthoscout import jobs
from orthoscout.engine import boxes
from orthoscout.models import card as model_file

NAMES = np.array(["ship", "car, parked", "Öltank"])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ultralytics")
    image, _ = painting.scene(3, 320, 320, 80)
    cv2.imwrite(folder / "tile.png", image[::-1].transpose(1, 2, 0))
    save_raster(folder / "tile.tif", image)
    oracle.ask("ultralytics_exports.py", folder)
    return folder


def found_in_pixels(raster, model, folder, **options):
    layer = read_layer(orthoscout.detect(raster, model, output=folder / "out.gpkg", overwrite=True, **options).output)
    return layer | {"shape": boxes.moved(~TRANSFORM, layer["shape"])}


def assert_same(layer, shapes, scores, names, pixels=0.5, score=0.01):
    assert len(layer["shape"]) == len(shapes) >= 3
    distances = shapely.hausdorff_distance(shapes[:, None], layer["shape"]) + 99 * (names[:, None] != layer["class"])
    assert distances.min(1).max() < pixels
    np.testing.assert_allclose(layer["score"][distances.argmin(1)], scores, atol=score)


@pytest.mark.parametrize("name", ["boxes", "symbolic", "nms-inside", "end-to-end", "oriented", "end-to-end-oriented"])
def test_ultralytics_files_give_its_own_boxes(exported, tmp_path, name):
    own = np.load(exported / f"{name}.npz")
    shapes = shapely.polygons(own["corners"]) if "corners" in own else shapely.box(*own["boxes"].T)
    # An object counts where its centre is.
    inside = shapely.intersects(shapely.centroid(shapes), shapely.box(0, 0, 320, 320))
    if "boxes" in own:
        # Random weights can give a box that ends before it starts.
        inside &= (own["boxes"][:, 2:] > own["boxes"][:, :2]).all(1)
    layer = found_in_pixels(exported / "tile.tif", exported / f"{name}.onnx", tmp_path)
    assert_same(layer, shapes[inside], own["scores"][inside], NAMES[own["classes"].astype(int)][inside])
    assert ("azimuth" in layer) == ("corners" in own)


def test_instance_masks_become_outlines(exported, tmp_path):
    own = np.load(exported / "instances.npz")
    layer = found_in_pixels(exported / "tile.tif", exported / "instances.onnx", tmp_path)
    shares = []
    for mask, score in zip(own["masks"], own["scores"], strict=True):
        # Random weights give masks of several patches, of which the largest is the outline.
        _, patches, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
        theirs = patches == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
        ours = geometry_mask(
            [layer["shape"][np.abs(layer["score"] - score).argmin()]],
            mask.shape,
            rasterio.Affine.identity(),
            invert=True,
        )
        shares.append((ours & theirs).sum() / (ours | theirs).sum())
    assert len(shares) > 3
    assert np.median(shares) > 0.95


def test_ultralytics_semantic_maps_give_its_own_classes(exported, tmp_path):
    result = orthoscout.segment(exported / "tile.tif", exported / "semantic.onnx", output_raster=tmp_path / "map.tif")
    own = np.load(exported / "semantic.npz")["classes"]
    assert (result.classes, len(np.unique(own))) == (("car, parked", "Öltank"), 3)
    with rasterio.open(result.rasters[0]) as file:
        assert np.mean(file.read(1) == own) > 0.999
    with pytest.raises(jobs.ModelError, match="is a model for Segment"):
        orthoscout.detect(exported / "tile.tif", exported / "semantic.onnx", output=tmp_path / "out.gpkg")


def with_metadata(model, path, **texts):
    del model.metadata_props[:]
    helper.set_model_props(model, texts)
    onnx.save(model, path)
    return path


def test_a_file_without_metadata_gets_questions_by_name(exported, tmp_path):
    def count(name, **options):
        bare = with_metadata(onnx.load(exported / f"{name}.onnx"), tmp_path / f"{name}.onnx")
        return len(found_in_pixels(exported / "tile.tif", bare, tmp_path, **options)["shape"])

    with pytest.raises(jobs.OptionError, match="TILE_SIZE"):
        count("symbolic")
    with pytest.raises(jobs.OptionError, match=r"its 3 classes.*CLASS_NAMES"):
        count("symbolic", tile_size=320)
    assert count("symbolic", tile_size=320, class_names="a,b,c") == len(np.load(exported / "symbolic.npz")["scores"])
    with pytest.raises(jobs.OptionError, match="set LAYOUT to oriented"):
        count("oriented", class_names="a,b,c")
    assert count("oriented", class_names="a,b,c", layout="oriented") > 3


def constant(path, output, side=64, **texts):
    """A model that gives `output` whatever it sees."""
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "zero"], ["nothing"]),
        helper.make_node("Add", ["nothing", "table"], ["output"]),
    ]
    values = [numpy_helper.from_array(np.float32(0), "zero"), numpy_helper.from_array(np.float32(output), "table")]
    ports = [
        [helper.make_tensor_value_info(*port)] for port in (("images", 1, [1, 3, side, side]), ("output", 1, None))
    ]
    graph = helper.make_graph(nodes, "constant", *ports, values)
    return with_metadata(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path, **texts)


@pytest.fixture
def small(tmp_path):
    return save_raster(tmp_path / "small.tif", np.full((3, 64, 64), 90, np.uint8))


@pytest.mark.parametrize(
    ("rows", "fields", "names", "score", "box"),
    [
        (252, (0.8, 0.5, 0.9), "['a', 'b']", 0.72, (15, 25, 25, 35)),
        # One class: its own score was never trained, and the shape ends in 6 as an end-to-end file's does.
        (252, (0.8, 0.3), "['b']", 0.8, (15, 25, 25, 35)),
        (300, (0.8, 1), "['a', 'b']", 0.8, (20, 30, 40, 50)),
    ],
)
def test_yolov5_is_told_from_end_to_end_by_its_rows(small, tmp_path, rows, fields, names, score, box):
    table = np.zeros((1, rows, 4 + len(fields)))
    table[0, 7] = 20, 30, *((40, 50) if rows == 300 else (10, 10)), *fields
    layer = found_in_pixels(small, constant(tmp_path / "m.onnx", table, names=names), tmp_path)
    assert (layer["class"].tolist(), layer["score"].tolist(), layer["shape"][0].bounds) == (["b"], [score], box)


@pytest.mark.parametrize(
    ("output", "texts", "message"),
    [
        (np.zeros((1, 1000)), {}, r"gives \(1, 1000\)"),
        (np.zeros((1, 17, 33)), {"names": "['a']"}, r"gives \(1, 17, 33\)"),
        (np.zeros((1, 56, 84)), {"task": "pose"}, "'pose' model"),
        (np.zeros((1, 5, 84)), {"names": "__import__('pathlib').Path('ran').touch()"}, "'names' of m.onnx"),
        (np.zeros((1, 5, 84)), {"names": "['a']", "resolution": "-3"}, "'resolution' of m.onnx"),
    ],
)
def test_what_cant_be_used_is_refused_by_name(small, tmp_path, monkeypatch, output, texts, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(jobs.ModelError, match=message):
        found_in_pixels(small, constant(tmp_path / "m.onnx", output, **texts), tmp_path)
    assert not (tmp_path / "ran").exists()


def test_pickles_and_damaged_files_are_refused(small, tmp_path):
    for name, message in (("best.pt", "yolo export model=best.pt format=onnx"), ("best.onnx", "isn't ONNX")):
        torch.save({"model": torch.zeros(1)}, tmp_path / name)
        with pytest.raises(jobs.ModelError, match=message):
            found_in_pixels(small, tmp_path / name, tmp_path)


def test_weights_beside_a_file_are_read_and_those_elsewhere_are_not(small, tmp_path):
    table = np.zeros((1, 5, 84))
    table[0, :, 0] = 20, 30, 10, 10, 0.9
    (tmp_path / "own").mkdir()
    path = constant(tmp_path / "own" / "m.onnx", table, names="['a']")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data")
    assert len(found_in_pixels(small, path, tmp_path)["shape"]) == 1
    model = onnx.load(path, load_external_data=False)
    (tmp_path / "own" / "m.data").rename(tmp_path / "m.data")
    model.graph.initializer[1].external_data[0].value = "../m.data"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(jobs.ModelError):
        found_in_pixels(small, path, tmp_path)


def traced(path, function, side, **values):
    """With Deepness's metadata."""
    module = type("Traced", (torch.nn.Module,), {"forward": lambda _, image: function(image)})().eval()
    model = torch.onnx.export(module, (torch.zeros(1, 3, side, side),), verbose=False).model_proto
    return with_metadata(model, path, **{key: json.dumps(value) for key, value in values.items()})


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda image: image[:, 0].sigmoid(), ["roof"]),
        (lambda image: image[:, :1].sigmoid(), ["_background", "roof"]),
        (lambda image: torch.cat([-image[:, :1], image[:, :1]], 1).softmax(1), ["_background", "roof"]),
        (lambda image: torch.cat([-image[:, :1], image[:, :1]], 1), ["Background", "roof"]),
    ],
)
def test_deepness_segmenters_map_a_raster_of_many_tiles(tmp_path, function, names):
    image = np.full((3, 400, 500), 60, np.uint8)
    image[0, 100:340, 50:470] = 200
    standardising = {"standardization_mean": [0.5] * 3, "standardization_std": [0.1] * 3}
    settings = {"model_type": "Segmentor", "class_names": dict(enumerate(names)), "resolution": 100, "seg_thresh": 0.5}
    model = traced(tmp_path / "m.onnx", function, 96, **settings, **standardising)
    result = orthoscout.segment(save_raster(tmp_path / "in.tif", image), model, output=tmp_path / "out.gpkg")
    layer = read_layer(result.output)
    assert layer["class"].tolist() == ["roof"]
    assert boxes.moved(~TRANSFORM, layer["shape"])[0].equals(shapely.box(50, 100, 470, 340))


@pytest.mark.parametrize("box", [(250, 240, 290, 280), (130, 150, 380, 330), (5, 300, 235, 340)])
def test_an_object_that_tiles_cut_comes_out_once_and_whole(tmp_path, box):
    def brightest(image):
        bright, places = (image[:, 0] > 0.7).float(), torch.arange(256.0)
        spans = [bright.amax(axis) for axis in (1, 2)]
        sides = [span.sum(1) for span in spans]
        centres = [((places + 0.5) * span).sum(1) / side.clamp(min=1) for span, side in zip(spans, sides, strict=True)]
        return torch.stack([*centres, *sides, 0.9 * bright.amax((1, 2))], 1)[..., None]

    settings = {"model_type": "Detector", "det_type": "YOLO_Ultralytics", "class_names": {0: "hall"}}
    image = np.full((3, 600, 700), 60, np.uint8)
    image[:, box[1] : box[3], box[0] : box[2]] = 220
    model = traced(tmp_path / "m.onnx", brightest, 256, **settings)
    layer = found_in_pixels(save_raster(tmp_path / "in.tif", image), model, tmp_path)
    assert [shape.bounds for shape in layer["shape"]] == [pytest.approx(box, abs=1e-3)]


def test_onnx_runtime_alone_reproduces_our_results(model, tmp_path, monkeypatch):
    """At full precision, and the exported detector gives the same again as our MODEL."""
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_VNNI")
    card = model_file.read(model)
    pixel = card.resolution
    image, _ = painting.scene(5, 384, 384, 96, tuple(round(side * painting.PIXEL / pixel) for side in (26, 42)))
    transform = TRANSFORM @ rasterio.Affine.scale(pixel / painting.PIXEL)
    raster = save_raster(tmp_path / "tile.tif", image, transform=transform)
    np.save(tmp_path / "detector.npy", image)
    copy = tmp_path / "copy.orthoscout"
    copy.write_bytes(model.read_bytes())
    orthoscout.export_model(copy, output=tmp_path / "detector.onnx", tile_size=384)

    wheat = model_file.read(model_file.locate("wheat"))
    rng = np.random.default_rng(0)
    fields = (
        np.array([rng.normal(band.mean, band.deviation, (8, 8)) for band in wheat.bands]).repeat(16, 1).repeat(16, 2)
    )
    fields = fields.clip(0.01 * wheat.bands[0].mean).astype(np.float32)
    np.save(tmp_path / "segmenter.npy", fields)
    bare = save_raster(tmp_path / "fields.tif", fields, {"descriptions": wheat.roles}, crs=None, transform=None)
    orthoscout.export_model("wheat", output=tmp_path / "segmenter.onnx", tile_size=128)
    oracle.ask("onnx_runtime.py", tmp_path, "detector", "segmenter")

    own = np.load(tmp_path / "detector.npz")
    shapes = boxes.moved(~TRANSFORM @ transform, shapely.box(*own["boxes"].clip(0, 384).T))
    for one in (copy, tmp_path / "detector.onnx"):
        assert_same(found_in_pixels(raster, one, tmp_path), shapes, own["scores"], own["names"])
    theirs = np.load(tmp_path / "segmenter.npz")["names"] == wheat.class_names[0]
    assert 0.02 < theirs.mean() < 0.98
    for one in ("wheat", tmp_path / "segmenter.onnx"):
        with rasterio.open(
            orthoscout.segment(bare, one, output_raster=tmp_path / "map.tif", overwrite=True).rasters[0]
        ) as file:
            assert np.mean(file.read(1) == theirs) > 0.995
    assert b"site-packages" not in (tmp_path / "detector.onnx").read_bytes()
