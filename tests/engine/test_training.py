"""Training through the Python interface."""

import threading

import numpy as np
import painting
import pytest
import shapely
from files import read_layer, read_objects, save_layer, save_raster
from painting import assert_same

import orthoscout
from orthoscout import jobs
from orthoscout.models import card as model_file


def found_by(model, raster, tmp_path):
    return read_objects(orthoscout.detect(raster, model, output=tmp_path / "found.gpkg", overwrite=True).output)


def test_card_describes_the_model(model):
    card = model_file.read(model)
    assert (card.class_names, card.roles) == (("cross", "disc"), ("red", "green", "blue"))
    assert card.resolution == pytest.approx(0.5, rel=0.001)
    assert card.credit == "Painted by the tests"
    assert 6 <= card.scores["objects"] <= 14
    assert card.scores["ap50"] > 0.9


def test_tiny_crowded_objects_beside_huge_ones(tmp_path):
    def scene(seed):
        random = np.random.default_rng(seed)
        image, objects = painting.ground(1500, 2000, random), []
        for place in range(12):
            left, top = place % 4 * 500 + int(random.integers(10, 60)), place // 4 * 500 + int(random.integers(10, 60))
            if place % 3:
                objects.append(("disc", (left, top, left + 400, top + 400)))
            else:
                cells = [(left + 13 * (n % 6), top + 13 * (n // 6)) for n in range(36) if random.random() < 0.8]
                objects += [("cross", (x, y, x + 10, y + 10)) for x, y in cells]
        for kind, (left, top, right, _) in objects:
            painting.paint(image, kind, left, top, right - left)
        return save_raster(tmp_path / f"{seed}.tif", image), painting.on_map(objects)

    (raster, objects), (other, expected) = scene(1), scene(2)
    orthoscout.train_detector(raster, save_layer(tmp_path / "l.gpkg", objects), output=tmp_path / "m", epochs=30)
    found = found_by(tmp_path / "m", other, tmp_path)
    for kind, tolerance in (("cross", 1), ("disc", 25)):
        assert_same(*([one for one in side if one[0] == kind] for side in (found, expected)), tolerance)


def test_six_float_bands_with_most_objects_undrawn(tmp_path):
    image, objects = painting.scene(4, 720, 1440)
    bands = np.vstack([image[::-1], image]).astype("float32") / 700
    raster, objects = save_raster(tmp_path / "six.tif", bands), painting.on_map(objects)
    western = [one for one in objects if one[1][0] < painting.WEST + 225]
    orthoscout.train_detector(raster, save_layer(tmp_path / "l.gpkg", western), output=tmp_path / "m", epochs=70)
    assert_same(found_by(tmp_path / "m", raster, tmp_path), objects, 2)


def test_continuing_keeps_what_was_learned(model, drawn, tmp_path):
    result = orthoscout.train_detector(*drawn, start_from=model, classes="disc", output=tmp_path / "m", epochs=1)
    assert [kind for kind, _ in found_by(result.model, drawn[0], tmp_path)].count("disc") >= 32
    assert result.scores["ap50"] > 0.8


def test_cancel_leaves_a_usable_model(drawn, tmp_path):
    cancel = threading.Event()
    stop = {"cancel": cancel, "on_event": lambda event: isinstance(event, jobs.Metrics) and cancel.set()}
    result = orthoscout.train_detector(*drawn, output=tmp_path / "m", minutes=60, **stop)
    assert result.cancelled
    assert orthoscout.detect(drawn[0], result.model, output=tmp_path / "found.gpkg", confidence=0.01).count > 0


def test_missing_weights_say_where_to_put_them(drawn, tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(jobs.ModelError, match=r"timm/mobilenetv3.*save it as .*\.safetensors"):
        orthoscout.train_detector(*drawn, output=tmp_path / "m")
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    "option", [{"minutes": 0}, {"minutes": float("nan")}, {"architecture": "x"}, {"classes": "=a"}]
)
def test_bad_option_is_named(option, drawn, tmp_path):
    with pytest.raises(jobs.OptionError, match=next(iter(option)).upper()):
        orthoscout.train_detector(*drawn, output=tmp_path / "m", **option)


def test_points_give_points_with_or_without_an_optional_band(tmp_path):
    def scene(seed):
        image, objects = painting.scene(seed, 400, 400, 25, (10, 16))
        return np.vstack([image, 255 - image[:1]]), [
            (kind, shapely.box(*box).centroid) for kind, box in painting.on_map(objects)
        ]

    (image, points), (other, expected) = scene(1), scene(2)
    raster, labels = (
        save_raster(tmp_path / "a.tif", image, alpha="unspecified"),
        save_layer(tmp_path / "l.gpkg", points),
    )
    settings = {"optional_bands": "nir", "epochs": 10, "report": tmp_path / "r.html"}
    model = orthoscout.train_detector(raster, labels, output=tmp_path / "m", **settings).model
    for bands in (4, 3):
        found = orthoscout.detect(
            save_raster(tmp_path / "b.tif", other[:bands], alpha="unspecified"),
            model,
            output=tmp_path / f"{bands}.gpkg",
        )
        assert set(shapely.get_type_id(read_layer(found.output)["shape"])) == {shapely.GeometryType.POINT}
        assert (
            orthoscout.evaluate(found.output, save_layer(tmp_path / "t.gpkg", expected), distance=1.5).scores[0].f1
            > 0.97
        )
    assert "objects on held-out ground" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_int8_is_kept_only_if_it_reproduces_the_detections(tmp_path, monkeypatch):
    from orthoscout.engine.training import fitting, keeper

    image, objects = painting.scene(1, 1500, 1500, 50)
    monkeypatch.setattr(keeper.Keeper, "int8_may_pay", lambda _: True)
    monkeypatch.setattr(fitting, "INT8_MIN_MINUTES", 0)
    events, raster = [], save_raster(tmp_path / "a.tif", image)
    labels = save_layer(tmp_path / "l.gpkg", painting.on_map(objects))
    orthoscout.train_detector(raster, labels, epochs=2, output=tmp_path / "m", on_event=events.append)
    [line] = [event.text for event in events if isinstance(event, jobs.Log) and event.text.startswith("int8")]
    assert model_file.read(tmp_path / "m").int8 == line.endswith("it is kept.")
    assert float(line.split()[2].rstrip("%")) >= 99 or line.endswith("not kept.")
    assert len(found_by(tmp_path / "m", raster, tmp_path)) == pytest.approx(900, rel=0.03)
