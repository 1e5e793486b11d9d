"""What the panel promises: review that pays, true outlines, and an interface that never waits."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pyogrio
import shapely

from ..engine import api
from ..engine.imagery.scene import Scene
from ..engine.labels import datasets
from ..engine.monitor import Monitor
from ..jobs import ACCEPTED, REJECTED, REVIEW_FIELD, Raster, doubtful_score
from ..tools import desktop
from ..tools.places import DATA
from . import aircraft
from .harness import WORK, benchmark, report

DRAWN, DECISIONS, ROUNDS, MINUTES = 30, 50, 2, 1


def _save(name: str, shapes, crs: str | None = "EPSG:32614", **columns) -> Path:
    (path := WORK / f"{name}.gpkg").unlink(missing_ok=True)
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), list(columns.values()), list(columns), geometry_type="Polygon", crs=crs
    )
    return path


def _decide(candidates: Path, threshold: float, truth) -> Path:
    """In the panel's order."""
    meta, _, geometry, values = pyogrio.raw.read(candidates)
    shapes, columns = shapely.from_wkb(geometry), dict(zip(meta["fields"], values, strict=True))
    found, _, overlap = aircraft.objects(shapes).overlaps(aircraft.objects(truth))
    right, words = set(found[overlap >= 0.5].tolist()), []
    for _ in range(DECISIONS):
        waiting = np.flatnonzero(np.equal(columns[REVIEW_FIELD], None))
        chosen = waiting[np.abs(columns["score"][waiting] - doubtful_score(threshold, words)).argmin()]
        words.append(ACCEPTED if chosen in right else REJECTED)
        columns[REVIEW_FIELD][chosen] = words[-1]
    return _save("reviewed", shapes, **columns)


def _errors(model: str) -> dict[str, float]:
    scores = aircraft.score(Path(model), aircraft.scenes("val"))
    hits = scores["recall"] * scores["objects"]
    return {
        "misses": scores["objects"] - hits,
        "false alarms": hits / scores["precision"] - hits,
        "AP50": scores["ap50"],
    }


@benchmark
def reviewer() -> None:
    """From 30 drawn aircraft, two rounds of 50 decisions on twelve scenes of train. Errors are counted on val."""
    raster, truth = aircraft.mosaic(4, 3, "train")
    nearest = truth[shapely.distance(truth, truth[0]).argsort()[:DRAWN]]
    settings = {"labels": _save("drawn", nearest), "minutes": MINUTES, "overwrite": True}
    trained, reviewed = api.train_detector(raster, output=WORK / "round-0.orthoscout", **settings), None
    errors = [_errors(trained.model)]
    report(f"{DRAWN} drawn", errors[0])
    for number in range(1, ROUNDS + 1):
        review = {"for_review": True, "reviewed": reviewed, "confidence": 0.05, "overwrite": True}
        found = api.detect(raster, trained.model, output=WORK / "candidates.gpkg", **review)
        reviewed = _decide(Path(found.output), found.threshold, truth)
        output = WORK / f"round-{number}.orthoscout"
        trained = api.train_detector(raster, start_from=trained.model, reviewed=reviewed, output=output, **settings)
        errors.append(_errors(trained.model))
        report(f"After {number * DECISIONS} decisions", errors[-1])
    before, after = (one["misses"] + one["false alarms"] for one in (errors[0], errors[-1]))
    report("Errors left", {"share": after / before}, "0.5")


@benchmark
def outline() -> None:
    """SAM's outlines of the boxes of nwpu/val, against the published ones."""
    overlaps, plain = [], []
    for sample in datasets.read(str(DATA / "nwpu/val"), None, Monitor()):
        scene = Scene.open(Raster(str(sample.image)))
        if not len(truth := shapely.make_valid(datasets.table(sample, scene).shapes)):
            continue
        marks = datasets.table(sample, scene, as_boxes=True).shapes
        output = api.outline(
            sample.image, _save("boxes", marks, None), output=WORK / "outlines.gpkg", overwrite=True
        ).output
        for found, scores in ((shapely.from_wkb(pyogrio.raw.read(output)[2]), overlaps), (marks, plain)):
            scores += list(shapely.area(shapely.intersection(found, truth)) / shapely.area(shapely.union(found, truth)))
    report(
        f"Outlines of {len(overlaps)} boxes",
        {"mean IoU": np.mean(overlaps), "of the boxes themselves": np.mean(plain)},
        "0.75",
    )


@benchmark
def stalls() -> None:
    """The longest wait of the desktop at each step, with 100,000 results."""
    raster, _ = aircraft.mosaic(4, 3, "train")
    rng, count = np.random.default_rng(0), 100_000
    x, y = rng.uniform((500_000, 3_996_200), (505_100, 3_999_990), (count, 2)).T
    text = {"class": "aircraft", "source": raster.name, REVIEW_FIELD: None}
    columns = {name: np.full(count, value, object) for name, value in text.items()}
    results = _save("many", shapely.box(x, y, x + 9, y + 9), score=rng.uniform(0.05, 1, count), **columns)
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).parent / "in_qgis" / "stalls.py"
        played = desktop.play(script, Path(folder), RASTER=str(raster), RESULTS=str(results))
    if played.returncode:
        raise SystemExit(played.stdout or played.stderr)
    report("Longest stall, ms", json.loads(played.stdout), "100")
