"""Between pictures (N, 3, rows, columns) in -1 to 1 and the latents that the transformer works on."""

import math
from pathlib import Path
from typing import Any

import diffusers
import torch
from torch import Tensor, nn
from torch.nn import functional

#: How far the spreads of channels, and then of spatial frequencies, are evened out: 1 is wholly.
#: Unevened, a picture's layout is settled at noise levels that training hardly ever draws.
ACROSS_CHANNELS, ACROSS_FREQUENCIES = 0.3, 0.4
#: Of the latents, against the noise.
SPREAD = 0.6


class Patches(nn.Module):
    """The principal components of square patches. They are fitted in a moment, where an autoencoder takes hours."""

    stride = 4
    mean: Tensor
    basis: Tensor
    #: The cosine transform along one side of the latents.
    cosines: Tensor
    #: For each channel and frequency: what it is multiplied by, and its deviation after that.
    scale: Tensor
    deviation: Tensor

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        values, cells = 3 * self.stride**2, side // self.stride
        self.register_buffer("mean", torch.zeros(values, 1, 1))
        self.register_buffer("basis", torch.eye(values, channels))
        steps = torch.arange(cells)
        self.register_buffer("cosines", functional.normalize((steps[:, None] * (steps + 0.5) * math.pi / cells).cos()))
        self.register_buffer("scale", torch.ones(channels, cells, cells))
        self.register_buffer("deviation", torch.ones(channels, cells, cells))

    def fit(self, pictures: Tensor) -> None:
        patches = functional.pixel_unshuffle(pictures, self.stride).transpose(0, 1).flatten(1).double()
        self.mean.copy_(patches.mean(1)[:, None, None])
        self.basis.copy_(torch.linalg.eigh(patches.cov()).eigenvectors.flip(1)[:, : len(self.scale)])
        spreads = self.spectra(self.encode(pictures)).square().mean(0).clamp(1e-5).sqrt()
        typical = spreads.log().mean((1, 2), keepdim=True).exp()
        scale = typical**-ACROSS_CHANNELS * (spreads / typical) ** -ACROSS_FREQUENCIES
        self.scale.copy_(SPREAD * scale / (spreads * scale).square().mean().sqrt())
        self.deviation.copy_(spreads * self.scale)

    def spectra(self, planes: Tensor) -> Tensor:
        return self.cosines @ planes @ self.cosines.T

    def planes(self, spectra: Tensor) -> Tensor:
        return self.cosines.T @ spectra @ self.cosines

    def encode(self, pictures: Tensor) -> Tensor:
        patches = functional.pixel_unshuffle(pictures.to(self.mean.device), self.stride) - self.mean
        return self.planes(self.spectra(torch.einsum("nvrc,vk->nkrc", patches, self.basis)) * self.scale)

    def decode(self, latents: Tensor) -> Tensor:
        patches = torch.einsum("nkrc,vk->nvrc", self.planes(self.spectra(latents) / self.scale), self.basis)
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
