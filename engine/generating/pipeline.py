"""A generator with its frozen parts: from sites and seeds to pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from tokenizers import Tokenizer

from ...jobs import GeneratorJob, ModelError
from ...models import card as model_file
from ...models import catalogue, pretrained
from ...models import network as networks
from ...models.card import Card, Site
from ...models.flowsat import metadata, sana, text
from ...models.flowsat.codecs import Autoencoder, Patches
from ...models.flowsat.network import FlowSat, Prompts, Small
from .. import devices
from ..boxes import Array
from ..monitor import Monitor
from ..training import starting
from . import large

#: Pictures are sampled together up to this many pixels.
BATCH_PIXELS = 2**16


@dataclass(frozen=True)
class Pipeline:
    card: Card
    network: FlowSat
    codec: Patches | Autoencoder
    text: text.Text

    @property
    def side(self) -> int:
        return self.card.window[0]

    def to(self, device: torch.device) -> Self:
        for part in (self.network, self.codec, self.text.model):
            part.to(device)
        return self

    def prompts(self, sites: Sequence[Site], known: Sequence[bool]) -> Prompts:
        model = self.card.generating
        values = torch.tensor([metadata.numbers(site, model.coarsest) for site in sites])
        vectors, is_text = self.text([site.caption for site in sites], model.max_tokens)
        return Prompts(vectors, is_text, values, torch.tensor(known) & model.has_metadata)

    @torch.no_grad()
    def encode(self, images: Sequence[Array]) -> torch.Tensor:
        """Latents, in full precision whatever the network trains in."""
        with torch.autocast(self.network.device.type, enabled=False):
            return self.codec.encode(signed(images))

    def pictures(
        self,
        sites: Sequence[Site],
        seeds: Sequence[int],
        monitor: Monitor,
        steps: int = 20,
        guidance: float = 2.5,
        known: bool = True,
    ) -> Array:
        """(N, side, side, 3), 8-bit. Unless `known`, they follow their captions alone."""
        count, done = max(BATCH_PIXELS // self.side**2, 1), list[Array]()
        while len(done) < len(sites):
            part = slice(len(done), len(done) + count)
            try:
                done += list(self._sample(sites[part], seeds[part], steps, guidance, known, monitor))
            except devices.FAILURES as error:
                self.to(devices.fall_back(self.network.device, error, monitor))
        return np.stack(done)

    @torch.no_grad()
    def _sample(
        self, sites: Sequence[Site], seeds: Sequence[int], steps: int, guidance: float, known: bool, monitor: Monitor
    ) -> Array:
        shape = self.card.generating.shape.in_channels, *[self.side // self.codec.stride] * 2
        # NumPy's noise is the same on every device.
        noise = np.stack([np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in seeds])
        both = self.prompts([*sites, *(replace(site, caption="") for site in sites)], [known] * 2 * len(sites))
        device = self.network.device
        with devices.autocast(self.network):
            latents = self.network.eval().sample(
                torch.from_numpy(noise).to(device), both.to(device), steps, guidance, monitor.check
            )
        return (
            (self.codec.decode(latents) * 127.5 + 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()
        )


def signed(images: Sequence[Array]) -> torch.Tensor:
    """8-bit pictures (side, side, 3) as (N, 3, side, side) in -1 to 1."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 127.5 - 1


def load(job: GeneratorJob, model: str, card: Card, monitor: Monitor) -> Pipeline:
    if card.architecture == catalogue.DEFAULT_GENERATOR:
        return _small(model, card)
    folder, released = large.find(job, model, monitor)
    if released is None:
        return _on_sana(card, _filled(FlowSat, card, _tensors(model, model_file.WEIGHTS)), folder)
    card = _shaped(card, folder)
    return _on_sana(card, _filled(FlowSat, card, sana.released(pretrained.read(released))), folder)


def kept_warm(job: GeneratorJob, model: str, card: Card, monitor: Monitor) -> Pipeline:
    """The last small model stays loaded, for the next run in this process."""
    if card.architecture != catalogue.DEFAULT_GENERATOR:
        return load(job, model, card, monitor)
    return _warm(model, model_file.dumps(card), Path(model).stat().st_mtime_ns)


@lru_cache(1)
def _warm(model: str, card: str, _changed: int) -> Pipeline:
    return _small(model, model_file.loads(card, model))


def new(job: GeneratorJob, card: Card, monitor: Monitor) -> Pipeline:
    """Untrained, or at the large size as Sana was left."""
    if card.architecture != catalogue.DEFAULT_GENERATOR:
        folder, _ = large.find(job, None, monitor)
        card = _shaped(card, folder)
        return _on_sana(card, sana.base(card, folder), folder)
    weights, words = (
        starting.fetch(one, monitor) for one in (catalogue.MINILM, replace(catalogue.MINILM, filename=text.TOKENIZER))
    )
    network = Small(card, None).to(memory_format=torch.channels_last)
    return Pipeline(
        card,
        network,
        network.codec,
        text.Text(text.minilm(pretrained.read(weights)), _tokenizer(words.read_bytes(), words)),
    )


def members(pipeline: Pipeline, network: networks.Network) -> dict[str, bytes]:
    """Of the model file. Sana's frozen parts are too large to go in it."""
    frozen = pipeline.text.members if isinstance(network, Small) else {}
    return {model_file.WEIGHTS: networks.weights(network), **frozen}


def _small(model: str, card: Card) -> Pipeline:
    network = _filled(Small, card, _tensors(model, model_file.WEIGHTS))
    tokenizer = _tokenizer(model_file.member(model, text.TOKENIZER), model)
    return Pipeline(card, network, network.codec, text.Text(text.minilm(_tensors(model, text.WEIGHTS)), tokenizer))


def _shaped(card: Card, folder: Path) -> Card:
    return replace(card, generator=replace(card.generating, shape=sana.shape(folder)))


def _on_sana(card: Card, network: FlowSat, folder: Path) -> Pipeline:
    tokenizer = _tokenizer((folder / large.TOKENIZER).read_bytes(), folder)
    try:
        return Pipeline(card, network, Autoencoder(folder), text.Text(text.gemma(folder), tokenizer))
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise ModelError(f"Sana's files in {folder} can't be loaded ({error}). Fetch them again.") from error


def _filled[Kind: FlowSat](kind: type[Kind], card: Card, state: dict[str, torch.Tensor]) -> Kind:
    # No memory is taken until the weights prove to fit, whatever sizes the card claims.
    with torch.device("meta"):
        network = kind(card, None)
    pretrained.fill(network, state, card.architecture)
    return network.to(memory_format=torch.channels_last)


def _tensors(model: str, member: str) -> dict[str, torch.Tensor]:
    try:
        return safetensors.torch.load(model_file.member(model, member))
    except safetensors.SafetensorError as error:
        raise model_file.damaged(model, f"{member} can't be read") from error


def _tokenizer(content: bytes, source: str | Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_buffer(content)
    except ValueError as error:
        raise model_file.damaged(source, "its tokenizer can't be read") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
