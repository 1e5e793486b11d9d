"""Refusing imagery of another place, season or look than a narrow model knows."""

import numpy as np
import shapely

from ...jobs import ImageryError
from ...models.card import Card
from . import units
from .ground import WGS84, reproject_shapes
from .scene import Scene

#: How far a band's mean may lie from the model's, in the model's standard deviations.
MAX_DEVIATIONS = 1.5


def check(scene: Scene, card: Card) -> None:
    if not (card.place or card.season):
        return
    fault = None
    ground = reproject_shapes(scene.footprint, scene.crs, WGS84)
    if card.place and scene.pixel_size and scene.crs and not ground.intersects(shapely.box(*card.place)):
        fault = "lies elsewhere"
    elif card.season and scene.date and not card.season[0] <= scene.date[5:] <= card.season[-1]:
        fault = f"is of {scene.date}, another time of year"
    elif (means := units.means(scene, card.bands, card.eight_bit)) is not None:
        usual, deviation = np.array([(band.mean, band.deviation) for band in card.bands]).T
        if (np.abs(means - usual) > MAX_DEVIATIONS * deviation).any():
            fault = "has quite other colours"
    if fault:
        raise ImageryError(
            f"{scene.name} {fault}, so this model would map it wrongly. {card.description} "
            "Train a model on your own imagery, which takes a few minutes."
        )
