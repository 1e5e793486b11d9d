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
        sana, (count, _, rows, columns) = self.transformer, latents.shape
        tokens = sana.patch_embed(latents)
        modulation, time = sana.time_embed(times * self._time_scale, batch_size=count, hidden_dtype=torch.float32)
        where = self.external_metadata_encoder(prompts.metadata, prompts.has_metadata)
        modulation = (modulation + self.metadata_mod(where)).to(tokens.dtype)
        text = sana.caption_norm(sana.caption_projection(prompts.text))
        padding = (~prompts.is_text[:, None]).to(tokens.dtype) * MASKED
        for block in sana.transformer_blocks:
            run = partial(checkpoint, block, use_reentrant=False) if self.recomputes and self.training else block
            tokens = run(tokens, None, text, padding, modulation, rows, columns)
        tokens = sana.proj_out(sana.norm_out(tokens, time, sana.scale_shift_table))
        return tokens.transpose(1, 2).reshape(latents.shape).float()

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
    """Starts from random weights, and has minutes to learn in."""

    learning_rate, warm_up_steps = 2e-3, 50
    batch_size = 16
    recomputes = False

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self.codec = Patches(card.generating.shape.in_channels)
        for block in self.transformer.transformer_blocks:
            # With so few tokens of text, plain matrix products are quicker than the fused kernel.
            block.attn2.set_processor(AttnProcessor())
        for layer in (self.transformer.proj_out, *(one.attn2.to_out[0] for one in self.transformer.transformer_blocks)):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, latents: Tensor, times: Tensor, prompts: Prompts) -> Tensor:
        """The velocity that Gaussian imagery would have is known, so the transformer learns only the rest."""
        t, deviation = times[:, None, None, None], self.codec.deviation
        spread = torch.hypot((1 - t) * deviation, t)
        unit = latents / spread
        return ((t - (1 - t) * deviation**2) * unit + deviation * super().forward(unit, times, prompts)) / spread
