"""The large FlowSat, on a tiny random Sana that is laid out as the real one is."""

import math
from types import SimpleNamespace

import cv2
import diffusers
import psutil
import pytest
import rasterio
import seasons
import tokenizers
import torch
import transformers

import orthoscout
from orthoscout import jobs
from orthoscout.engine.generating import cards, pipeline
from orthoscout.engine.monitor import Monitor
from orthoscout.models import card
from orthoscout.models.card import Site
from orthoscout.models.flowsat import metadata
from orthoscout.models.flowsat.network import FlowSat

WIDTH = 16


@pytest.fixture(scope="module")
def sana(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sana")
    torch.manual_seed(0)
    heads = {"num_attention_heads": 2, "attention_head_dim": 8, "num_cross_attention_heads": 4}
    sizes = {"cross_attention_head_dim": 4, "cross_attention_dim": WIDTH, "caption_channels": 8, "num_layers": 2}
    diffusers.SanaTransformer2DModel(4, 4, **heads, **sizes).save_pretrained(folder / "transformer")
    coder = {
        "block_types": "ResBlock",
        "block_out_channels": (12,) * 6,
        "layers_per_block": (1,) * 6,
        "qkv_multiscales": ((),) * 6,
    }
    both = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in coder.items()}
    diffusers.AutoencoderDC(3, 4, **both, scaling_factor=0.4).save_pretrained(folder / "vae")
    small = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 4}
    config = transformers.Gemma2Config(vocab_size=8, hidden_size=8, intermediate_size=8, **small)
    transformers.Gemma2Model(config).save_pretrained(folder / "text_encoder")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "field": 1, "<bos>": 2, "sea": 3}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 2)])
    (folder / "tokenizer").mkdir()
    words.save(str(folder / "tokenizer/tokenizer.json"))
    return folder


@pytest.fixture
def checkpoint(sana):
    """Under the keys that the published training code writes."""
    own = diffusers.SanaTransformer2DModel.from_pretrained(sana / "transformer").state_dict()
    state = {
        "transformer." + name.replace("time_embed.linear.", "time_embed.linear.linear."): value
        for name, value in own.items()
    }
    for number, shape in ((0, (512, 360)), (3, (512, 512)), (6, (WIDTH, 512))):
        state[f"external_metadata_encoder.projection.{number}.weight"] = torch.randn(shape) / 20
        state[f"external_metadata_encoder.projection.{number}.bias"] = torch.zeros(shape[0])
    return state | {"metadata_mod.weight": torch.zeros(6 * WIDTH, WIDTH), "metadata_embed.0.weight": torch.zeros(1)}


def load(state, sana, folder):
    torch.save(state, folder / "model_0.pt")
    job = jobs.Generate(model=str(folder), sana=str(sana), output="")
    return pipeline.load(job, job.model, cards.read(job.model), Monitor())


def test_with_no_metadata_weight_it_is_diffusers_transformer(checkpoint, sana, tmp_path):
    model, theirs = (
        load(checkpoint, sana, tmp_path),
        diffusers.SanaTransformer2DModel.from_pretrained(sana / "transformer"),
    )
    prompts = model.prompts([Site(caption="field by the sea"), Site(latitude=-3)], [True, True])
    latents, times = torch.randn(2, 4, 5, 3), torch.tensor([0.2, 0.9])
    expected = theirs(latents, prompts.text, times, encoder_attention_mask=prompts.is_text).sample
    assert prompts.is_text.sum(1).tolist() == [5, 1]
    torch.testing.assert_close(model.network(latents, times, prompts), expected)
    torch.nn.init.normal_(model.network.metadata_mod.weight)
    assert not torch.allclose(model.network(latents, times, prompts), expected, atol=0.01)


def test_a_missing_or_extra_key_is_named(checkpoint, sana, tmp_path):
    checkpoint["stranger"] = checkpoint.pop("metadata_mod.weight")
    with pytest.raises(jobs.ModelError, match=r"1 missing \(metadata_mod.weight\); 1 extra \(stranger\)"):
        load(checkpoint, sana, tmp_path)


def test_the_published_shape_has_sanas_parameters():
    with torch.device("meta"):
        network = FlowSat(cards.read("flowsat-fmow-512"), None)
    assert network.metadata_mod.weight.shape == (6912, 1152)
    assert sum(one.numel() for one in network.transformer.parameters()) == pytest.approx(592e6, rel=0.002)


def test_metadata_is_scaled_as_published_and_new_models_wrap_round():
    values = metadata.numbers(Site(5, 45, 0.5, 0, "2016-07-15"), 1)
    assert values == pytest.approx([513.889, 750, 500, 0, 300, 583.333, 483.871], abs=1e-3)
    features = metadata.published(torch.tensor([values]))[0]
    x = math.cos(math.radians(750)) * math.cos(math.radians(values[0]))
    assert len(features) == 360 and features[[0, 3, 4, 99]].tolist() == pytest.approx(
        [x, math.sin(x), math.sin(2 * x), math.cos(x)], abs=1e-4
    )
    assert features[[195, 196, 197, 294, 327]].tolist() == pytest.approx([300, 583.333, 483.871, 500, 0], abs=1e-3)

    def apart(one, other):
        first, second = metadata.cyclic(torch.tensor([metadata.numbers(site, 1) for site in (one, other)]), 1)
        return (first - second).norm()

    assert apart(Site(180), Site(-180)) < 0.01 and apart(Site(5), Site(134.6)) > 1
    assert apart(Site(date="2019-12-31"), Site(date="2020-01-01")) < 0.1 < apart(Site(), Site(date="2016-08-15"))


@pytest.mark.parametrize("released", [False, True])
def test_either_start_fine_tunes_and_generates(checkpoint, sana, tmp_path, released):
    torch.save(checkpoint, tmp_path / "model_0.pt")
    (chips := tmp_path / "chips").mkdir()
    for number in range(3):
        cv2.imwrite(chips / f"2020-0{number + 1}-01.png", seasons.chip(seasons.GREEN, number, 96))
    start, log = {"start_from": tmp_path} if released else {"architecture": "flowsat"}, []
    settings = {"dataset": chips, "pixel_size": 0.9, "size": 64, "epochs": 2, "batch_size": 2, "sana": sana}
    trained = orthoscout.train_generator(output=tmp_path / "tuned.orthoscout", **start, **settings, on_event=log.append)
    saved = card.read(trained.model)
    assert saved.generating.published == released and "non-commercial" in saved.licence
    assert any("Gemma Terms" in getattr(event, "text", "") for event in log)
    job = jobs.Generate(model=trained.model, sana=str(sana), output="")
    assert pipeline.load(job, job.model, saved, Monitor()).network.metadata_mod.weight.any()
    for model, side in ((trained.model, 64), (tmp_path, 512)):
        orthoscout.generate(model, sana=sana, caption="field", steps=2, output=tmp_path / f"{side}.tif")
        with rasterio.open(tmp_path / f"{side}.tif") as file:
            assert file.shape == (side, side) and file.read().std() > 0


@pytest.mark.parametrize(
    ("free", "options", "message"),
    [
        (64e9, {}, "non-commercial.*Gemma Terms.*ACCEPT_LICENCES"),
        (4e9, {"accept_licences": True}, "needs about 11 GB of memory to run, and 4 GB are free"),
        (64e9, {"accept_licences": True, "resolution": 10}, "between 0.1 and 1 m"),
        (64e9, {"accept_licences": True, "caption": "word " * 200}, "reads 120"),
    ],
)
def test_the_released_model_is_refused_before_any_download(monkeypatch, tmp_path, free, options, message):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
    log = []
    with pytest.raises(jobs.OrthoscoutError, match=message):
        orthoscout.generate("flowsat-fmow-512", output=tmp_path / "made.tif", on_event=log.append, **options)
    assert not any("Downloading" in getattr(event, "text", "") for event in log)
