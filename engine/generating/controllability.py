"""The controllability job: how much one field changes a picture, while its caption and noise stay fixed."""

import calendar
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from ...jobs import CHANGE_FIELDS, Change, Controllability, Controlled, ImageryError, OptionError
from ...models.card import Generating, Site
from .. import outputs, tables
from ..monitor import Monitor
from ..reports import generator as reports
from ..scoring import changes
from . import captions, cards, requests
lazy from . import quality

#: For a model whose card names no places of its own.
WORLD = {"Flanders": (3, 50.8), "Sahara": (8, 27), "Amazon": (-60, -3), "Iowa": (-94, 42), "Java": (110, -7.5)}
MAX_PLACES = 6
EXAMPLE = "a satellite image of farmland, with fields, hedges and a few buildings"


def run(job: Controllability, monitor: Monitor) -> Controlled:
    if job.output:
        tables.driver(Path(job.output))
    outputs.check([job.output, job.report], job.overwrite, [job.model, job.reference])
    if job.reference and not Path(job.reference).exists():
        raise ImageryError(f"There is no REFERENCE at {job.reference}. Choose a raster, or a folder of images.")
    generating = cards.read(job.model).generating
    if not generating.has_metadata:
        raise OptionError(f"{Path(job.model).name} learned without metadata, so it has no field to sweep.")
    model, wanted = requests.opened(job, monitor)
    real = quality.real_pictures(job, job.reference, model.side, monitor) if job.reference else []

    nearest = generating.sites[requests.distances([wanted], generating.sites)[0].argmin()]
    rich = wanted.caption or nearest.caption or EXAMPLE
    kinds = {"rich": rich, "short": captions.short(rich), "empty": ""}
    sweep = _sweep(job.field, wanted, generating)
    rows = [(caption, seed) for caption in kinds.values() for seed in range(job.seed, job.seed + job.seeds)]
    made = [
        model.pictures(
            [replace(site, caption=caption) for site in sweep.values()],
            [seed] * len(sweep),
            monitor,
            job.steps,
            job.guidance,
        )
        for caption, seed in monitor.track(rows, len(rows), f"Sweeping the {job.field}", (0, 0.5 if real else 1))
    ]
    grids = np.split(np.stack(made), len(kinds))
    found = [
        Change(*pair, *changes.relative(grid).round(4).tolist())
        for pair, grid in zip(kinds.items(), grids, strict=True)
    ]
    scores, protocol = quality.measure(job, model, wanted, real, monitor) if real else ({}, "")
    for line in (*reports.findings(job.field, found, scores), protocol):
        if line:
            monitor.log(line)

    if job.output:
        tables.write_rows(Path(job.output), [astuple(change) for change in found], CHANGE_FIELDS)
    if job.report:
        page = reports.controllability(job, requests.describe(wanted), list(sweep), found, grids, scores, protocol)
        outputs.write_text(Path(job.report), page.html())
    return Controlled(job.output or None, job.report, tuple(found), scores, protocol)


def _sweep(field: str, site: Site, model: Generating) -> dict[str, Site]:
    """Each step by its label."""
    year, month, _ = map(int, site.date.split("-"))
    match field:
        case "month":
            return {calendar.month_abbr[n]: replace(site, date=f"{year}-{n:02}-15") for n in range(1, 13)}
        case "year":
            return {str(n): replace(site, date=f"{n}-{month:02}-15") for n in range(2000, 2030, 5)}
        case "cloud":
            return {f"{n / 4:.0%}": replace(site, cloud=n / 4) for n in range(5)}
        case "resolution":
            sizes = np.geomspace(model.finest, model.coarsest, 6).clip(max=model.coarsest).tolist()
            return {f"{size:.3g} m": replace(site, resolution=size) for size in sizes}
    return {name: replace(site, longitude=x, latitude=y) for name, (x, y) in _places(model.sites).items()}


def _places(sites: tuple[Site, ...]) -> dict[str, tuple[float, float]]:
    """The model's own that lie farthest apart."""
    apart, chosen = requests.distances(sites, sites), [0]
    while len(chosen) < MAX_PLACES and apart[chosen].min(0).max() > 0:
        chosen.append(int(apart[chosen].min(0).argmax()))
    places = [(sites[index].longitude, sites[index].latitude) for index in chosen]
    return {f"{x:g}, {y:g}": (x, y) for x, y in places} if len(places) > 1 else dict(WORLD)
