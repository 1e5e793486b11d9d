"""What a job asks a generator for, checked against its card before anything is loaded."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...jobs import OptionError, Sampling
from ...models.card import Card, Site
from ..boxes import Array
from ..imagery.ground import earth_centred
from ..monitor import Monitor
from . import cards
lazy from .. import devices
lazy from . import pipeline

FAR_M = 500_000


def opened(job: Sampling, monitor: Monitor) -> tuple[pipeline.Pipeline, Site]:
    card = cards.read(job.model)
    wanted = site(job, card, monitor)
    # Each word takes a token or more, and the tokenizer may be part of a download.
    _check_length(len(wanted.caption.split()), card)
    monitor.progress(0, "Loading the model")
    model = pipeline.kept_warm(job, job.model, card, monitor)
    _check_length(model.text.length(wanted.caption), card)
    try:
        return model.to(device := devices.choose(job.device, monitor)), wanted
    except devices.FAILURES as error:
        return model.to(devices.fall_back(device, error, monitor)), wanted


def site(job: Sampling, card: Card, monitor: Monitor) -> Site:
    """Fields that the job leaves out are those of the training imagery nearest to its place, or else its caption."""
    model, caption = card.generating, " ".join((job.caption or "").split())
    given = {"resolution": job.resolution, "cloud": job.cloud, "date": job.date and _date(job.date)}
    given |= dict(zip(("longitude", "latitude"), job.location or (), strict=False))
    stated = {name: value for name, value in given.items() if value not in {None, ""}}
    try:
        asked = Site(**stated)  # type: ignore[arg-type]
    except ValueError as error:
        raise OptionError(f"That can't be generated: {error}.") from error
    if job.resolution and model.has_metadata and not model.finest <= job.resolution <= model.coarsest:
        raise OptionError(
            f"RESOLUTION must be between {model.finest:.3g} and {model.coarsest:.3g} m for this model, "
            f"not {job.resolution:g}."
        )
    nearest = max(model.sites, key=lambda one: len(_words(one.caption) & _words(caption)))
    if job.location:
        apart = distances([asked], model.sites)[0]
        nearest = model.sites[apart.argmin()]
        if apart.min() > FAR_M and model.has_metadata and not model.published:
            monitor.warn(
                f"The model has seen no imagery within {apart.min() / 1000:,.0f} km of there, so it is guessing."
            )
    if stated and not model.has_metadata:
        monitor.warn(
            "This model learned without metadata, so place, date, resolution and cloud don't change the picture."
        )
    wanted = replace(nearest, caption=caption, **stated)  # type: ignore[arg-type]
    monitor.log(f"Generating {describe(wanted)}.")
    return wanted


def describe(site: Site) -> str:
    return (
        f"at longitude {site.longitude:.4f}, latitude {site.latitude:.4f}, on {site.date}, "
        f"at {site.resolution:.3g} m a pixel, with {site.cloud:.0%} cloud"
    )


def distances(first: Sequence[Site], second: Sequence[Site]) -> Array:
    """Metres (N, M), in straight lines."""
    one, other = (
        earth_centred(np.array([(site.longitude, site.latitude) for site in side])) for side in (first, second)
    )
    return np.linalg.norm(one[:, None] - other, axis=-1)


def _date(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text.strip()).isoformat()
    except ValueError as error:
        raise OptionError(f"DATE should look like 2021-07-15, not '{text}'.") from error


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.casefold())}


def _check_length(tokens: int, card: Card) -> None:
    if tokens > card.generating.max_tokens:
        raise OptionError(
            f"CAPTION has {tokens} tokens or more, and this model reads {card.generating.max_tokens}. Shorten it."
        )
