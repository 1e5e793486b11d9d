"""Between pictures (N, 3, rows, columns) in -1 to 1 and the latents that the transformer works on."""

from pathlib import Path
from typing import Any

import diffusers
import torch
from torch import Tensor, nn
from torch.nn import functional

#: 1 would give every component the same spread. Finer ones would drown in the noise at 0.
WHITENING = 0.5


class Patches(nn.Module):
    """The principal components of square patches. They are fitted in a moment, where an autoencoder takes hours."""

    stride = 4
    mean: Tensor
    basis: Tensor
    scale: Tensor
    #: Of each latent channel.
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        values = 3 * self.stride**2
        self.register_buffer("mean", torch.zeros(values, 1, 1))
        self.register_buffer("basis", torch.eye(values, channels))
        self.register_buffer("scale", torch.ones(channels, 1, 1))
        self.register_buffer("deviation", torch.ones(channels, 1, 1))

    def fit(self, pictures: Tensor) -> None:
        patches = functional.pixel_unshuffle(pictures, self.stride).transpose(0, 1).flatten(1).double()
        variances, vectors = (part.flip(-1)[..., : len(self.scale)] for part in torch.linalg.eigh(patches.cov()))
        spreads = variances.clamp(1e-5).sqrt()[:, None, None]
        scale = spreads**-WHITENING
        self.mean.copy_(patches.mean(1)[:, None, None])
        self.basis.copy_(vectors)
        self.scale.copy_(scale / (spreads * scale).square().mean().sqrt())
        self.deviation.copy_(spreads * self.scale)

    def encode(self, pictures: Tensor) -> Tensor:
        patches = functional.pixel_unshuffle(pictures.to(self.mean.device), self.stride) - self.mean
        return torch.einsum("nvrc,vk->nkrc", patches, self.basis) * self.scale

    def decode(self, latents: Tensor) -> Tensor:
        patches = torch.einsum("nkrc,vk->nvrc", latents / self.scale, self.basis)
        return functional.pixel_shuffle(patches + self.mean, self.stride)


class Autoencoder(nn.Module):
    """Sana's, which stays frozen."""

    def __init__(self, sana: Path) -> None:
        super().__init__()
        self.model: Any = diffusers.AutoencoderDC.from_pretrained(sana / "vae", use_safetensors=True)  # nosec B615
        self.stride: int = self.model.spatial_compression_ratio

    def encode(self, pictures: Tensor) -> Tensor:
        return self.model.encode(pictures.to(self.model.device)).latent * self.model.config.scaling_factor

    def decode(self, latents: Tensor) -> Tensor:
        return self.model.decode(latents / self.model.config.scaling_factor).sample
