"""What follows from a generator's imagery: the split, the odds of each patch, and the card."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....jobs import ImageryError, OptionError, TrainGenerator
from ....models.card import Card, Generating, Site
from ....models.catalogue import ARCHITECTURES, DEFAULT_GENERATOR
from ...boxes import Array
from ...generating import cards, described, patches
from ...generating.patches import Patch
from ...monitor import Monitor
from .. import fitting

HELD_SHARE, MAX_HELD, MAX_SITES = 0.1, 128, 64
#: How far beyond the resolutions of its training a model may be asked to go.
REACH = 1.5


@dataclass(frozen=True)
class Plan:
    card: Card
    training: list[Patch]
    held_out: list[Patch]
    #: Of drawing each training patch.
    odds: Array
    #: Stands in for each field that a patch doesn't state.
    typical: Site


def make(job: TrainGenerator, start: Card | None, monitor: Monitor) -> Plan:
    if start and job.size not in {None, start.window[0]} and start.architecture == DEFAULT_GENERATOR:
        raise OptionError(f"START_FROM makes pictures of {start.window[0]} px, so leave out SIZE.")
    architecture = start.architecture if start else job.architecture
    side = job.size or (start.window[0] if start else ARCHITECTURES[architecture].window_px)
    rng = np.random.default_rng(job.seed)
    found = patches.read(described.read(job, monitor), side, job.resolution, rng, monitor)
    if start and start.generating.published:
        found = [_within(patch, start.generating.coarsest) for patch in found]
    shuffled = [found[index] for index in rng.permutation(len(found))]
    held = min(math.ceil(HELD_SHARE * len(found)), MAX_HELD, len(found) - 1)
    training, typical = shuffled[held:], _typical(found)

    kinds = [_kind(replace(typical, **patch.stated)) for patch in training]
    groups: dict[object, list[Patch]] = defaultdict(list)
    for kind, patch in zip(kinds, training, strict=True):
        groups[kind].append(patch)
    # A place with little imagery is shown more than its share, so that it isn't lost among the others.
    odds = np.array([len(groups[kind]) ** -0.5 for kind in kinds])
    commonest = sorted(groups.values(), key=len, reverse=True)[:MAX_SITES]
    sites = tuple(_example(group, typical, side, rng) for group in commonest)

    fields = Counter(name for patch in found for name in {*patch.stated, *["cloud"] * (patch.cloudy is not None)})
    has_metadata = bool(fields.keys() - {"caption"}) and not job.ignore_metadata
    monitor.log(
        f"Learning pictures of {side} px from {len(training)} patches, with {held} more held out. Of all those, "
        f"{fields['latitude']} have a place, {fields['date']} a date, {fields['resolution']} a resolution, "
        f"{fields['cloud']} a share of cloud, {fields['caption']} a caption and "
        f"{sum(patch.labels is not None for patch in found)} labels to write one from."
        + " It trains without metadata."
        * (not has_metadata)
    )
    sizes = [
        patch.stated.get("resolution", typical.resolution) * zoom for patch in found for zoom in (1, patch.max_zoom)
    ]
    shape, tokens = (
        (cards.SMALL, cards.SMALL_TOKENS) if architecture == DEFAULT_GENERATOR else (cards.SANA, cards.SANA_TOKENS)
    )
    generator = Generating(shape, job.max_tokens or tokens, min(sizes) / REACH, max(sizes) * REACH, sites, has_metadata)
    more = fitting.credits(job, start)
    if start:
        generator = _continued(start.generating, generator, job)
    elif architecture != DEFAULT_GENERATOR:
        more["licence"] = "; ".join(filter(None, (cards.SANA_LICENCE, more["licence"])))
    return Plan(
        cards.make(architecture, side, generator, **more), training, shuffled[:held], odds / odds.sum(), typical
    )


def _within(patch: Patch, coarsest: float) -> Patch:
    size = patch.stated.get("resolution", Site.resolution)
    if size > coarsest:
        raise ImageryError(
            f"Some imagery has pixels of {size:.3g} m, and the released model takes {coarsest:g} m at most."
        )
    return replace(patch, max_zoom=max(min(patch.max_zoom, 0.99 * coarsest / size), 1))


def _continued(old: Generating, new: Generating, job: TrainGenerator) -> Generating:
    if old.published and not new.has_metadata:
        raise OptionError("The released model can't train without metadata. Use imagery that has some.")
    kinds = set(map(_kind, new.sites))
    sites = (*new.sites, *(site for site in old.sites if _kind(site) not in kinds))[:MAX_SITES]
    kept = replace(old, max_tokens=job.max_tokens or old.max_tokens, sites=sites, has_metadata=new.has_metadata)
    if old.published:
        return kept
    return replace(kept, finest=min(old.finest, new.finest), coarsest=max(old.coarsest, new.coarsest))


def _kind(site: Site) -> tuple[int, ...]:
    return round(site.longitude), round(site.latitude), round(math.log2(site.resolution))


def _typical(group: Sequence[Patch]) -> Site:
    """The median of each field. The place is one that occurs."""
    names = "resolution", "cloud", "date"
    known = {name: [patch.stated[name] for patch in group if name in patch.stated] for name in names}
    site = Site(**{name: statistics.median_low(values) for name, values in known.items() if values})
    places = [(patch.stated["longitude"], patch.stated["latitude"]) for patch in group if "latitude" in patch.stated]
    longitude, latitude = statistics.median_low(places or [(site.longitude, site.latitude)])
    return replace(site, longitude=longitude, latitude=latitude)


def _example(group: Sequence[Patch], typical: Site, side: int, rng: np.random.Generator) -> Site:
    pictures = [group[index].cut(side, rng) for index in rng.integers(len(group), size=21)]
    sites = [replace(typical, **one.stated) for one in pictures]
    longitude, latitude = statistics.median_low((site.longitude, site.latitude) for site in sites)
    resolution = float(f"{statistics.median(site.resolution for site in sites):.2g}")
    date = statistics.median_low(site.date for site in sites)
    return Site(
        round(longitude, 1), round(latitude, 1), resolution, 0, date, statistics.mode(one.rich for one in pictures)
    )
