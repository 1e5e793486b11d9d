"""The diffusion transformer: Sana's, at either size, with metadata added to its timestep modulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import diffusers
import torch
from diffusers.models.attention_processor import AttnProcessor
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from ..card import Card
from ..network import Losses, Network, Tensors
from . import metadata
from .codecs import Patches

#: What attention adds to the score of a token that is only padding.
MASKED = -10_000.0
#: How many of the small model's channels have a tone, and the weight of its loss.
TONES, TONE_WEIGHT = 6, 0.1


@dataclass(frozen=True)
class Prompts(Tensors):
    #: (N, tokens, width), and (N, tokens): false on padding.
    text: Tensor
    is_text: Tensor
    #: (N, 7) as `metadata.numbers` gives them, and (N,): false where they are hidden.
    metadata: Tensor
    has_metadata: Tensor


@dataclass(frozen=True)
class FlowBatch(Prompts):
    #: (N, channels, rows, columns)
    latents: Tensor
    noise: Tensor
    #: (N,), from 0 for the picture to 1 for pure noise.
    times: Tensor


class FlowSat(Network):
    learning_rate, warm_up_steps = 1e-5, 1000
    max_gradient_norm, weight_decay = 1.0, 0.01
    gains_from_cpu_bf16 = True
    batch_size = 8
    #: Whether each block is run again in the backward pass, which saves memory.
    recomputes = True

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        shape = card.generating.shape
        self.transformer: Any = diffusers.SanaTransformer2DModel(
            **vars(shape), out_channels=shape.in_channels, cross_attention_dim=shape.width
        )
        self.external_metadata_encoder = metadata.Encoder(card.generating)
        self.metadata_mod = nn.Linear(shape.width, 6 * shape.width, bias=False)
        nn.init.zeros_(self.metadata_mod.weight)
        self._time_scale = 1 if card.generating.published else 1000

    def forward(self, latents: Tensor, times: Tensor, prompts: Prompts) -> Tensor:
        """The velocity from the picture towards the noise."""
        where = self.external_metadata_encoder(prompts.metadata, prompts.has_metadata)
        return self._transform(self.transformer.patch_embed(latents), latents.shape, times, prompts, where)

    def _transform(self, tokens: Tensor, shape: torch.Size, times: Tensor, prompts: Prompts, where: Tensor) -> Tensor:
        sana, (count, _, rows, columns) = self.transformer, shape
        modulation, time = sana.time_embed(times * self._time_scale, batch_size=count, hidden_dtype=torch.float32)
        modulation = (modulation + self.metadata_mod(where)).to(tokens.dtype)
        text = sana.caption_norm(sana.caption_projection(prompts.text))
        padding = (~prompts.is_text[:, None]).to(tokens.dtype) * MASKED
        for block in sana.transformer_blocks:
            run = partial(checkpoint, block, use_reentrant=False) if self.recomputes and self.training else block
            tokens = run(tokens, None, text, padding, modulation, rows, columns)
        tokens = sana.proj_out(sana.norm_out(tokens, time, sana.scale_shift_table))
        return tokens.transpose(1, 2).reshape(shape).float()

    def losses(self, batch: FlowBatch) -> Losses:
        noisy = torch.lerp(batch.latents, batch.noise, batch.times[:, None, None, None])
        return Losses({"flow": functional.mse_loss(self(noisy, batch.times, batch), batch.noise - batch.latents)})

    def sample(self, noise: Tensor, both: Prompts, steps: int, guidance: float, check: Callable[[], None]) -> Tensor:
        """Latents, by Euler steps. `both` holds each prompt, and then each again with an empty caption."""
        latents = noise
        for now, then in pairwise(torch.linspace(1, 0, steps + 1).tolist()):
            check()
            times = noise.new_full((2 * len(noise),), now)
            captioned, plain = self(latents.repeat(2, 1, 1, 1), times, both).chunk(2)
            latents = latents + (then - now) * torch.lerp(plain, captioned, guidance)
        return latents


class Small(FlowSat):
    """Starts from random weights and has minutes to learn in, so it is spared all that is simple.

    The velocity that Gaussian imagery would have is worked out, and the transformer gives only the rest. A picture's
    overall tone, which is a tiny part of the flow's loss, has a linear head and a loss of its own.
    """

    learning_rate, warm_up_steps = 2e-3, 50
    batch_size = 16
    recomputes = False

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        shape, sana = card.generating.shape, self.transformer
        self.codec = Patches(shape.in_channels, card.window[0])
        self.hint = nn.Linear(shape.in_channels, shape.width, bias=False)
        self.positions = nn.Parameter(0.1 * torch.randn(len(self.codec.cosines) ** 2, shape.width))
        self.tone = nn.Linear(shape.width + shape.caption_channels, 2 * TONES)
        for block in sana.transformer_blocks:
            # With so few tokens of text, plain matrix products are quicker than the fused kernel.
            block.attn2.set_processor(AttnProcessor())
        for layer in (self.tone, sana.proj_out, *(block.attn2.to_out[0] for block in sana.transformer_blocks)):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, latents: Tensor, times: Tensor, prompts: Prompts) -> Tensor:
        codec, t = self.codec, times[:, None, None, None]
        where = self.external_metadata_encoder(prompts.metadata, prompts.has_metadata)
        deviation, mean = codec.deviation.repeat(len(latents), 1, 1, 1), torch.zeros_like(latents)
        with torch.no_grad(), torch.autocast(latents.device.type, enabled=False):
            mean[:, :TONES, 0, 0], deviation[:, :TONES, 0, 0] = self._tones(prompts, where)
            spread = torch.hypot((1 - t) * deviation, t)
            unit = (codec.spectra(latents) - (1 - t) * mean) / spread
            # The best linear guess of the picture, with its frequencies as they really are.
            guess = codec.planes((mean + (1 - t) * deviation**2 / spread * unit) / codec.scale)
            guess /= (codec.deviation / codec.scale).square().mean((1, 2), keepdim=True).sqrt()
            whitened = codec.planes(unit)
        tokens = self.transformer.patch_embed(whitened)
        tokens = tokens + self.hint(guess.flatten(2).transpose(1, 2)) + self.positions.to(tokens.dtype)
        rest = self._transform(tokens, latents.shape, times, prompts, where)
        with torch.autocast(latents.device.type, enabled=False):
            return codec.planes(((t - (1 - t) * deviation**2) * unit + deviation * codec.spectra(rest)) / spread - mean)

    def losses(self, batch: FlowBatch) -> Losses:
        where = self.external_metadata_encoder(batch.metadata, batch.has_metadata)
        mean, deviation = self._tones(batch, where)
        usual, tones = (
            self.codec.deviation[:TONES, 0, 0],
            batch.latents[:, :TONES].mean((2, 3)) * batch.latents.shape[2],
        )
        # Apart, or the channels that are fitted first would drown the others.
        errors = (mean - tones) / usual
        misfit = errors.square().mean() + (deviation / usual - 1.25 * errors.detach().abs()).square().mean()
        return Losses(super().losses(batch).terms | {"tone": TONE_WEIGHT * misfit})

    def _tones(self, prompts: Prompts, where: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the deviation (N, TONES) of the first channels' lowest frequency."""
        words = (prompts.text * prompts.is_text[..., None]).sum(1) / prompts.is_text.sum(1, keepdim=True)
        shift, narrowing = self.tone(0.2 * torch.cat([where, words], 1)).float().chunk(2, 1)
        usual = self.codec.deviation[:TONES, 0, 0]
        return usual * shift, usual * (0.05 + 2 * narrowing.sigmoid())
