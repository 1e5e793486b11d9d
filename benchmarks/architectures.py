"""Each detector architecture on the same data."""

import time
from collections import Counter
from pathlib import Path

import pyogrio

from ..engine import api
from ..jobs import Score, TrainDetector
from ..models import card as model_file
from ..tools.places import DATA
from . import aircraft, open_data, overfitting
from .harness import WORK, benchmark, cli, report, run, wanted

NWPU = DATA / "nwpu"
#: Backbones that the test environment can download.
BACKBONES = {"yolov1-7": "mobilenetv3", "yolov1-14": "mobilenetv3", "prithvi-frcnn": "vit-tiny"}
#: Minutes, and the target.
RUNS = {
    "scout": (6, ""),
    "yolov5n": (6, ""),
    "yolov5s": (6, ""),
    "yolov1-7": (15, "mAP50 0.1176"),
    "yolov1-14": (6, "mAP50 0.1176"),
    "prithvi-frcnn": (15, "mAP50 0.6, with hits scored above 0.5"),
}


def train(name: str, minutes: float, *arguments: object) -> Path:
    model = WORK / f"{name}.orthoscout"
    run(cli("traindetector", *arguments, "--minutes", minutes, "-o", model, "--report", model.with_suffix(".html")))
    return model


def nwpu_scores(model: Path, oriented: bool = False, **options: object) -> tuple[list[Score], dict[str, float]]:
    """On val: overall and then for each class, and the hits' scores and the file's size."""
    images = sorted((NWPU / "val").rglob("*.jpg"))
    truth = api.import_labels(NWPU / "val", boxes_only=not oriented, output=WORK / "truth.gpkg", overwrite=True).output
    found = open_data.detected(model, images, confidence=0.02)
    scores = api.evaluate(found, truth, output=WORK / "matches.gpkg", overwrite=True, **options).scores
    outcomes, confidences = pyogrio.raw.read(WORK / "matches.gpkg", columns=["outcome", "score"])[3]
    more = {"share of hits above 0.5": (confidences[outcomes == "hit"] > 0.5).mean()}
    return list(scores), more | {"MB": model.stat().st_size / 1e6}


def report_nwpu(name: str, model: Path) -> None:
    (overall, *each), more = nwpu_scores(model)
    minutes, target = RUNS[name]
    report(f"{name} on NWPU, {minutes} minutes", {"mAP50": overall.ap50, "VOC07": overall.ap_voc07, **more}, target)
    counts = Counter({entry.name: entry.count for entry in model_file.read(model).classes})
    report(
        "AP50 (objects in train)",
        ", ".join(f"{one.class_name} {one.ap50:.2f} ({counts[one.class_name]})" for one in each),
    )


def _register(name: str) -> None:
    def measure() -> None:
        backbone = ["--backbone", BACKBONES[name]] if name in BACKBONES else []
        report_nwpu(name, train(name, RUNS[name][0], "--dataset", NWPU / "train", "--architecture", name, *backbone))

    measure.__name__, measure.__doc__ = f"nwpu-{name}", f"NWPU's ten classes for {RUNS[name][0]} minutes."
    benchmark(measure)


for architecture in RUNS:
    _register(architecture)


@benchmark
def architecture_speed() -> None:
    """Each architecture's warm `detect` on 13 Mpx at the raster's own resolution. Speed needs no training."""
    raster = aircraft.mosaic(2, 1)[0]
    drawn = dict(list(aircraft.scenes("train").items())[:1])
    for name in RUNS:
        backbone = ["--backbone", BACKBONES[name]] if name in BACKBONES else []
        settings = "--labels", aircraft.layer("one", drawn), "--pixel-size", 0.5, "--architecture", name, *backbone
        call = {"output": WORK / "found.gpkg", "overwrite": True, "resolution": 0.5, "confidence": 0.99}
        model = train("untrained", 0.1, *drawn, *settings)
        api.detect(raster, model, extent=(500_000, 3_999_900, 500_100, 4_000_000), **call)
        started = time.perf_counter()
        api.detect(raster, model, **call)
        report(name, {"Mpx a second": 2 * aircraft.SIDE_PX**2 / 1e6 / (time.perf_counter() - started)})


@benchmark
def aircraft_yolov5n() -> None:
    """yolov5n on all of aircraft/train."""
    data = "--dataset", DATA / "aircraft/train", "--classes", aircraft.MERGED, "--pixel-size", aircraft.PIXEL_M
    model = train("aircraft-yolov5n", 10, *data, "--architecture", "yolov5n")
    report(
        "yolov5n on aircraft, 10 minutes", aircraft.score(model, aircraft.scenes("val")), "precision 0.96, recall 0.87"
    )


@benchmark
def oriented() -> None:
    """Oriented boxes from the outlines of NWPU's ships and vehicles."""
    model = train("oriented", 6, "--dataset", NWPU / "train", "--classes", "ship;vehicle", "--boxes", "oriented")
    scores, _ = nwpu_scores(model, oriented=True, classes="ship;vehicle")
    report("Oriented boxes, 6 minutes", {one.class_name or "both": one.ap50 for one in scores}, "Rotated AP50 0.8")


@benchmark
def overfit() -> None:
    """Each architecture on eight images of NWPU."""
    for name, boxes in (("scout", "oriented"), *((name, "upright") for name in RUNS)):
        if not wanted(name):
            continue
        settings = {"architecture": name, "backbone": BACKBONES.get(name), "boxes": boxes}
        job = TrainDetector(dataset=str(NWPU / "train"), output="", **settings)
        score, steps = overfitting.ap50(job, 240, 0.9)
        report(f"{name}, {boxes}, eight images", {"AP50": score, "steps": steps}, "0.9")
