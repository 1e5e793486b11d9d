"""Earlier decisions in a new layer of results, so that nobody is asked about an object twice."""

import numpy as np
import shapely

from ...jobs import ADDED, REVIEW_FIELD, Detect
from ...models.card import Card
from .. import boxes
from ..boxes import Objects
from ..imagery.scene import Scene
from ..labels import decisions
from ..labels.classes import fold
from ..labels.table import Table
from . import features, measures
from .places import Place

#: A result is one that was decided if it overlaps an accepted one this much, or a rejected one this much.
#: The second is higher, so that a good box gets its chance after a poor one was rejected.
SAME_IOU = 0.3, 0.6
#: For points, as a share of the side of the box that stands for one.
POINT_REACH = 0.5


class Carried:
    def __init__(self, job: Detect, scene: Scene, card: Card) -> None:
        self._scene, self._card = scene, card
        self._tables: list[Table] = []
        if job.reviewed:
            [decided] = decisions.read([job.reviewed], [scene])
            self._tables = [
                one[shapely.is_valid(one.shapes) & ~shapely.is_empty(one.shapes)]
                for one in (decided.right, decided.wrong)
            ]

    @property
    def rejected(self) -> int:
        return sum(map(len, self._tables[1:]))

    def without(self, objects: Objects) -> Objects:
        """Those that no decision covers."""
        kept = np.ones(len(objects), bool)
        for table, least in zip(self._tables, SAME_IOU, strict=False):
            i, j, iou = objects.overlaps(_as_objects(table))
            if self._card.points:
                offsets = boxes.centres(objects.boxes[i]) - boxes.centres(shapely.bounds(table.shapes[j]))
                iou = (np.abs(offsets) <= POINT_REACH * boxes.sides(objects.boxes[i])).all(1)
            kept[i[iou > least]] = False
        return objects[kept]

    def write(self, place: Place, writer: features.Writer) -> None:
        """All are written, wherever they lie. Those that are right are counted too."""
        numbers = {fold(name): number for number, name in enumerate(self._card.class_names)}
        for table in filter(len, self._tables):
            objects = _as_objects(table)
            objects.classes[:] = [numbers.get(fold(name or ""), -1) for name in table.names]
            if table is self._tables[0]:
                place.zones.count(objects[objects.classes >= 0])
            solid = (shapely.area(table.shapes) > 0).all()
            sizes = measures.of(objects, self._scene, False)[1] if solid else measures.unknown(len(table))
            columns = {"class": table.names, REVIEW_FIELD: table.more["review"], **sizes}
            writer.add(place, table.shapes, objects.classes, objects.scores, place.zones.names_at(objects), **columns)


def _as_objects(table: Table) -> Objects:
    scores = np.where(table.more["review"] == ADDED, np.nan, table.more["score"])
    return Objects(shapely.bounds(table.shapes).reshape(-1, 4), np.zeros(len(table), int), scores, table.shapes)
