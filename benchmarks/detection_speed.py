"""Time, memory and steadiness of `detect`."""

import json
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.windows import Window

from ..engine import api, boxes
from ..engine.boxes import Objects
from ..engine.scoring.detections import Matches
from ..tools.places import IN_QGIS
from . import aircraft, detection_accuracy
from .harness import WORK, alternate, benchmark, cli, peer, qgis_process, report, run

OUTPUT = WORK / "found.gpkg"


def _model() -> Path:
    if not detection_accuracy.MODEL.exists():
        detection_accuracy.aircraft_all()
    return detection_accuracy.MODEL


@benchmark
def detect_cold() -> None:
    """A 138 Mpx mosaic from cold, beside SAHI with YOLO11n on each of its runtimes."""
    mosaic, _ = aircraft.mosaic(7, 3)
    run(peer("export_yolo.py"))
    runs = alternate(
        {
            "Command line": cli("detect", mosaic, "-m", _model(), "-o", OUTPUT),
            "qgis_process": qgis_process("detect", INPUT=mosaic, MODEL=_model(), OUTPUT=OUTPUT),
            "SAHI, OpenVINO": peer("sahi_detect.py", mosaic, "yolo11n_openvino_model"),
            "SAHI, ONNX Runtime": peer("sahi_detect.py", mosaic, "yolo11n.onnx"),
        }
    )
    fastest = min(one.seconds for name, one in runs.items() if name.startswith("SAHI"))
    for name, target in (("Command line", "2"), ("qgis_process", "1.5")):
        report(f"{name} against the faster SAHI", f"{fastest / runs[name].seconds:.2f} times as fast", target)


@benchmark
def detect_memory() -> None:
    """Peak memory on that mosaic, and on ten times its pixels."""
    small, large = (
        run(cli("detect", aircraft.mosaic(*size)[0], "-m", _model(), "-o", OUTPUT)) for size in ((7, 3), (21, 10))
    )
    report("Peak at 138 Mpx", f"{small.megabytes:.0f} MB, {small.seconds:.1f} s", "under 1 GB")
    report("Peak at 1,376 Mpx", f"{large.megabytes:.0f} MB, {large.seconds:.1f} s", "within 20% of that")


@benchmark
def detect_warm() -> None:
    """Loading the plugin, and `detect` on 2000 px views in a running QGIS."""
    script = Path(__file__).parent / "in_qgis" / "warm.py"
    command = IN_QGIS, "python", script, aircraft.mosaic(7, 3)[0], _model()
    # The first start compiles the plugin's bytecode.
    _, output = (run(command, {"QT_QPA_PLATFORM": "offscreen"}).output for _ in range(2))
    seconds = json.loads(output)
    report("Loading the plugin", f"{1000 * seconds['load']:.0f} ms", "under 50 ms")
    report(
        "A 2000 px view",
        f"first {seconds['views'][0]:.2f} s, then at most {max(seconds['views'][1:]):.2f} s",
        "under 1 s",
    )


@benchmark
def detect_shift() -> None:
    """The same ground cut at other offsets, with its georeference kept and with it moved."""
    path, _ = aircraft.mosaic(7, 3)
    inner = shapely.box(500_400, 3_997_500, 508_900, 3_999_600)

    def found(left: int, top: int, moved: bool) -> Objects:
        window = Window(left, top, 17920 - left, 5120 - top)
        with rasterio.open(path) as source:
            transform = source.transform if moved else source.window_transform(window)
            profile = source.profile | {"width": window.width, "height": window.height, "transform": transform}
            with rasterio.open(WORK / "shifted.tif", "w", **profile | {"compress": None}) as file:
                file.write(source.read(window=window))
        api.detect(WORK / "shifted.tif", _model(), output=OUTPUT, overwrite=True)
        objects = aircraft.read(OUTPUT)
        back = moved * aircraft.PIXEL_M * np.array([left, -top] * 2)
        return Objects(objects.boxes + back, objects.classes, objects.scores)[boxes.within(objects.boxes + back, inner)]

    first = found(0, 0, False)
    for moved in (False, True):
        others = [found(*offset, moved) for offset in ((1, 0), (37, 251), (300, 7), (555, 618))]
        same = [min(Matches.of([(other, first)]).precision_recall(0)) for other in others]
        twice = sum(int((boxes.overlaps(one.boxes, one.boxes)[2] > 0.5).sum()) - len(one) for one in others)
        what = "Pixels shifted on the map" if moved else "Raster cut at other offsets"
        report(what, f"{min(same):.1%} to {max(same):.1%} of {len(first)} objects, {twice} twice", "99%, none twice")
