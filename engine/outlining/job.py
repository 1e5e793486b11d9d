"""The outline job: a raster with boxes or points in, their outlines out."""

from pathlib import Path

import numpy as np
import shapely
lazy import torch

from ...jobs import ImageryError, LabelError, OptionError, Outline, Outlined
from ...models import catalogue
from .. import boxes, outputs, tables
from ..boxes import Array
from ..imagery import units
from ..imagery.bands import RGB
from ..imagery.grid import Grid, shrink_at
from ..imagery.ground import parse_crs, reproject_shapes
from ..imagery.reader import Reader
from ..imagery.scene import Scene
from ..labels import layers
from ..monitor import Monitor
from ..prediction import instances
from . import windows
lazy from ...models import pretrained, sam
lazy from .. import devices
lazy from ..training import starting

PROMPTS_AT_ONCE = 4
#: An outline may pass its box by this share of the box's side, since drawn boxes are often tight.
OVERHANG = 0.06


def run(job: Outline, monitor: Monitor) -> Outlined:
    tables.driver(Path(job.output))
    outputs.check([job.output], job.overwrite, [job.input.path, job.objects.path])
    scene = _open(job)
    table = layers.read_file(job.objects, "OBJECTS")
    shapes, rows = layers.placed(table, scene, "OBJECTS")
    if job.crs and scene.crs is None:
        raise OptionError(f"{scene.name} has no CRS, so results can't be put in another. Leave CRS empty.")
    kinds = set(shapely.get_dimensions(shapes[rows]).tolist())
    if len(kinds) > 1:
        raise LabelError("Some OBJECTS are points and some are polygons. Outline each kind in a run of its own.")

    outlines, fits = np.full(len(table), None), np.full(len(table), np.nan)
    if len(rows):
        outlines[rows], fits[rows] = _outlines(job, scene, shapes[rows], kinds == {0}, monitor)
    failed = shapely.is_missing(outlines) | shapely.is_empty(outlines)
    if failed.any():
        monitor.warn(
            f"{failed.sum()} of {len(table)} objects have no outline, since they lie off this raster or nothing stands "
            "out there. Their fit is empty. Boxes keep their shape, and points have none."
        )
    fits[failed] = np.nan
    outlines[failed] = np.where(shapely.get_dimensions(shapes[failed]) == 2, shapes[failed], None)

    areas = np.full(len(table), np.nan)
    if not failed.all():
        metres = scene.metres_per_unit(boxes.centres(shapely.bounds(outlines[~failed])))
        areas[~failed] = shapely.area(outlines[~failed]) * (np.nan if metres is None else metres.prod(1))
    added = {"area_m2": areas.round(4), "diameter_m": (2 * np.sqrt(areas / np.pi)).round(3), "fit": fits.round(3)}
    crs = parse_crs(job.crs) if job.crs else scene.crs
    monitor.check()
    with outputs.whole(Path(job.output)) as path:
        tables.copy_features(job.objects, path, reproject_shapes(outlines, scene.crs, crs), added, crs)
    return Outlined(job.output, int((~failed).sum()))


def _open(job: Outline) -> Scene:
    scene = Scene.open(job.input, job.bands, job.pixel_size)
    if len(scene.bands) == 1:
        return scene
    if not set(RGB) <= scene.bands.keys():
        raise ImageryError(f"{scene.name} has no red, green and blue bands by name. Give three in BANDS, as in 3,2,1.")
    return scene.with_roles(RGB)


def _outlines(job: Outline, scene: Scene, shapes: Array, points: bool, monitor: Monitor) -> tuple[Array, Array]:
    """In map units, with SAM's guess of each one's IoU."""
    bounds = shapely.bounds(shapes)
    grid = Grid.of(
        scene, shrink_at(scene, job.resolution) if job.resolution else 1, shapely.box(*shapely.total_bounds(shapes))
    )
    groups = list(windows.groups(bounds, grid, scene.footprint, fixed=points or bool(job.resolution)))
    monitor.log(f"Outlining {len(shapes)} objects in {len(groups)} windows of {scene.name}.")
    scaling = units.scaling(scene, *units.describe([scene]))
    network = sam.Sam(pretrained.read(starting.fetch(catalogue.SAM, monitor))).to(devices.choose(job.device, monitor))

    outlines, fits = np.full(len(shapes), None), np.zeros(len(shapes))
    with Reader(scene) as reader:
        for group in monitor.track(groups, len(groups), "Outlining"):
            pixels, to_map = reader.read(group.grid, group.window), group.grid.of_window(group.window)
            image = torch.from_numpy(scaling(pixels)).clamp(max=1).expand(3, -1, -1)
            prompts = boxes.transformed(~to_map, bounds[group.rows]).clip(0, windows.SIDE_PX)
            while True:
                try:
                    found, fits[group.rows] = _in_window(network, image, prompts, points, monitor)
                    break
                except devices.FAILURES as error:
                    network.to(devices.fall_back(network.device, error, monitor))
            x, y = boxes.centres(prompts).astype(int).clip(max=windows.SIDE_PX - 1).T
            found = shapely.intersection(boxes.moved(to_map, found), scene.footprint)
            outlines[group.rows] = [
                instances.largest(shape) if valid and shape.area else None
                for shape, valid in zip(found, pixels.valid[y, x], strict=True)
            ]
    return outlines, fits


def _in_window(
    network: sam.Sam, image: torch.Tensor, prompts: Array, points: bool, monitor: Monitor
) -> tuple[Array, Array]:
    reach = np.tile(boxes.sides(prompts) * OVERHANG + 1, 2) + points * windows.SIDE_PX
    limits = (prompts + reach * (-1, -1, 1, 1)).clip(0, windows.SIDE_PX)
    found, fits = [], list[float]()
    with torch.inference_mode(), devices.autocast(network):
        encoded = network.encode(image.to(network.device))
        for batch in torch.from_numpy(prompts[:, : 2 if points else 4]).float().split(PROMPTS_AT_ONCE):
            monitor.check()
            logits, scores = network.masks(encoded, batch.to(network.device))
            own = limits[len(fits) : len(fits) + len(batch)]
            found += list(instances.outlines(own, np.eye(len(batch), dtype="f"), logits.cpu().numpy(), image.shape[1:]))
            fits += scores.tolist()
    # Without the pixels' steps, or holes where a roof has a skylight.
    solid = [shapely.Polygon(shape.exterior) for shape in found]
    return shapely.simplify(solid, 1), np.array(fits)
