"""Place, date, resolution and cloud as seven numbers, and those as one vector."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..card import FIRST_YEAR, YEARS, Generating, Site

HIDDEN = 512


def numbers(site: Site, max_resolution: float) -> list[float]:
    """Each from 0 to 1000."""
    year, month, day = map(int, site.date.split("-"))
    place = (site.longitude + 180) / 360, (site.latitude + 90) / 180
    shares = *place, site.resolution / max_resolution, site.cloud, (year - FIRST_YEAR) / YEARS, month / 12, day / 31
    return [1000 * share for share in shares]


def cyclic(values: Tensor, max_resolution: float) -> Tensor:
    """Features (N, 69) that don't jump at the antimeridian or at the new year."""
    longitude, latitude, resolution, cloud, year, month, day = (values / 1000).unbind(1)
    season = 2 * math.pi * (12 * month - 1 + day - 1 / 31) / 12
    harmonics = season[:, None] * torch.arange(1, 4, device=values.device)
    place = _waves(_on_sphere(360 * longitude - 180, 180 * latitude - 90), 8)
    # The year stays a plain number, so that one beyond those of training is no stranger than they are.
    plain = torch.stack([year, cloud, cloud.sqrt()], 1)
    scale = _waves((resolution * max_resolution).log()[:, None] / 4, 4)
    # Halved, so that the place's many features don't drown the others.
    return torch.cat([place / 2, harmonics.sin(), harmonics.cos(), scale, plain], 1)


def published(values: Tensor) -> Tensor:
    """Features (N, 360) of the released weights. They confuse places 129.6 degrees apart, so nothing else uses them."""
    others = (_waves(values[:, columns], 16) for columns in (slice(4, 7), slice(2, 3), slice(3, 4)))
    return torch.cat([_waves(_on_sphere(values[:, 0], values[:, 1]), 32), *others], 1)


class Encoder(nn.Module):
    def __init__(self, model: Generating) -> None:
        super().__init__()
        width = model.shape.width
        self._features: Callable[[Tensor], Tensor] = (
            published if model.published else partial(cyclic, max_resolution=model.coarsest)
        )
        inputs = self._features(torch.ones(1, 7, device="cpu")).shape[1]
        # The released weights were saved with a dropout after each activation, which fixes the layers' numbers.
        hidden = (
            layer
            for before in (inputs, HIDDEN)
            for layer in (nn.Linear(before, HIDDEN), nn.GELU("tanh"), nn.Identity())
        )
        self.projection = nn.Sequential(*hidden, nn.Linear(HIDDEN, width))
        #: Stands for metadata that is hidden or unknown. Zeros would mean the South Pole in 1980.
        self.null = None if model.published else nn.Parameter(torch.randn(width))

    def forward(self, values: Tensor, known: Tensor) -> Tensor:
        vectors = self.projection(self._features(values))
        if self.null is not None:
            vectors = torch.where(known[:, None], vectors, self.null)
        return functional.normalize(vectors.float(), dim=1) * math.sqrt(vectors.shape[1])


def _on_sphere(longitude: Tensor, latitude: Tensor) -> Tensor:
    a, b = longitude.deg2rad(), latitude.deg2rad()
    return torch.stack([b.cos() * a.cos(), b.cos() * a.sin(), b.sin()], 1)


def _waves(values: Tensor, octaves: int) -> Tensor:
    angles = (values[..., None] * 2.0 ** torch.arange(octaves, device=values.device)).flatten(1)
    return torch.cat([values, angles.sin(), angles.cos()], 1)
