"""Many rasters, URLs, stopped runs and clusters all give what one raster on one machine does."""

import http.server
import os
import re
import signal
import subprocess
import sys
import threading
from functools import partial

import distributed
import numpy as np
import painting
import pytest
import rasterio
import rasterio.vrt
from affine import Affine
from files import TRANSFORM, read_layer, read_objects, save_layer, save_raster
from painting import NORTH, WEST, assert_same

import orthoscout
from orthoscout import jobs
from orthoscout.engine import boxes
from orthoscout.engine.prediction import detect

IMAGE, IN_PIXELS = painting.scene(3, 720, 720)
OBJECTS = painting.on_map(IN_PIXELS)


def cut(path, left, top, right, bottom, image=IMAGE, **profile):
    return save_raster(
        path, image[:, top:bottom, left:right], transform=TRANSFORM @ Affine.translation(left, top), **profile
    )


def rows(path):
    layer = read_layer(path)
    return [
        (shape.wkb, name, score)
        for shape, name, score in zip(layer["shape"], layer["class"], layer["score"], strict=True)
    ]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return save_raster(tmp_path_factory.mktemp("large") / "large.tif", np.tile(IMAGE, (1, 8, 8)), tiled=True)


@pytest.fixture(scope="module")
def whole(large, model):
    return rows(orthoscout.detect(large, model, output=large.with_name("whole.gpkg")).output)


@pytest.mark.parametrize("overlap", [0, 150])
@pytest.mark.parametrize("date", ["", "_2021-06-01"])
def test_a_folder_of_neighbours_counts_each_object_once(model, tmp_path, overlap, date):
    # The seams run through objects.
    x, y = (int(sum(IN_PIXELS[27][1][axis::2]) / 2) for axis in (0, 1))
    (tmp_path / "deep").mkdir()
    spans = {"a": (0, 0, x, y), "b": (x - overlap, 0, 720, y), "deep/c": (0, y - overlap // 2, 720, 720)}
    for name, span in spans.items():
        cut(tmp_path / f"{name}{date}.tif", *span)
    found = orthoscout.detect(tmp_path, model, output=tmp_path / "found.gpkg")
    assert_same(read_objects(found.output), OBJECTS, 1.5)
    assert set(read_layer(found.output)["source"]) == {f"{name}{date}.tif" for name in "abc"}
    assert [(row.count, row.seen) for row in found.counts] == [(32, 1), (32, 1)]


def test_a_neighbour_in_another_crs_joins_the_mosaic(model, tmp_path):
    west, east = cut(tmp_path / "west.tif", 0, 0, 400, 720), cut(tmp_path / "east.tif", 300, 0, 720, 720)
    with rasterio.open(east) as source, rasterio.vrt.WarpedVRT(source, crs="EPSG:3857", resampling=1) as warped:
        save_raster(tmp_path / "moved.tif", warped.read(), crs=warped.crs, transform=warped.transform)
    found = orthoscout.detect([west, tmp_path / "moved.tif"], model, output=tmp_path / "found.gpkg")
    assert_same(read_objects(found.output), OBJECTS, 1.5)


@pytest.mark.parametrize("names", [("a_2020-01-01", "b_2021-01-01"), ("a", "b")])
def test_other_dates_of_one_ground_are_counted_apart(model, tmp_path, names):
    zone = save_layer(tmp_path / "zone.gpkg", [("north", (WEST, NORTH - 90, WEST + 360, NORTH))], "name")
    far = save_raster(tmp_path / "far.tif", IMAGE, transform=TRANSFORM @ Affine.translation(9000, 0))
    rasters = [*(save_raster(tmp_path / f"{name}.tif", IMAGE) for name in names), far]
    found = orthoscout.detect(rasters, model, areas=zone, output=tmp_path / "found.gpkg")
    assert [(row.source, row.zone, row.count) for row in found.counts] == [
        (f"{name}.tif", "north", 8) for name in names for _ in "ab"
    ]


@pytest.fixture
def served(tmp_path):
    """The address of `tmp_path`, and the size of each range that was sent."""
    sent = []

    class Ranges(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            file, wanted = tmp_path / self.path[1:].partition("?")[0], re.findall(r"\d+", self.headers.get("Range", ""))
            if not (file.is_file() and wanted):
                return self.send_error(404)
            content = file.read_bytes()
            start, part = int(wanted[0]), content[int(wanted[0]) : int(wanted[1]) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(content)}")
            self.send_header("Content-Length", len(part))
            self.end_headers()
            sent.append(len(part))
            return self.wfile.write(part)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", sent
        server.shutdown()


def test_a_cog_by_url_is_read_only_where_asked_and_keeps_its_signature(model, served, tmp_path):
    cog = save_raster(tmp_path / "scene.tif", np.tile(IMAGE, (1, 5, 5)), driver="COG", compress="deflate", level=1)
    address, sent = served
    extent = WEST, NORTH - 360, WEST + 360, NORTH
    # In a process of its own, since GDAL may hold the interpreter while it waits for this one's server.
    command = [sys.executable, "-m", "orthoscout.engine.cli", "detect", f"{address}/scene.tif?sig=hunter2", "-m", model]
    done = subprocess.run(
        [*command, "--extent", *map(str, extent), "-o", tmp_path / "found.gpkg"], capture_output=True, text=True
    )
    assert_same(read_objects(tmp_path / "found.gpkg"), OBJECTS, 1.5)
    assert sum(sent) < cog.stat().st_size / 4
    assert "hunter2" not in done.stdout + done.stderr and set(read_layer(tmp_path / "found.gpkg")["source"]) == {
        "scene.tif"
    }


KILLED = """
import os, sys, orthoscout
from orthoscout.engine.prediction import journal
journal.SECONDS_BETWEEN_SAVES = 0
def kill(event):
    if getattr(event, "fraction", 0) > 0.2:
        os.kill(os.getpid(), 9)
orthoscout.detect(*sys.argv[1:3], output=sys.argv[3], on_event=kill)
"""


def test_a_killed_run_resumes_with_the_same_result(model, large, whole, tmp_path, monkeypatch):
    target, log, examined = tmp_path / "found.gpkg", [], []
    monkeypatch.setenv("ORTHOSCOUT_HOME", str(tmp_path / "home"))
    assert subprocess.call([sys.executable, "-c", KILLED, large, model, target]) == -signal.SIGKILL
    assert not target.exists()
    monkeypatch.setattr(detect, "examine", lambda *given, real=detect.examine: examined.append(1) or real(*given))

    orthoscout.detect(large, model, output=tmp_path / "other.gpkg", confidence=0.99)
    total = len(examined)
    orthoscout.detect(large, model, output=target, on_event=log.append)
    done = int(next(re.search(r"(\d+) of", one.text)[1] for one in log if "Resuming" in getattr(one, "text", "")))
    assert total / 5 < done < total and len(examined) == 2 * total - done
    assert rows(target) == whole and not list((tmp_path / "home" / "resume").iterdir())


def test_a_changed_raster_starts_afresh(model, tmp_path):
    raster, cancel = save_raster(tmp_path / "scene.tif", np.tile(IMAGE, (1, 4, 4))), threading.Event()
    with pytest.raises(jobs.CancelledError):
        orthoscout.detect(
            raster,
            model,
            output=tmp_path / "found.gpkg",
            cancel=cancel,
            on_event=lambda one: isinstance(one, jobs.Progress) and cancel.set(),
        )
    save_raster(raster, painting.ground(2880, 2880, np.random.default_rng(0)))
    assert orthoscout.detect(raster, model, output=tmp_path / "found.gpkg").count == 0


def test_a_cluster_that_loses_a_worker_gives_the_same_result(model, large, whole, tmp_path):
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster:
        victims = [cluster.workers[0].pid]

        def kill(event):
            if getattr(event, "fraction", 0) > 0.15 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        found = orthoscout.detect(
            large, model, output=tmp_path / "found.gpkg", scheduler=cluster.scheduler_address, on_event=kill
        )
        assert not victims and rows(found.output) == whole


def test_groups_are_joined_through_any_chain():
    assert boxes.connected(7, np.array([5, 3, 6]), np.array([3, 0, 2])) == [[0, 3, 5], [1], [2, 6], [4]]


def test_a_detector_trains_in_two_processes(model, drawn, tmp_path):
    log = []
    trained = orthoscout.train_detector(
        *drawn, start_from=model, epochs=3, processes=2, output=tmp_path / "two.orthoscout", on_event=log.append
    )
    assert trained.scores["ap50"] > 0.9 and any(
        "24 pictures a step, in 2 processes" in getattr(one, "text", "") for one in log
    )
