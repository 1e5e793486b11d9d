"""The published detectors: their sizes, their weights, and that each learns and runs like the default."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
import torchvision
from cards import card
from files import read_layer

import orthoscout
from orthoscout import jobs
from orthoscout.benchmarks import overfitting
from orthoscout.models import card as model_file
from orthoscout.models import network, pretrained, vit
from orthoscout.models.card import Band

SERVED = {"yolov5n": None, "yolov1-7": "mobilenetv3", "yolov1-14": "mobilenetv3", "prithvi-frcnn": "vit-tiny"}


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(("name", "published"), [("yolov5n", 1_872_157), ("yolov5s", 7_235_389)])
def test_yolov5_has_the_published_number_of_parameters(name, published):
    assert size(network.build(card(80, architecture=name))) == published


@pytest.mark.parametrize(
    ("name", "published"),
    [("prithvi-1-100m", 86_237_184), ("prithvi-2-tiny", 5_634_050 - 2), ("prithvi-2-300m", 303_886_336)],
)
def test_prithvi_has_the_published_number_of_parameters(name, published):
    """The tiny one's two scales for time and place aren't used."""
    with torch.device("meta"):
        source = vit._prithvi(name)
    assert size(source) - source.pos_embed.numel() == published


def test_anchors_are_refitted_only_when_the_usual_ones_miss():
    model = network.build(card(architecture="yolov5n"))
    usual = model.anchors.clone()
    assert "kept" in model.fit_to(torch.tensor([(40.0, 30.0)] * 50))
    assert torch.equal(model.anchors, usual)
    assert "Fitted ones match 100%" in model.fit_to(torch.tensor([(130.0, 3.0), (40.0, 30.0)] * 50))
    assert (model.anchors.view(-1, 2) - torch.tensor((130.0, 3.0))).abs().amax(1).min() < 1


@pytest.mark.parametrize("name", ["yolov5n", "yolov1-7", "yolov1-14", "prithvi-frcnn"])
def test_targets_loss_and_decoder_agree(drawn, name):
    labelled = {"inputs": (jobs.Raster(str(drawn[0])),), "labels": jobs.Vector(str(drawn[1]))}
    job = jobs.TrainDetector(**labelled, output="", architecture=name, backbone=SERVED[name])
    assert overfitting.ap50(job, 120, 0.9, images=1 if "v1" in name else 2)[0] >= 0.9


@pytest.mark.parametrize("name", ["yolov5n", "yolov1-7", "prithvi-frcnn"])
def test_each_trains_continues_and_detects_through_the_same_jobs(drawn, tmp_path, name):
    events, first = [], tmp_path / "first.orthoscout"
    settings = {"architecture": name, "backbone": SERVED[name], "classes": "disc", "on_event": events.append}
    orthoscout.train_detector(*drawn, output=first, epochs=1, **settings)
    losses = {term for event in events if isinstance(event, jobs.Metrics) for term in event.losses}
    if name == "prithvi-frcnn":
        assert losses == {"objectness", "proposal box", "class", "box"}
        with pytest.raises(jobs.ModelError, match="prithvi-frcnn model, which runs only in torch"):
            orthoscout.export_model(first, output=tmp_path / "out.onnx")

    before = network.load(first, model_file.read(first))
    after = network.build(replace(model_file.read(first), classes=card(2).classes))
    after.inherit(before, {1: 0})
    assert size(after) > size(before)
    for (_, old), (_, new) in zip(before.output.named_parameters(), after.output.named_parameters(), strict=True):
        lead = before.leading_outputs
        groups = len(old) // (lead + 1)
        assert torch.equal(old.reshape(groups, lead + 1, -1)[:, -1], new.reshape(groups, lead + 2, -1)[:, -1])

    found = orthoscout.detect(drawn[0], first, output=tmp_path / "found.gpkg", confidence=0)
    assert set(read_layer(found.output)["class"]) == {"disc"}


def test_missing_weights_name_the_ways_forward(drawn, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(jobs.ModelError, match=r"vgg16_bn.*WEIGHTS.*FROM_SCRATCH.*mobilenetv3"):
        orthoscout.train_detector(*drawn, output=tmp_path / "m.orthoscout", architecture="yolov1-14")


def test_vgg_takes_torchvisions_file_and_gives_the_published_map(tmp_path):
    with torch.device("meta"):
        names = torchvision.models.vgg16_bn().state_dict()
    state = {name: torch.rand(value.shape[:4] if "features" in name else 1) / 50 for name, value in names.items()}
    torch.save({name: value for name, value in state.items() if "tracked" not in name}, tmp_path / "vgg.pth")
    settings = {"architecture": "yolov1-14", "backbone": "vgg16-bn", "window": (448, 448)}
    model = network.build(card(16, **settings), pretrained.read(tmp_path / "vgg.pth")).eval()
    assert torch.equal(model.backbone.features[40].weight, state["features.40.weight"])
    with torch.no_grad():
        features = model.backbone(torch.rand(1, 3, 448, 448))
        assert (features.shape, model.logits(features).shape) == ((1, 512, 14, 14), (1, 14 * 14, 26))


def test_a_file_of_weights_can_run_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "trap.pt").write_bytes(pickle.dumps(Trap(), 2))
    with pytest.raises(jobs.ModelError, match="more than tensors"):
        pretrained.read(tmp_path / "trap.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "yolov5n", "boxes": "oriented"}, "only upright"),
        ({"architecture": "yolov5n", "freeze_backbone": True}, "no pretrained backbone"),
        ({"architecture": "prithvi-frcnn", "backbone": "hf-hub:someone/model"}, "BACKBONE for prithvi-frcnn"),
        ({"from_scratch": True, "freeze_backbone": True}, "FROM_SCRATCH"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(drawn, settings, message):
    with pytest.raises(jobs.OptionError, match=message):
        orthoscout.train_detector(*drawn, output="unused.orthoscout", **settings)


def test_a_frozen_backbone_keeps_its_weights(drawn, tmp_path):
    settings = {"architecture": "prithvi-frcnn", "backbone": "vit-tiny", "freeze_backbone": True}
    path = orthoscout.train_detector(*drawn, output=tmp_path / "m.orthoscout", epochs=1, **settings).model
    weights = pretrained.read(pretrained.find(jobs.catalogue.BACKBONES["vit-tiny"], tmp_path, print))
    trained = network.load(path, model_file.read(path)).backbone.blocks[5].mlp.fc1.weight
    assert torch.equal(trained, weights["blocks.5.mlp.fc1.weight"])


@pytest.fixture(scope="module")
def terratorch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terratorch")
    oracle.ask("terratorch_prithvi.py", folder)
    return folder


def prithvi(roles, state):
    bands = tuple(Band(role, 0, 10_000, 1500, 800) for role in roles)
    settings = {"architecture": "prithvi-frcnn", "backbone": "prithvi-2-tiny", "window": (512, 512)}
    return vit.Encoder(card(bands=bands, eight_bit=False, **settings), state).eval()


@pytest.mark.parametrize("checkpoint", ["version-1.pt", "version-2.pt"])
@pytest.mark.parametrize(("name", "order"), [("six", [0, 1, 2, 3, 4, 5]), ("rgb", [2, 1, 0])])
def test_the_prithvi_encoder_equals_terratorchs(terratorch, checkpoint, name, order):
    expected = pretrained.read(terratorch / "expected.pt")
    means, deviations = torch.tensor([(1087, 1342, 1433, 2734, 1958, 1363), (2248, 2179, 2178, 1850, 1242, 1049)])
    reflectance = (expected[f"{name} input"] * deviations[order, None, None] + means[order, None, None]) / 10_000
    encoder = prithvi([vit.PRITHVI_BANDS[index] for index in order], pretrained.read(terratorch / checkpoint))
    with torch.no_grad():
        np.testing.assert_allclose(encoder(reflectance).flatten(2).mT, expected[name][:, 1:], atol=2e-4)


def test_a_checkpoint_with_other_keys_fails_by_name(terratorch):
    state = pretrained.read(terratorch / "version-2.pt")
    state["encoder.adapter.weight"] = state.pop("encoder.blocks.3.attn.qkv.bias")
    with pytest.raises(jobs.ModelError, match=r"1 missing \(blocks.3.attn.qkv.bias\); 1 extra \(adapter.weight\)"):
        prithvi(["red"], state)
