"""Orthoscout beside the tools that people use today, in turn and on the same work."""

import json
import shutil
from pathlib import Path

import numpy as np
import rasterio

from ..engine import api
from ..engine.boxes import Objects
from ..engine.scoring.detections import Matches
from ..models.card import STARTERS
from ..tools.places import DATA
from . import aircraft, cover, detection_speed, segmentation
from .harness import AVX2_ONLY, WORK, alternate, benchmark, cli, in_python, peer, qgis_process, ratio, report, run

GOOD_AP50, PEER_MINUTES = 0.95, 7
OUR_MINUTES = 0.25, 0.35, 0.5, 0.75, 1, 2
RUNTIMES = {"OpenVINO": "yolo11n_openvino_model", "ONNX Runtime": "yolo11n.onnx"}
FOUND = WORK / "found.gpkg"


@benchmark
def race_training() -> None:
    """Until AP50 on aircraft/val first passes 0.95, beside Ultralytics's YOLO11n."""
    tiles = WORK / "yolo-tiles"
    shutil.rmtree(tiles, ignore_errors=True)
    data = {"dataset": DATA / "aircraft", "classes": aircraft.MERGED, "pixel_size": aircraft.PIXEL_M}
    api.export_tiles(**data, format="yolo", tile_size=256, overlap=32, resolution=1, empty_share=0.02, output=tiles)
    theirs = json.loads(
        run(peer("yolo_train.py", next(tiles.glob("*.yaml")), GOOD_AP50, PEER_MINUTES)).output.splitlines()[-1]
    )
    start = "COCO's" if theirs.pop("pretrained") else "random"
    report(f"YOLO11n from {start} weights", theirs)
    ours = "--dataset", DATA / "aircraft/train", "--classes", aircraft.MERGED, "--pixel-size", aircraft.PIXEL_M
    for minutes in OUR_MINUTES:
        seconds = run(
            cli("traindetector", *ours, "--minutes", minutes, "-o", model := WORK / "quick.orthoscout")
        ).seconds
        score = aircraft.score(model, aircraft.scenes("val"))["ap50"]
        report(f"scout, MINUTES {minutes}", {"seconds": seconds, "AP50": score})
        if score > GOOD_AP50:
            ratio(
                "Training, as fast" + " at least" * (theirs["AP50"] <= GOOD_AP50), [theirs["seconds"]], [seconds], "10"
            )
            return


def _race_detection(variables: dict[str, str], rounds: int) -> dict[str, object]:
    mosaic, model = aircraft.mosaic(7, 3)[0], detection_speed.model()
    if not (WORK / "yolo").exists():
        race_training()
    theirs = {f"SAHI, {name}": peer("sahi_detect.py", mosaic, file, 0.25, 1) for name, file in RUNTIMES.items()}
    ours = {
        "Command line": cli("detect", mosaic, "-m", model, "--resolution", 1, "-o", FOUND),
        "qgis_process": qgis_process("detect", INPUT=mosaic, MODEL=model, RESOLUTION=1, OUTPUT=FOUND),
    }
    runs = alternate(ours | theirs, rounds, variables)
    fastest = min(theirs, key=lambda name: runs[name].seconds)
    for name in ours:
        ratio(f"{name} from cold, against {fastest}", runs[fastest].rounds, runs[name].rounds, "2")
    report(
        "Peak memory, as a share of SAHI's", f"{runs['Command line'].megabytes / runs[fastest].megabytes:.2f}", "0.5"
    )
    return {"input": mosaic, "model": model, "resolution": 1, "output": FOUND}


@benchmark
def race_detection() -> None:
    """A 138 Mpx mosaic at 1 m, beside SAHI with that YOLO11n: from cold, warm, in memory and in AP50."""
    call, (mosaic, truth) = _race_detection({}, 3), aircraft.mosaic(7, 3)
    ours, theirs = [], []
    for _ in range(2):
        ours.append(json.loads(run(in_python([("detect", call)] * 2)).output)[-1])
        theirs.append(
            min(
                float(run(peer("sahi_detect.py", mosaic, one, 0.25, 2)).output.split()[-1]) for one in RUNTIMES.values()
            )
        )
    report("Warm, seconds", {"ours": min(ours), "SAHI's": min(theirs)})
    ratio("Both warm", theirs, ours, "4")

    api.detect(**call, confidence=0.02, overwrite=True)
    run(peer("sahi_detect.py", mosaic, RUNTIMES["OpenVINO"], 0.02, 1))
    rows = np.load(WORK / "sahi.npy")
    sides = {"ours": aircraft.read(FOUND), "SAHI's": Objects(rows[:, :4], np.zeros(len(rows), int), rows[:, 4])}
    # The upper two rows of scenes are val's.
    south, truth = 4_000_000 - 2 * aircraft.SIDE_PX * aircraft.PIXEL_M, aircraft.objects(truth)
    pairs = {name: [tuple(one[one.boxes[:, 1] >= south] for one in (found, truth))] for name, found in sides.items()}
    report(
        "AP50 on val's scenes", {name: Matches.of(own).average_precision() for name, own in pairs.items()}, "No lower"
    )


@benchmark
def race_detection_avx2() -> None:
    """The same from cold, with torch and OpenVINO limited to AVX2. ONNX Runtime can't be limited."""
    _race_detection(AVX2_ONLY, 1)


@benchmark
def race_segmentation() -> None:
    """A 59 Mpx scene to a raster, beside TorchGeo's grid sampler with the published UNet, and a random forest."""
    scene, model, unet = cover.scene(7700), segmentation.model(), STARTERS / "wheat.orthoscout"
    np.save(WORK / "wheat.npy", cover.wheat("train_a").astype(int).filled(-1))
    run(peer("forest.py", "fit", cover.landsat("train_a"), WORK / "wheat.npy"))

    def commands(raster: Path) -> dict[str, object]:
        return {
            "Command line": cli("segment", raster, "-m", model, "--output-raster", WORK / "classes.tif"),
            "qgis_process": qgis_process("segment", INPUT=raster, MODEL=model, OUTPUT_RASTER=WORK / "classes.tif"),
            "TorchGeo": peer("torchgeo_unet.py", raster, unet, WORK / "unet.tif"),
            "The forest": peer("forest.py", "predict", raster, WORK / "forest.npy"),
        }

    for command in list(commands(cover.landsat("val")).values())[2:]:
        run(command)
    with rasterio.open(WORK / "unet.tif") as file:
        maps = {
            "ours": cover.mapped(model, cover.landsat("val")),
            "UNet": file.read(1) > 0,
            "forest": np.load(WORK / "forest.npy"),
        }
    report(
        "Wheat IoU on val",
        {name: cover.score(one, cover.wheat("val"))["IoU"] for name, one in maps.items()},
        "No lower",
    )
    runs = alternate(commands(scene), 1)
    for name in ("Command line", "qgis_process"):
        for other, target in (("TorchGeo", "5"), ("The forest", "20")):
            ratio(f"{name}, against {other.replace('The', 'the')}", runs[other].rounds, runs[name].rounds, target)


@benchmark
def races() -> None:
    """All four races."""
    for race in (race_training, race_detection, race_detection_avx2, race_segmentation):
        race()
