"""Generated pictures against real ones: FID and CLIP score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from ...jobs import RASTER_FILE, Controllability, ImageryError, LabelJob, ModelError, Raster
from ...models import catalogue, judges, pretrained
from ...models.card import Site
from ..boxes import Array
from ..monitor import Monitor
from ..scoring import changes
from ..training import starting
from . import described, patches
from .patches import Picture
from .pipeline import Pipeline, signed

AT_ONCE = 16


def real_pictures(job: Controllability, reference: str, side: int, monitor: Monitor) -> list[Picture]:
    """Twice SAMPLES, of which the halves share no pixel where there is imagery enough."""
    one_file = Path(reference).is_file() and RASTER_FILE.search(reference)
    source = LabelJob(output="", inputs=(Raster(reference),)) if one_file else LabelJob(output="", dataset=reference)
    rng = np.random.default_rng(job.seed)
    found = patches.read(described.read(source, monitor), side, None, rng, monitor)
    order = rng.permutation(len(found))
    halves = order[::2], order[1::2] if len(order) > 1 else order
    return [found[half[n % len(half)]].cut(side, rng) for half in halves for n in range(job.samples)]


def measure(
    job: Controllability, model: Pipeline, wanted: Site, real: Sequence[Picture], monitor: Monitor
) -> tuple[dict[str, float], str]:
    """The scores, and the protocol without which they mean nothing."""
    generating, first = model.card.generating, real[: job.samples]
    sites = [replace(wanted, **one.stated, caption=one.rich or wanted.caption) for one in first]
    within = [site for site in sites if generating.finest <= site.resolution <= generating.coarsest]
    if generating.has_metadata and not within:
        raise ImageryError(
            f"REFERENCE has pixels of {sites[0].resolution:.3g} m, and the model's range is "
            f"{generating.finest:.3g} to {generating.coarsest:.3g} m. Choose imagery like that of its training."
        )
    sites = [
        replace(site, resolution=float(np.clip(site.resolution, generating.finest, generating.coarsest)))
        for site in sites
    ]
    starts = range(0, len(sites), AT_ONCE)
    made = np.concatenate(
        [
            model.pictures(
                sites[n : n + AT_ONCE],
                range(job.seed + n, job.seed + n + AT_ONCE)[: len(sites) - n],
                monitor,
                job.steps,
                job.guidance,
            )
            for n in monitor.track(starts, len(starts), "Generating samples", (0.5, 0.9))
        ]
    )
    name, network, described_as = _judge(monitor)
    network.to(model.network.device)
    generated, ones, others = (
        features(network, images, monitor)
        for images in (made, [one.image for one in first], [one.image for one in real[job.samples :]])
    )
    scores = {name: changes.frechet(generated, ones), f"{name}_of_real": changes.frechet(others, ones)}
    protocol = (
        f"{len(made)} generated and {len(first)} real pictures of {model.side} px, each generated from its real twin's "
        f"caption and metadata in {job.steps} Euler steps at guidance {job.guidance:g}, from seed {job.seed}. "
        f"{described_as}, after a bicubic resize to {network.side} px. The figure of real pictures compares those "
        "with as many others, and is the best that this number of samples allows."
    )
    if captioned := [index for index, site in enumerate(sites) if site.caption]:
        try:
            scores["clip_score"] = _clip_score(made[captioned], [sites[index].caption for index in captioned], monitor)
            protocol += (
                f" CLIP score is the mean cosine of {len(captioned)} pictures and their captions, "
                f"by {catalogue.CLIP.repository}."
            )
        except ModelError as error:
            monitor.warn(f"There is no CLIP score. {error}")
    return scores, protocol


@torch.no_grad()
def features(network: judges.Features, images: Sequence[Array] | Array, monitor: Monitor) -> Array:
    device = next(network.parameters()).device
    return _in_batches(lambda part: network(signed(list(images[part])).to(device)), len(images), monitor)


def _judge(monitor: Monitor) -> tuple[str, judges.Features, str]:
    try:
        network = judges.inception(pretrained.read(starting.fetch(catalogue.INCEPTION, monitor)))
        note = "whose figures differ a little from those of TensorFlow's 2015 graph"
        return "fid", network, f"FID is on the 2048 pooled features of {catalogue.INCEPTION.repository}, {note}"
    except ModelError as error:
        monitor.warn(f"There is no FID, so DINOv2's features are used. {error}")
    weights = catalogue.BACKBONES["dinov2-small"]
    network = judges.dinov2(pretrained.read(starting.fetch(weights, monitor)))
    return "dinov2_distance", network, f"The Fréchet distance is on the class token of {weights.repository}"


@torch.no_grad()
def _clip_score(images: Array, captions: Sequence[str], monitor: Monitor) -> float:
    weights, words = (
        starting.fetch(one, monitor) for one in (catalogue.CLIP, replace(catalogue.CLIP, filename="tokenizer.json"))
    )
    network = judges.Clip(pretrained.read(weights), Tokenizer.from_file(str(words)))
    return float(
        _in_batches(lambda part: network(signed(list(images[part])), captions[part]), len(images), monitor).mean()
    )


def _in_batches(work: Callable[[slice], torch.Tensor], count: int, monitor: Monitor) -> Array:
    starts = range(0, count, AT_ONCE)
    parts = [work(slice(n, n + AT_ONCE)) for n in monitor.track(starts, len(starts), "Comparing", (0.9, 1))]
    return torch.cat(parts).double().cpu().numpy()
