"""Scores against pycocotools, scikit-learn, SciPy and cases worked by hand."""

import numpy as np
import painting
import pytest
import rasterio.features
import rasterio.warp
import scipy.sparse.csgraph
import scipy.stats
import shapely
import sklearn.metrics
from affine import Affine
from files import read_layer, save_layer, save_raster
from painting import CRS, NORTH, WEST
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import orthoscout
from orthoscout import jobs
from orthoscout.engine.scoring import estimates

CORNER = np.array([WEST, NORTH] * 2)


def scored(path, names, shapes, scores=None, crs=CRS, **columns):
    shapes = shapely.box(*shapes.T) if shapes.ndim == 2 else shapes
    if crs not in {CRS, None}:
        shapes = [shapely.geometry.shape(one) for one in rasterio.warp.transform_geom(CRS, crs, list(shapes))]
    extra = {} if scores is None else {"score": list(map(str, scores))}
    return save_layer(path, list(zip(names, shapes, strict=True)), crs=crs, **extra, **columns)


def random_case(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 200, (150, 2))
    truth = np.hstack([corners, corners + random.uniform(15, 50, (150, 2))])
    picks = random.integers(150, size=200)
    classes, images = random.integers(3, size=150), random.integers(4, size=150)
    found_classes = np.where(random.random(200) < 0.85, classes[picks], random.integers(3, size=200))
    found = truth[picks] + random.normal(0, 2.5, (200, 4)), found_classes, images[picks]
    return (truth, classes, images), found, random.random(200)


def coco_precisions(truth, found, scores):
    def entries(boxes, classes, images):
        sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        rows = enumerate(zip(sized, classes.tolist(), images.tolist(), strict=True), 1)
        return [
            {"id": n, "bbox": box, "area": 1, "iscrowd": 0, "category_id": c, "image_id": i} for n, (box, c, i) in rows
        ]

    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(4)],
        "categories": [{"id": n} for n in range(3)],
        "annotations": entries(*truth),
    }
    reference.createIndex()
    results = reference.loadRes(
        [entry | {"score": score} for entry, score in zip(entries(*found), scores, strict=True)]
    )
    oracle = COCOeval(reference, results, "bbox")
    oracle.evaluate()
    oracle.accumulate()
    return oracle.eval["precision"][..., 0, -1].mean(1)


@pytest.mark.parametrize(
    ("seed", "crss"), [(0, (None, None)), (1, (CRS, CRS)), (2, (CRS, "EPSG:4326")), (3, ("EPSG:32615", CRS))]
)
def test_boxes_agree_with_pycocotools(seed, crss, tmp_path):
    truth, found, scores = random_case(seed)
    layers = [
        scored(
            tmp_path / f"{n}.gpkg",
            list(map(str, classes)),
            boxes + CORNER,
            own,
            crs,
            source=[f"{i}.tif" for i in images],
        )
        for n, ((boxes, classes, images), own, crs) in enumerate(zip((found, truth), (scores, None), crss, strict=True))
    ]
    overall, *each = orthoscout.evaluate(*layers).scores
    expected = coco_precisions(truth, found, scores)
    assert [(one.ap50, one.ap50_95) for one in each] == pytest.approx(np.c_[expected[0], expected.mean(0)], abs=1e-6)
    assert (overall.ap50, overall.ap50_95) == pytest.approx((expected[0].mean(), expected.mean()), abs=1e-6)


def test_case_worked_by_hand(tmp_path):
    def at(*lefts):
        return np.array([(x, 0, x + 9, 9) for x in lefts], float)

    # A hit, its duplicate, a hit on a difficult object, a wrong class, and one that only VOC's extra pixel makes a hit.
    found = scored(tmp_path / "f.gpkg", "aaaba", at(0, 1, 20, 40, 63.2), [0.9, 0.8, 0.7, 0.6, 0.5], None)
    truth = scored(tmp_path / "t.gpkg", "aaaa", at(0, 20, 40, 60), None, None, difficult=list("0100"))
    result = orthoscout.evaluate(found, truth, output=tmp_path / "m.gpkg", output_scores=tmp_path / "s.csv")
    overall = result.scores[0]
    assert (overall.precision, overall.recall, overall.f1) == (2 / 5, 2 / 4, 4 / 9)
    assert overall.ap_voc07 == pytest.approx((4 + 3 * 2 / 3) / 11)
    assert result.confusion == ((0, 2, 0), (1, 2, 1), (0, 0, 0))
    assert list(read_layer(tmp_path / "m.gpkg")["outcome"]) == [
        "hit",
        "false alarm",
        "hit",
        "false alarm",
        "false alarm",
        "miss",
        "miss",
    ]


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326", "EPSG:3857"])
def test_points_pair_up_as_many_as_can_within_true_metres(crs, tmp_path):
    random = np.random.default_rng(0)
    found, truth = random.uniform(0, 200, (2, 500, 2))
    near = np.linalg.norm(found[:, None] - truth, axis=2) <= 6 * 0.9998
    pairs = (scipy.sparse.csgraph.maximum_bipartite_matching(scipy.sparse.csr_array(near)) >= 0).sum()
    layers = [
        scored(tmp_path / f"{name}.gpkg", [name] * 500, shapely.points(side + CORNER[:2]), random.random(500), crs)
        for name, side in (("tree", found), ("Pinus", truth))
    ]
    result = orthoscout.evaluate(*layers, distance=6)
    assert (result.compared, result.scores[0].hits) == ("points", pairs)


GRID = Affine(30, 0, WEST, 0, -30, NORTH)


def traced(path, values, names):
    pairs = rasterio.features.shapes(values, values > 0, transform=GRID)
    return save_layer(path, [(names[int(value)], shapely.geometry.shape(shape)) for shape, value in pairs])


@pytest.mark.parametrize("sides", ["layer and raster", "two layers", "two rasters"])
def test_masks_agree_with_scikit_learn(sides, tmp_path):
    random = np.random.default_rng(0)
    truth = random.integers(3, size=(15, 15), dtype="uint8").repeat(4, 0).repeat(4, 1)
    found = np.where(random.random((60, 60)) < 0.8, truth, random.integers(3, size=(60, 60), dtype="uint8"))
    codes = save_raster(tmp_path / "t.tif", np.array([5, 24, 1], "uint8")[truth][None], transform=GRID)
    names = [None, "wheat", "corn"]
    given = {
        "input": traced(tmp_path / "f.gpkg", found, names),
        "reference_raster": codes,
        "classes": "wheat=24;corn=1",
    }
    if sides == "two layers":
        given = {
            "input": given["input"],
            "reference": traced(tmp_path / "t.gpkg", truth, names),
            "classes": "wheat;corn",
        }
    if sides == "two rasters":
        given |= {
            "input": None,
            "input_raster": save_raster(tmp_path / "f.tif", np.array([0, 24, 1], "uint8")[found][None], transform=GRID),
        }
    result = orthoscout.evaluate(**given, output=tmp_path / "m.gpkg", report=tmp_path / "r.html")
    pair = truth.ravel(), found.ravel()
    expected = [
        *sklearn.metrics.precision_recall_fscore_support(*pair, average=None)[:3],
        sklearn.metrics.jaccard_score(*pair, average=None),
    ]
    assert [(one.precision, one.recall, one.f1, one.iou) for one in result.scores[1:]] == pytest.approx(
        np.transpose(expected)[1:], abs=1e-6
    )
    assert result.scores[0].accuracy == pytest.approx(sklearn.metrics.accuracy_score(*pair), abs=1e-6)
    assert np.divide(result.confusion, 900 / 0.9996**2) == pytest.approx(
        sklearn.metrics.confusion_matrix(*pair), rel=1e-6
    )
    layer = read_layer(result.output)
    assert shapely.area(layer["shape"][layer["outcome"] == "miss"]).sum() == pytest.approx(
        900 * ((truth > 0) & (found != truth)).sum()
    )


@pytest.mark.parametrize(
    ("plots", "misses", "alarms", "clustering"),
    [(10, 0.2, 0.1, 5), (30, 0.1, 0.05, 1), (30, 0.03, 0.01, 2), (100, 0.3, 0.2, 0.5)],
)
def test_interval_covers_the_truth_about_95_times_in_100(plots, misses, alarms, clustering):
    random, covered = np.random.default_rng(0), []
    for _ in range(1500):
        true = random.poisson(random.gamma(clustering, 12 / clustering, 400))
        mapped = random.binomial(true, 1 - misses) + random.poisson(12 * alarms, 400)
        chosen = random.choice(400, plots, replace=False)
        estimate = estimates.ratio_estimate(mapped[chosen], true[chosen], mapped.sum())
        covered.append(estimate.low <= true.sum() <= estimate.high)
    assert 0.925 < np.mean(covered) < 0.98


@pytest.mark.parametrize("freedom", [4, 9, 50])
def test_students_t(freedom):
    assert estimates._student(freedom) == pytest.approx(scipy.stats.t.ppf(0.975, freedom), rel=0.004)


def test_plots_scale_the_whole_count_and_limit_the_scores(tmp_path):
    corners = np.mgrid[:40, :40].reshape(2, -1).T * 25.0 + 5
    truth = np.hstack([corners, corners + 10]) + CORNER
    # One row in four is missed, so every plot holds 16 objects and 12 results.
    found = scored(tmp_path / "f.gpkg", "a" * 1200, truth[np.arange(1600) % 4 > 0])
    plots = shapely.box(*(np.array([(n, n, n + 1, n + 1) for n in range(6)]) * 100 + CORNER).T)
    inside = shapely.intersects(shapely.union_all(plots), shapely.box(*truth.T))
    reference, areas = scored(tmp_path / "t.gpkg", "a" * 96, truth[inside]), scored(tmp_path / "a.gpkg", "p" * 6, plots)
    score = orthoscout.evaluate(found, reference, areas=areas).scores[0]
    assert (score.precision, score.recall, score.estimate) == (1, 0.75, 1600)
    assert 1500 < score.estimate_low < 1600 < score.estimate_high < 1700


def test_plots_scale_the_whole_area(tmp_path):
    truth = np.tile(np.arange(100) % 10 < 5, (100, 1)).astype("uint8")
    found = traced(tmp_path / "f.gpkg", truth * (np.arange(100) % 10 < 4).astype("uint8"), [None, "wheat"])
    plots = scored(
        tmp_path / "a.gpkg", "p" * 6, np.array([(*GRID @ (n, n + 10), *GRID @ (n + 10, n)) for n in range(0, 60, 10)])
    )
    labels = save_raster(tmp_path / "t.tif", truth[None], transform=GRID)
    score = orthoscout.evaluate(found, reference_raster=labels, areas=plots, compare="masks").scores[1]
    assert score.estimate == pytest.approx(5000 * 900 / 0.9996**2, rel=1e-4)


def test_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    image, drawn = painting.scene(1, 270, 270)
    name, boxes = "<script>$\\x$ 树", np.array([box for _, box in painting.on_map(drawn)])
    found = scored(tmp_path / "f.gpkg", [name] * 8, boxes[1:] + np.array([[30]] + [[0]] * 7), np.linspace(0.3, 0.9, 8))
    truth = scored(tmp_path / "t.gpkg", [name] * 9, boxes)
    orthoscout.evaluate(found, truth, imagery=save_raster(tmp_path / "s.tif", image), report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Of 9 reference objects, 7 were found (78%) and 2 were missed. Of 8 results, 1 were false alarms" in page
    assert ("<script" in page, "&lt;script&gt;$\\x$ 树" in page) == (False, True)
    assert page.count('src="') == page.count('src="data:') > 10


def test_no_results_is_a_score_of_zero(tmp_path):
    truth = scored(tmp_path / "t.gpkg", "ab", np.array([(0, 0, 9, 9), (20, 0, 29, 9)]) + CORNER)
    result = orthoscout.evaluate(
        save_layer(tmp_path / "f.gpkg", []), truth, report=tmp_path / "r.html", output=tmp_path / "m.gpkg"
    )
    assert (result.scores[0].recall, result.scores[0].ap50, list(read_layer(result.output)["outcome"])) == (
        0,
        0,
        ["miss"] * 2,
    )


def test_unrelated_layers_are_refused(tmp_path):
    boxes = np.array([(0, 0, 9, 9), (20, 0, 29, 9)]) + CORNER
    truth = scored(tmp_path / "t.gpkg", "ab", boxes)
    for number, (names, shift, message) in enumerate((("ab", 1e5, "don't overlap"), ("cd", 0, "no class in common"))):
        with pytest.raises(jobs.LabelError, match=message):
            orthoscout.evaluate(scored(tmp_path / f"{number}.gpkg", names, boxes + shift), truth)
