"""Every algorithm through every interface, on small and large inputs, beside its floor."""

import json
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import torch

from ..engine import api, devices
from ..engine.monitor import Monitor
from ..engine.prediction import runtime
from ..engine.training import starting
from ..models import card as model_file
from ..models import catalogue, pretrained, sam
from ..models import network as networks
from ..tools.places import DATA, ROOT
from . import cover, detection_speed, generation, segmentation
from . import survey_inputs as inputs
from .harness import WORK, benchmark, cli, in_python, qgis_process, report, run, toolbox, wanted

OUTPUT = WORK / "survey-output"
FUNCTIONS = {name.replace("_", ""): name for name in vars(api)}
#: What a floor must import, beside Python itself.
RASTERS, NETWORK, TORCH = "rasterio, pyogrio", "rasterio, pyogrio, openvino", "rasterio, transformers.modeling_utils"


@dataclass(frozen=True)
class Case:
    title: str
    algorithm: str
    #: The first is given by its place on the command line.
    options: dict[str, object]
    #: The floor's seconds, once its libraries are loaded.
    floor: Callable[[], float]
    libraries: str

    def for_qgis(self) -> dict[str, object]:
        named = {name.upper(): value for name, value in self.options.items()}
        if self.algorithm == "detect" and Path(named["INPUT"]).is_dir():
            named["FOLDER"] = named.pop("INPUT")
        return named

    def for_cli(self) -> list[object]:
        words = [word for name, value in self.options.items() for word in (f"--{name.replace('_', '-')}", value)]
        return words if self.algorithm == "exporttiles" else words[1:]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _files(path: Path) -> list[Path]:
    return [file for file in sorted(path.rglob("*")) if file.suffix.lower() in {".tif", ".jpg", ".png"}] or [path]


def decoding(path: Path) -> float:
    """On both cores."""

    def read(file: Path) -> None:
        with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"), rasterio.open(file) as source:
            for top in range(0, source.height, 2048):
                source.read(source.indexes[:4], window=((top, min(top + 2048, source.height)), (0, source.width)))

    with ThreadPoolExecutor(2) as threads:
        return timed(lambda: list(threads.map(read, _files(path))))


def prediction(path: Path, model: Path, pixel_m: float) -> float:
    """The longer of decoding, and of the bare network over as many pixels with no overlap."""
    card, pixels = model_file.read(model), 0
    for file in _files(path):
        with rasterio.open(file) as source:
            pixels += source.width * source.height * (pixel_m / card.resolution) ** 2
    network, image = runtime.load(str(model), card, "cpu", None), np.zeros((card.channels, 512, 512), np.float32)
    with ThreadPoolExecutor(network.threads) as threads:
        each = min(timed(lambda: list(threads.map(network, [image] * 16))) for _ in range(3)) / 16
    return max(decoding(path), each * pixels / 512**2 * sum(level.zoom**-2 for level in card.levels))


def reading(*layers: Path, rasters: Sequence[Path] = ()) -> float:
    """Of rasters, only the headers."""
    return timed(lambda: ([pyogrio.raw.read(one) for one in layers], [rasterio.open(one).close() for one in rasters]))


def sam_encoding() -> float:
    network = sam.Sam(pretrained.read(starting.fetch(catalogue.SAM, Monitor())))
    with torch.inference_mode(), devices.autocast(network):
        return timed(lambda: network.encode(torch.zeros(3, sam.SIDE_PX, sam.SIDE_PX)))


def flow_steps() -> float:
    model = generation.opened(generation.MODEL)
    return min(timed(lambda: model.pictures(model.card.generating.sites[:1], [0], Monitor())) for _ in range(2))


def tracing(model: Path) -> float:
    loaded = networks.load(model, model_file.read(model)).eval()
    return timed(lambda: torch.export.export(loaded, (torch.zeros(1, 3, 512, 512),)))


def cases() -> list[Case]:
    finder, mapper, layer = detection_speed.model(), segmentation.model(), OUTPUT / "result.gpkg"
    rasters = {
        "4 Mpx": inputs.small(),
        "79 Mpx, tiled": inputs.tiled(),
        "striped": inputs.copy("striped.tif", "GTiff", compress="deflate", zlevel=1),
        "JPEG": inputs.copy("whole.jpg", "JPEG", quality=90),
        "JPEG 2000": inputs.copy("whole.jp2", "JP2OpenJPEG", quality=10),
        "in degrees": inputs.degrees(),
        "13 bands": inputs.thirteen_bands(),
        "a VRT of 1,000 files": inputs.vrt(),
        "1,000 neighbours": inputs.thousand(False),
        "1,000 separate images": inputs.thousand(True),
    }
    found = [
        Case(
            title,
            "detect",
            {"input": path, "model": finder, "output": layer},
            partial(prediction, path, finder, 0.5),
            NETWORK,
        )
        for title, path in rasters.items()
    ]
    for title, side in (("4 Mpx", 2000), ("25 Mpx", 5000)):
        options = {"input": cover.scene(side), "model": mapper, "output_raster": OUTPUT / "classes.tif"}
        found.append(Case(title, "segment", options, partial(prediction, cover.scene(side), mapper, 30), NETWORK))
    for count in (1000, 1_000_000):
        sides = {"input": inputs.boxes(count, 0), "reference": inputs.boxes(count, 1)}
        found.append(Case(f"{count:,} results", "evaluate", sides, partial(reading, *sides.values()), RASTERS))
    for name in ("val", "train"):
        folder = DATA / "trees" / name
        labels = partial(reading, *folder.glob("*.geojson"), rasters=_files(folder))
        found.append(Case(f"trees/{name}", "importlabels", {"dataset": folder, "output": layer}, labels, RASTERS))
    for folder in (DATA / "dota", DATA / "aircraft/val"):
        options = {"dataset": folder, "output": OUTPUT / f"tiles-{folder.name}"}
        found.append(Case(folder.name, "exporttiles", options, partial(decoding, folder), RASTERS))
    crown = min((DATA / "trees/val").glob("*.geojson"), key=lambda file: abs(file.stat().st_size - 2000)).with_suffix(
        ".tif"
    )
    options = {"input": crown, "objects": crown.with_suffix(".geojson"), "output": layer}
    found.append(Case("one window", "outline", options, sam_encoding, TORCH))
    found.append(
        Case("one picture", "generate", {"model": generation.MODEL, "output": OUTPUT / "made.tif"}, flow_steps, TORCH)
    )
    options = {"model": finder, "output": OUTPUT / "model.onnx"}
    found.append(Case("scout", "exportmodel", options, partial(tracing, finder), TORCH))
    product = DATA / "landsat-product"
    options = {"input": next(product.rglob("*_MTL.txt")), "output": OUTPUT / "stack.tif"}
    return [*found, Case("512 px", "stackbands", options, partial(decoding, product), RASTERS)]


def _afresh(command) -> str:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir()
    return run(command)


def _survey(chosen: list[Case]) -> None:
    """Python and the toolbox are warm. The other two start from cold, and so do their floors."""
    starts = {
        one: min(run([sys.executable, "-c", f"import {one}"]).seconds for _ in range(2))
        for one in {case.libraries for case in chosen}
    }
    qgis = min(
        run([ROOT / "run", "qgis_process", "run", "native:raisemessage", "--", "MESSAGE=."]).seconds for _ in range(2)
    )
    # The first of each algorithm runs once more beforehand, into other files.
    firsts = [
        Case(
            "",
            case.algorithm,
            {name: str(value).replace(str(OUTPUT), f"{OUTPUT}/warm") for name, value in case.options.items()},
            case.floor,
            "",
        )
        for case in {case.algorithm: case for case in reversed(chosen)}.values()
    ]
    python, warm = (
        json.loads(_afresh(command).output)[-len(chosen) :]
        for command in (
            in_python([(FUNCTIONS[case.algorithm], case.options) for case in firsts + chosen]),
            toolbox([(case.algorithm, case.for_qgis()) for case in firsts + chosen]),
        )
    )
    for case, *seconds in zip(chosen, python, warm, strict=True):
        seconds += [
            _afresh(command).seconds
            for command in (cli(case.algorithm, *case.for_cli()), qgis_process(case.algorithm, **case.for_qgis()))
        ]
        floor = case.floor()
        floors = floor, floor, floor + starts[case.libraries], floor + starts[case.libraries] + qgis
        cells = (
            f"{name} {own:.2f} s, {own / least:.1f}x"
            for name, own, least in zip(INTERFACES, seconds, floors, strict=True)
        )
        report(f"{case.algorithm}, {case.title}", f"floor {floor:.2f} s; {'; '.join(cells)}", "1.5x")


INTERFACES = "Python", "toolbox", "command line", "qgis_process"


@benchmark
def survey() -> None:
    """Each algorithm that isn't bounded by MINUTES, through all four interfaces."""
    _survey([case for case in cases() if wanted(f"{case.algorithm}, {case.title}")])
