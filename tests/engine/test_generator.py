"""Training flowsat-small, generating from it, and measuring its controllability."""

import csv
import threading

import cv2
import numpy as np
import painting
import psutil
import pytest
import rasterio
import rasterio.warp
import seasons
import shapely
from files import save_layer, save_raster
from seasons import BLUE, BROWN, FIELD, GREEN, SEA

import orthoscout
from orthoscout import jobs
from orthoscout.engine import cli
from orthoscout.engine.generating import captions, described, patches
from orthoscout.engine.monitor import Monitor
from orthoscout.engine.scoring import changes
from orthoscout.models import card

QUICK = {"size": 32, "batch_size": 8}


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    return seasons.folder(tmp_path_factory.mktemp("chips"), lambda path, image: cv2.imwrite(path, image[..., ::-1]))


@pytest.fixture(scope="module")
def generator(chips, tmp_path_factory):
    path = tmp_path_factory.mktemp("generator") / "painted.orthoscout"
    orthoscout.train_generator(dataset=chips, output=path, report=path.with_suffix(".html"), epochs=150, **QUICK)
    return path


@pytest.fixture
def generate(generator, tmp_path):
    def run(**options):
        orthoscout.generate(generator, output=tmp_path / "made.tif", overwrite=True, **options)
        with rasterio.open(tmp_path / "made.tif") as file:
            return file.read()

    return run


def cut(job):
    rng = np.random.default_rng(0)
    return [
        one.cut(32, rng) for one in patches.read(described.read(job, Monitor()), 32, job.resolution, rng, Monitor())
    ]


def test_date_place_and_caption_each_steer_the_picture(generate):
    assert seasons.nearest(generate(location=FIELD, date="2020-07-15")) == GREEN
    assert seasons.nearest(generate(location=FIELD, date="2031-01-10")) == BROWN
    assert seasons.nearest(generate(location=SEA, date="2020-07-15")) == BLUE
    assert seasons.nearest(generate(caption="waves on the sea")) == BLUE


def test_pictures_are_placed_marked_numbered_and_repeatable(generator, generate, tmp_path, capsys):
    request = ["--location", "5.5", "50.25", "--resolution", "3", "--caption", "a field", "--seed", "7", "--count", "2"]
    assert cli.main(["generate", str(generator), *request, "-o", str(tmp_path / "a.tif")]) == 0
    with rasterio.open(tmp_path / "a_2.tif") as second, rasterio.open(tmp_path / "a_1.tif") as first:
        assert second.lnglat() == pytest.approx((5.5, 50.25)) and second.res == (3, 3) and second.crs == "EPSG:32631"
        assert second.tags().items() >= {"SYNTHETIC": "YES", "SEED": "8", "CAPTION": "a field"}.items()
        assert (second.read() == generate(location=(5.5, 50.25), resolution=3, caption="a field", seed=8)).all()
        assert (second.read() != first.read()).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"location": (5, 120)}, "latitude must be between -90 and 90, not 120"),
        ({"date": "1970-01-01"}, "year must be between 1980 and 2100"),
        ({"date": "15/07/2020"}, "DATE should look like"),
        ({"resolution": 30}, "RESOLUTION must be between 1.67 and 3.75 m"),
        ({"caption": "field " * 60}, "reads 48"),
        ({"caption": "zqx" * 30}, "reads 48"),
    ],
)
def test_what_the_model_cannot_make_is_refused(generate, tmp_path, options, message):
    with pytest.raises(jobs.OptionError, match=message):
        generate(**options)
    assert not list(tmp_path.iterdir())


def test_a_generator_is_no_detector(generator, drawn, tmp_path):
    with pytest.raises(jobs.ModelError, match="is a model for Generate imagery"):
        orthoscout.detect(drawn[0], generator, output=tmp_path / "found.gpkg")


def test_the_month_changes_tone_more_than_structure(generator, chips, tmp_path):
    files = {"output": tmp_path / "changes.csv", "report": tmp_path / "report.html"}
    request = {"caption": "a field, <b>flat", "location": FIELD, "seeds": 2, "steps": 4, "samples": 4}
    found = orthoscout.controllability(generator, reference=chips, **request, **files)
    assert [one.caption for one in found.changes] == ["a field, <b>flat", "a field", ""]
    assert all(one.tonal > 2 * one.structural for one in found.changes)
    assert [row["kind"] for row in csv.DictReader(files["output"].open())] == ["rich", "short", "empty"]
    assert found.quality["fid"] > 0 and "4 generated and 4 real pictures of 32 px" in found.protocol
    page = files["report"].read_text()
    assert page.count("data:image/jpeg") == 3 and "<b>flat" not in page and "FID" in page


def test_a_tint_is_tonal_and_a_shift_is_structural():
    image = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 200, (64, 64, 1)), (0, 0), 1)[..., None].repeat(3, 2)
    tinted, moved = (changes.between(image, other) for other in (np.add(image, (25, 5, -10)), np.roll(image, 9, 0)))
    assert tinted[0] > 10 and tinted[1] < 0.01 and moved[0] < 0.01 and moved[1] > 0.8


def test_the_frechet_distance_is_that_of_the_textbook():
    from scipy.linalg import sqrtm

    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(50, 5)), rng.normal(1, 2, (70, 5)) @ rng.normal(size=(5, 5))
    one, other = np.cov(a.T), np.cov(b.T)
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(one + other - 2 * sqrtm(one @ other).real)
    assert changes.frechet(a, b) == pytest.approx(expected)


def test_a_stopped_run_resumes_and_two_processes_fine_tune(generator, chips, tmp_path):
    cancel, events = threading.Event(), []

    def stop(event):
        if isinstance(event, jobs.Metrics):
            events.append(event)
            cancel.set()

    settings = {"dataset": chips, "start_from": generator, "batch_size": 4}
    stopped = orthoscout.train_generator(
        **settings, output=tmp_path / "a.orthoscout", epochs=10, on_event=stop, cancel=cancel
    )
    assert stopped.cancelled
    log, before = [], psutil.Process().children()
    settings |= {"start_from": stopped.model, "resume": True, "processes": 2, "accumulate": 1, "epochs": 2}
    done = orthoscout.train_generator(**settings, output=tmp_path / "b.orthoscout", on_event=log.append)
    assert any(
        f"8 pictures a step, in 2 processes, from step {events[0].step}." in getattr(one, "text", "") for one in log
    )
    assert [one for one in log if isinstance(one, jobs.Metrics)][-1].step == events[0].step + 4
    assert done.scores["loss"] < 1.2 * card.read(generator).scores["loss"] and psutil.Process().children() == before
    with pytest.raises(jobs.ModelError, match="isn't from a stopped run"):
        orthoscout.train_generator(
            **settings | {"start_from": done.model, "processes": 1}, output=tmp_path / "c.orthoscout"
        )


def test_place_resolution_date_and_captions_come_from_the_raster_and_its_labels(tmp_path):
    raster = save_raster(tmp_path / "scene_2021-05-03.tif", np.full((3, 32, 32), 90, np.uint8))
    objects = [("wind_turbine", (2, 2, 6, 6)), *[("tree", (x, 20, x + 2, 22)) for x in (3, 9, 15)]]
    labels = save_layer(tmp_path / "labels.gpkg", painting.on_map(objects))
    [picture] = cut(jobs.TrainGenerator(inputs=(jobs.Raster(str(raster)),), labels=jobs.Vector(str(labels)), output=""))
    (x,), (y,) = rasterio.warp.transform(painting.CRS, "EPSG:4326", [painting.WEST + 8], [painting.NORTH - 8])
    assert picture.stated.pop("date") == "2021-05-03"
    assert picture.stated == pytest.approx({"longitude": x, "latitude": y, "resolution": 0.5}, rel=1e-3)
    assert (picture.rich, picture.short) == (
        "an overhead view with a few trees and one wind turbine",
        "tree, wind turbine",
    )
    assert captions.written(np.array([shapely.box(0, 0, 9, 8)]), np.array(["wheat"]), shapely.box(0, 0, 9, 9))[
        0
    ].endswith("mostly wheat")


def test_dates_of_deep_imagery_share_one_stretch(tmp_path):
    ramp = np.linspace(1000, 2000, 32 * 32).reshape(32, 32)
    rasters = [save_raster(tmp_path / f"{n}.tif", np.stack([ramp + 1000 * n] * 3).astype(np.uint16)) for n in (0, 1)]
    dark, bright = cut(jobs.TrainGenerator(inputs=tuple(jobs.Raster(str(one)) for one in rasters), output=""))
    assert (dark.image.min(), bright.image.max()) == (0, 255)
    assert (dark.image.max(), bright.image.min()) == pytest.approx((127.5, 127.5), abs=1)


def test_imagery_with_no_metadata_trains_without_it_and_cut_captions_are_counted(tmp_path):
    for number in range(3):
        cv2.imwrite(tmp_path / f"{number}.png", seasons.chip(GREEN, number))
        (tmp_path / f"{number}.txt").write_text("a very very long line")
    log, model = [], tmp_path / "plain.orthoscout"
    orthoscout.train_generator(dataset=tmp_path, output=model, epochs=1, max_tokens=5, on_event=log.append, **QUICK)
    assert (
        jobs.Log("2 of 2 captions are cut at 5 tokens. The longest has 7. Raise MAX_TOKENS to keep them whole.", True)
        in log
    )
    with pytest.raises(jobs.OptionError, match="without metadata"):
        orthoscout.controllability(model)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0.png,5,120,", "line 2: the latitude"),
        ("0.png,5,50,July", "isn't a date"),
        ("1.png,5,50,", "no image '1.png'"),
    ],
)
def test_a_fault_in_the_table_is_named(tmp_path, row, message):
    cv2.imwrite(tmp_path / "0.png", seasons.chip(GREEN, 0))
    (tmp_path / "table.csv").write_text(f"file,lon,lat,date\n{row}\n")
    with pytest.raises(jobs.LabelError, match=message):
        orthoscout.train_generator(dataset=tmp_path, output=tmp_path / "model.orthoscout")
