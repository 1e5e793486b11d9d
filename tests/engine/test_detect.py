"""The detect job: seams, zones, outputs and faults."""

import json
import subprocess
import sys
import threading
import zipfile

import numpy as np
import painting
import pytest
import shapely
from affine import Affine
from files import TRANSFORM, read_layer, read_objects, save_layer, save_raster
from painting import NORTH, WEST, assert_same

import orthoscout
from orthoscout import jobs

IMAGE, IN_PIXELS = painting.scene(3, 1980, 2070)
OBJECTS = painting.on_map(IN_PIXELS)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return save_raster(tmp_path_factory.mktemp("large") / "site_2021-06-30.tif", IMAGE)


def test_every_object_appears_once_across_windows(detect, large, tmp_path):
    assert_same(detect(large), OBJECTS, 1.5)
    layer = read_layer(tmp_path / "found.gpkg")
    assert (set(layer["source"]), set(layer["date"]), set(layer["model"])) == ({large.name}, {"2021-06-30"}, {"shapes"})


def test_result_does_not_depend_on_where_windows_fall(detect, large, tmp_path):
    whole = detect(large)
    cut = save_raster(tmp_path / "cut.tif", IMAGE[:, 270:, 450:], transform=TRANSFORM @ Affine.translation(450, 270))
    inner = [
        [one for one in found if one[1][0] > WEST + 270 and one[1][3] < NORTH - 180] for found in (detect(cut), whole)
    ]
    assert_same(*inner, 0.3)


def test_zones_count_objects_by_centre_with_zeros_and_the_share_seen(detect, large, tmp_path):
    zones = [
        ("=north <b>", (WEST, NORTH - 90, WEST + 135, NORTH)),
        ("half off", (WEST - 45, NORTH - 180, WEST + 45, NORTH - 135)),
        ("elsewhere", (WEST - 500, NORTH, WEST - 400, NORTH + 100)),
    ]
    areas, counts = save_layer(tmp_path / "zones.gpkg", zones, "name"), tmp_path / "counts.gpkg"
    assert len(detect(large, areas=areas, output_counts=counts)) == 7
    assert sorted(read_layer(tmp_path / "found.gpkg")["zone"]) == ["=north <b>"] * 6 + ["half off"]
    table = read_layer(counts)
    assert list(zip(table["zone"], table["class"], table["count"], table["seen"], strict=True)) == [
        ("=north <b>", "cross", 3, 1),
        ("=north <b>", "disc", 3, 1),
        ("half off", "cross", 1, 0.5),
        ("half off", "disc", 0, 0.5),
        ("elsewhere", "cross", 0, 0),
        ("elsewhere", "disc", 0, 0),
    ]
    detect(large, areas=areas, output_counts=counts, append_counts=True)
    assert read_layer(counts)["count"].tolist() == [3, 3, 1, 0, 0, 0] * 2


def test_extent_keeps_objects_by_centre(detect, large):
    extent = (WEST + 400, NORTH - 500, WEST + 630, NORTH - 315)
    inside = [one for one in OBJECTS if shapely.box(*extent).contains(shapely.box(*one[1]).centroid)]
    assert_same(detect(large, extent=extent), inside, 1.5)
    with pytest.raises(jobs.ImageryError, match="EXTENT and the imagery don't overlap"):
        detect(large, extent=(0, 0, 1, 1))


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "fgb"])
def test_formats_with_and_without_objects(suffix, model, drawn, tmp_path):
    for name, confidence, count in (("some", None, 64), ("none", 1, 0)):
        result = orthoscout.detect(drawn[0], model, output=tmp_path / f"{name}.{suffix}", confidence=confidence)
        assert result.count == len(read_layer(result.output)["shape"]) == count


def test_nothing_is_overwritten_unasked(model, drawn, tmp_path):
    (tmp_path / "old.gpkg").write_text("earlier")
    with pytest.raises(jobs.OutputError, match="already exists"):
        orthoscout.detect(drawn[0], model, output=tmp_path / "old.gpkg")
    with pytest.raises(jobs.OutputError, match="also an input"):
        orthoscout.detect(drawn[0], model, areas=drawn[1], output=drawn[1], overwrite=True)
    assert (tmp_path / "old.gpkg").read_text() == "earlier"


def test_cancel_leaves_the_earlier_output(model, large, tmp_path):
    (tmp_path / "old.gpkg").write_text("earlier")
    cancel = threading.Event()
    stop = {"cancel": cancel, "on_event": lambda event: isinstance(event, jobs.Progress) and cancel.set()}
    with pytest.raises(jobs.CancelledError):
        orthoscout.detect(large, model, output=tmp_path / "old.gpkg", overwrite=True, **stop)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.gpkg", "earlier")]


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("card.json", lambda card: card.replace(b'"format": 1', b'"format": 99'), "newer Orthoscout"),
        ("card.json", lambda card: json.dumps(json.loads(card) | {"shrink": "2"}), "damaged"),
        ("card.json", lambda card: json.dumps(json.loads(card) | {"bands": []}), "damaged"),
        ("graph.xml", lambda graph: graph[:500], "damaged"),
        ("graph.bin", lambda weights: weights[:500], "damaged"),
    ],
)
def test_altered_model_is_refused(member, change, message, model, drawn, tmp_path):
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(tmp_path / "bad.orthoscout", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, change(source.read(name)) if name == member else source.read(name))
    with pytest.raises(jobs.ModelError, match=message):
        orthoscout.detect(drawn[0], tmp_path / "bad.orthoscout", output=tmp_path / "found.gpkg")


@pytest.mark.parametrize(("name", "message"), [("cut.orthoscout", "damaged"), ("best.pt", "pickle")])
def test_foreign_file_is_refused(name, message, model, drawn, tmp_path):
    (tmp_path / name).write_bytes(model.read_bytes()[:100_000])
    with pytest.raises(jobs.ModelError, match=message):
        orthoscout.detect(drawn[0], tmp_path / name, output=tmp_path / "found.gpkg")


def test_command_line_prints_json_and_never_loads_torch(model, drawn, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "orthoscout.engine.cli", "detect", drawn[0], "-m", model]
    done = subprocess.run([*command, "--device", "cpu", "-o", tmp_path / "out.gpkg"], capture_output=True, text=True)
    assert json.loads(done.stdout)["count"] == len(read_objects(tmp_path / "out.gpkg")) == 64
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "openvino" in loaded
    assert "torch" not in loaded


def test_command_line_error_is_one_line(drawn, tmp_path):
    command = [
        sys.executable,
        "-m",
        "orthoscout.engine.cli",
        "detect",
        drawn[0],
        "-m",
        "absent",
        "-o",
        tmp_path / "o.gpkg",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "orthoscout: There is no model absent. Choose a model file, or a name in the library.\n"


def test_torch_finds_what_the_compiled_graph_finds(detect, drawn, model, monkeypatch):
    from orthoscout.engine.prediction import runtime, torch_runtime
    from orthoscout.models import network

    compiled = detect(drawn[0])
    monkeypatch.setattr(
        runtime, "load", lambda path, card, _, m: torch_runtime.Torch(network.load(path, card).eval(), m)
    )
    assert_same(detect(drawn[0]), compiled, 0.5)


def test_missing_gpu_degrades_to_the_cpu(detect, drawn):
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a CUDA device")
    events = []
    assert len(detect(drawn[0], device="cuda", on_event=events.append)) == 64
    assert jobs.Log("There is no CUDA device, so the CPU is used.", warning=True) in events


def test_empty_raster_gives_no_objects_and_says_so(detect, tmp_path):
    events = []
    assert detect(save_raster(tmp_path / "black.tif", np.zeros((3, 300, 300), "uint8")), on_event=events.append) == []
    assert any("no imagery" in event.text for event in events if isinstance(event, jobs.Log) and event.warning)


def test_limit_on_the_instruction_set_is_honoured(model, drawn, tmp_path, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    command = [sys.executable, "-m", "orthoscout.engine.cli", "detect", drawn[0], "-m", model]
    assert json.loads(subprocess.check_output([*command, "-o", tmp_path / "out.gpkg"]))["count"] == 64
