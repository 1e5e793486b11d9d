"""FlowSat, trained on Flemish fields through the year, Californian suburbs and Iowan wind farms."""

import csv
import json
import shutil
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ..engine import api, devices
from ..engine.generating import cards, described, patches, pipeline, quality
from ..engine.monitor import Monitor
from ..engine.scoring import changes
from ..engine.training import starting
from ..jobs import Generate, LabelJob
from ..models import catalogue, judges, pretrained
from ..models.card import Site
from ..tools.places import DATA
from .harness import WORK, benchmark, cli, report, run, wanted

MINUTES, SAMPLES = 45, 100
FOLDER, MODEL, PLAIN = WORK / "chips", WORK / "flowsat.orthoscout", WORK / "flowsat-plain.orthoscout"
#: For each source, a place and a caption that stand for it.
SITES = {
    "seasons": Site(3.02385, 50.81596, 10, 0, "2018-06-15", "a patchwork of small fields, with villages and lanes"),
    "trees": Site(-117.72, 34.11, 1.2, 0, "2020-07-15", "a suburb, with houses, streets and many trees"),
    "turbines": Site(-94.6, 41.9, 1.5, 0, "2017-07-09", "a wind farm, with a turbine on cropland"),
}
MONITOR = Monitor()


def rows():
    """Each image's source, whether it is held out, and its row of the table. The captions are made by these rules."""
    for number, row in enumerate(csv.DictReader((DATA / "seasons/chips.csv").open())):
        stated = {"cloud": row["cloud_or_haze_model_labelled"], "caption": SITES["seasons"].caption}
        yield "seasons", number % 5 == 2, DATA / "seasons" / row["file"], stated
    for image in sorted((DATA / "trees").glob("*/*.tif")):
        labels = image.with_suffix(".geojson")
        trees = len(json.loads(labels.read_bytes())["features"]) if labels.exists() else 0
        caption = SITES["trees"].caption.replace("many", "many" if trees > 30 else "few")
        yield "trees", image.parent.name == "val", image, {"date": SITES["trees"].date, "caption": caption}
    for image in sorted((DATA / "turbines").rglob("*.jpg")):
        # A NAIP name holds its one-degree block, and its place among that block's 8 by 8 quadrangles.
        block, scene = image.name.split("_")[1], image.stem.rsplit("_", 2)[0]
        down, across = divmod(int(block[5:]) - 1, 8)
        place = {"lat": int(block[:2]) + 1 - (down + 0.5) / 8, "lon": -int(block[2:5]) - 1 + (across + 0.5) / 8}
        yield (
            "turbines",
            zlib.crc32(scene.encode()) % 6 == 0,
            image,
            {**place, "gsd": 1, "caption": SITES["turbines"].caption},
        )


def data() -> Path:
    """Folders named for the split and then the source, each with its table."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    for source, held, image, stated in rows():
        folder = FOLDER / ("held" if held else "train") / source
        folder.mkdir(parents=True, exist_ok=True)
        (folder / image.name).symlink_to(image.resolve())
        with (folder / "metadata.csv").open("a", newline="") as file:
            table = csv.DictWriter(file, ["file", "lon", "lat", "date", "gsd", "cloud", "caption"])
            if not file.tell():
                table.writeheader()
            table.writerow({"file": image.name, **stated})
    return FOLDER / "train"


def real(split: str, source: str) -> list[patches.Patch]:
    # Both splits of the 16-bit source are read together, so that they get one stretch.
    folders = [FOLDER / split / source] if source != "seasons" else [FOLDER / one / source for one in ("train", "held")]
    each = [described.read(LabelJob(output="", dataset=str(folder)), MONITOR) for folder in folders]
    found = patches.read([one for own in each for one in own], 64, None, np.random.default_rng(0), MONITOR)
    return found if source != "seasons" else found[: len(each[0])] if split == "train" else found[len(each[0]) :]


def cut(found: list[patches.Patch], count: int, seed: int = 0) -> list[patches.Picture]:
    rng = np.random.default_rng(seed)
    return [found[index].cut(64, rng) for index in np.resize(rng.permutation(len(found)), count)]


def opened(model: Path) -> pipeline.Pipeline:
    loaded = pipeline.load(Generate(model="", output=""), str(model), cards.read(str(model)), MONITOR)
    return loaded.to(devices.choose("auto", MONITOR))


def greenness(images) -> np.ndarray:
    """Green's share of the light, which is how phenology cameras measure it."""
    means = np.array([image.mean((0, 1)) for image in images])
    return means[:, 1] / means.sum(1)


def seasons(model: pipeline.Pipeline) -> tuple[float, np.ndarray]:
    """The correlation with the monthly means of the site's clear chips, and the pictures by seed and month."""
    site, by_month = SITES["seasons"], {}
    for patch in (*real("train", "seasons"), *real("held", "seasons")):
        if abs(patch.stated["longitude"] - site.longitude) < 0.05 and not patch.stated["cloud"]:
            by_month.setdefault(int(patch.stated["date"][5:7]), []).append(patch.image)
    months = [replace(site, date=f"2018-{month:02}-15") for month in range(1, 13)]
    made = np.stack([model.pictures(months, [seed] * 12, MONITOR) for seed in range(4)])
    pairs = [(greenness(images).mean(), greenness(made[:, month - 1]).mean()) for month, images in by_month.items()]
    return np.corrcoef(np.transpose(pairs))[0, 1], made


def sheet(rows_of_pictures, name: str) -> None:
    image = np.vstack([np.hstack([np.pad(one, ((1, 1), (1, 1), (0, 0))) for one in row]) for row in rows_of_pictures])
    cv2.imwrite(WORK / name, cv2.resize(image[..., ::-1], None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST))


def twins(model: pipeline.Pipeline, pictures: list[patches.Picture]) -> np.ndarray:
    sites = [Site(**one.stated, caption=one.rich) for one in pictures]
    return model.pictures(sites, range(len(sites)), MONITOR)


def judge(model: pipeline.Pipeline):
    network = judges.dinov2(pretrained.read(starting.fetch(catalogue.BACKBONES["dinov2-small"], MONITOR)))
    network.side = 112
    network.to(model.network.device)
    return lambda images: quality.features(network, [getattr(one, "image", one) for one in images], MONITOR)


def sources(model: pipeline.Pipeline, features, learned: list[np.ndarray], held: list[np.ndarray]) -> None:
    """A ridge classifier on DINOv2's features of the real training chips."""
    x, y = np.concatenate(learned), np.repeat(np.eye(3), list(map(len, learned)), 0)
    weights = np.linalg.solve(x.T @ x + len(x) * np.eye(x.shape[1]), x.T @ y)

    def share(each) -> float:
        return np.mean([((own @ weights).argmax(1) == index).mean() for index, own in enumerate(each)])

    def swept(change, known: bool = True) -> float:
        return share(
            features(model.pictures([change(site)] * 32, range(32), MONITOR, known=known)) for site in SITES.values()
        )

    middle = SITES["turbines"]
    shares = {
        "caption alone": swept(lambda site: site, known=False),
        "place with its resolution and date": swept(lambda site: replace(site, caption="")),
        "place alone, at 1.5 m in July": swept(
            lambda site: replace(middle, caption="", longitude=site.longitude, latitude=site.latitude)
        ),
        "real held-out chips": share(held),
    }
    report("Intended source picked", shares, "0.9")


def nearest(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    one, other = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (these, those))
    return 1 - (one @ other.T).max(1)


def measure(path: Path, plain: Path | None) -> None:
    model = opened(path)
    correlation, months = seasons(model)
    report("Greenness by month, against the real chips", {"correlation": correlation}, "0.7")
    features = judge(model)
    held = {source: cut(real("held", source), SAMPLES) for source in SITES}
    made = {source: twins(model, pictures) for source, pictures in held.items()}
    shown = [
        row
        for source in SITES
        for row in ([one.image for one in held[source][:12]], made[source][:12], made[source][12:24])
    ]
    sheet([*shown, *months[:2]], f"{path.stem}.png")

    learned = [features(cut(real("train", source), 6 * SAMPLES)) for source in SITES]
    truth, generated = ([features(side[source]) for source in SITES] for side in (held, made))
    sources(model, features, learned, truth)
    sides = {"generated": generated, "training chips": [own[:SAMPLES] for own in learned]}
    if plain:
        without = opened(plain)
        sides["generated without metadata"] = [features(twins(without, pictures)) for pictures in held.values()]
    distances = {name: changes.frechet(np.concatenate(side), np.concatenate(truth)) for name, side in sides.items()}
    report("DINOv2 distance to held-out chips", distances, "Lower with metadata than without")
    for source, own, ours, theirs in zip(SITES, learned, generated, truth, strict=True):
        apart = {"generated": nearest(ours, own), "held-out": nearest(theirs, own)}
        figures = {
            f"{name} {word}": how(values)
            for name, values in apart.items()
            for word, how in (("median", np.median), ("least", np.min))
        }
        report(f"Cosine distance to the nearest training chip, {source}", figures)


@benchmark
def flowsat_training() -> None:
    """flowsat-small with metadata and without, side by side on one core each."""
    settings = "--dataset", data(), "--minutes", MINUTES

    def train(path: Path, *options: str) -> None:
        files = "-o", path, "--report", path.with_suffix(".html")
        run(cli("traingenerator", *settings, *files, *options), {"OMP_NUM_THREADS": "1"})
        report(f"{path.stem}, {MINUTES} minutes on one core", cards.read(str(path)).scores)

    with ThreadPoolExecutor() as threads:
        runs = {"with": (MODEL,), "without": (PLAIN, "--ignore-metadata")}
        list(threads.map(lambda name: train(*runs[name]), filter(wanted, runs)))


@benchmark
def flowsat() -> None:
    """Seasons, sources, distances, copying and speed. It also saves a sheet of pictures."""
    measure(MODEL, PLAIN if PLAIN.exists() else None)
    seconds = []
    for seed in range(6):
        started = time.perf_counter()
        api.generate(MODEL, caption=SITES["trees"].caption, seed=seed, output=WORK / "made.tif", overwrite=True)
        seconds.append(time.perf_counter() - started)
    report("generate, 20 steps at 64 px", {"seconds, warm": np.median(seconds[1:])}, "1")
