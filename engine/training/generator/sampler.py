"""Batches for flow matching: pictures with their captions and metadata, some of each hidden, and noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ....models.card import Site
from ....models.flowsat.network import FlowBatch
from ...generating.patches import Patch, Picture
from ...generating.pipeline import Pipeline
from .plan import Plan

RICH, SHORT, EMPTY = 0.4, 0.3, 0.3
HIDDEN_METADATA = 0.1


@dataclass(frozen=True)
class Draw:
    patches: Sequence[Patch]
    seed: int


class Sampler:
    def __init__(self, plan: Plan, pipeline: Pipeline, size: int, rng: np.random.Generator) -> None:
        self._plan, self._pipeline, self._size, self._rng = plan, pipeline, size, rng

    def draw(self) -> Draw:
        chosen = self._rng.choice(len(self._plan.training), self._size, p=self._plan.odds)
        return Draw([self._plan.training[index] for index in chosen], int(self._rng.integers(2**63)))

    def held_out(self, count: int) -> list[Draw]:
        """The same at every call."""
        patches = (self._plan.held_out * count)[:count]
        return [Draw(patches[start : start + self._size], start) for start in range(0, len(patches), self._size)]

    def batch(self, draw: Draw) -> FlowBatch:
        rng, count = np.random.default_rng(draw.seed), len(draw.patches)
        pictures = [patch.cut(self._pipeline.side, rng) for patch in draw.patches]
        forms = rng.choice(3, count, p=(RICH, SHORT, EMPTY))
        sites = [self.site(one, (one.rich, one.short, "")[form]) for one, form in zip(pictures, forms, strict=True)]
        known = [bool(one.stated) and rng.random() >= HIDDEN_METADATA for one in pictures]
        latents = self._pipeline.encode([one.image for one in pictures])
        noise, logits = (torch.from_numpy(rng.standard_normal(shape, np.float32)) for shape in (latents.shape, count))
        return FlowBatch(
            **vars(self._pipeline.prompts(sites, known)), latents=latents, noise=noise, times=logits.sigmoid()
        )

    def site(self, picture: Picture, caption: str) -> Site:
        return replace(self._plan.typical, **picture.stated, caption=caption)

    def remember(self, draw: Draw, difficulty: torch.Tensor) -> None:
        """Flow matching has no hard places to return to."""
