"""The one label table, which every source of labels or areas is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from rasterio.crs import CRS

from ..boxes import Array
from ..imagery.ground import reproject_shapes
from ..imagery.scene import Scene


@dataclass(frozen=True)
class Table:
    """Arrays (N,), as they were drawn: nothing is repaired yet."""

    shapes: Array
    #: A class or a zone for each shape, or None where it was left empty.
    names: Array
    #: The raster that each shape belongs to, or None for all of them.
    sources: Array
    crs: CRS | None = None
    #: Further columns, where the source has them.
    more: Mapping[str, Array] = field(default_factory=dict)
    #: A doubt to pass on to the user.
    hint: str = ""

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, index: Array | slice) -> Table:
        more = {name: column[index] for name, column in self.more.items()}
        return replace(self, shapes=self.shapes[index], names=self.names[index], sources=self.sources[index], more=more)

    @classmethod
    def join(cls, tables: Sequence[Table]) -> Table:
        """Of tables in one CRS. A further column is kept if all have it."""
        shared = set.intersection(*(set(table.more) for table in tables))
        columns = {
            name: np.concatenate([getattr(one, name) for one in tables]) for name in ("shapes", "names", "sources")
        }
        more = {name: np.concatenate([table.more[name] for table in tables]) for name in shared}
        return cls(**columns, crs=tables[0].crs, more=more, hint=tables[0].hint)

    def on(self, scene: Scene) -> Table:
        """The rows that belong to `scene`, in its map units."""
        mine = {source: source is None or scene.answers_to(source) for source in set(self.sources)}
        rows = self[np.array([mine[source] for source in self.sources], bool)]
        return replace(rows, shapes=reproject_shapes(rows.shapes, self.crs, scene.crs), crs=scene.crs)


def polygonal(shapes: Array) -> Array:
    """Each shape as a valid polygon or multipolygon, which is empty where it has no area."""
    repaired = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    for index in np.flatnonzero(shapely.get_type_id(repaired) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(repaired[index])
        repaired[index] = shapely.union_all(parts[shapely.area(parts) > 0])
    return np.where(shapely.area(repaired) > 0, repaired, shapely.Polygon())
