"""The open data of the starter models, and a model's score on the parts that it never trains on."""

import csv
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyogrio

from ..engine import api
from ..jobs import Score
from ..tools.places import DATA
from .harness import WORK

TURBINE_PIXEL_M, TREE_REACH_M = 1, 6


def turbines() -> Path:
    """A data set split by scene, since the published splits share scenes, with suburbs added as negatives."""
    rows = []
    for file in sorted((DATA / "turbines" / "annotations").glob("*.csv")):
        with file.open(newline="") as lines:
            rows += csv.DictReader(lines)
    scenes = sorted({row["filename"].rsplit("_", 2)[0] for row in rows})
    splits = {scene: ("train", "val", "train", "test", "train", "train")[n % 6] for n, scene in enumerate(scenes)}
    rows = [row | {"split": splits[row["filename"].rsplit("_", 2)[0]]} for row in rows]
    suburbs = sorted((DATA / "trees" / "train").glob("*.tif"))
    rows += [{"filename": image.name, "split": "train" if n % 10 else "val"} for n, image in enumerate(suburbs)]

    folder = WORK / "turbines"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    named = {row["filename"] for row in rows}
    for image in {
        one.name: one for one in (*(DATA / "turbines").rglob("*.jpg"), *suburbs) if one.name in named
    }.values():
        (folder / image.name).symlink_to(image)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return folder


def detected(model: Path | str, images: Iterable[Path], **options: object) -> Path:
    """One layer of a model's results on every image."""
    together, parts = WORK / "together.gpkg", []
    for image in images:
        api.detect(image, model, output=WORK / "one.gpkg", overwrite=True, **options)
        parts.append(pyogrio.raw.read(WORK / "one.gpkg"))
    meta = parts[0][0]
    columns = [np.concatenate(column) for column in zip(*(part[3] for part in parts), strict=True)]
    together.unlink(missing_ok=True)
    shapes = np.concatenate([part[2] for part in parts])
    pyogrio.raw.write(together, shapes, columns, meta["fields"], geometry_type=meta["geometry_type"], crs=meta["crs"])
    return together


def turbine_scores(model: Path | str, threshold: float) -> dict[str, float]:
    folder = turbines()
    with (folder / "labels.csv").open(newline="") as lines:
        reader = csv.DictReader(lines)
        rows = [row for row in reader if row["split"] == "test"]
    (folder / "labels.csv").unlink()
    with (folder / "test.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    truth = api.import_labels(folder / "test.csv", output=WORK / "truth.gpkg", overwrite=True).output
    found = detected(
        model, sorted({folder / row["filename"] for row in rows}), confidence=0.02, pixel_size=TURBINE_PIXEL_M
    )
    score = api.evaluate(found, truth, confidence=threshold).scores[0]
    return _for_card(score) | {"ap50": score.ap50}


def tree_scores(model: Path | str, **options: object) -> dict[str, float]:
    folder = DATA / "trees" / "val"
    truth = api.import_labels(folder, output=WORK / "truth.gpkg", overwrite=True).output
    found = detected(model, sorted(folder.glob("*.tif")), crs=pyogrio.read_info(truth)["crs"], **options)
    return _for_card(api.evaluate(found, truth, distance=TREE_REACH_M).scores[0])


def _for_card(score: Score) -> dict[str, float]:
    return {"f1": score.f1, "precision": score.precision, "recall": score.recall, "objects": score.reference}
