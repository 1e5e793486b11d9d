"""Properties of stitching blocks into polygons."""

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import shapes

from orthoscout.engine.imagery.grid import Window
from orthoscout.engine.prediction import classifying
from orthoscout.engine.prediction.classifying import CERTAIN, NODATA, Block
from orthoscout.engine.prediction.polygons import Regions, Stitcher

maps = st.tuples(st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(3, 30))


def random_map(seed, grain):
    values = np.random.default_rng(seed).choice([0, 1, 2, NODATA], (24, 24), p=[0.2, 0.55, 0.2, 0.05])
    return values.astype("uint8").repeat(grain, 0).repeat(grain, 1)[:24, :24]


def stitched(classes, side, tolerance=0):
    stitcher, found = Stitcher(tolerance), []
    scores = np.tile(np.arange(24, dtype="uint8") * 10, (24, 1))
    for top in range(0, 24, side):
        for left in range(0, 24, side):
            window = Window(left, top, min(left + side, 24), min(top + side, 24))
            part = np.s_[top : top + side, left : left + side]
            if (classes[part] != NODATA).any():
                found.append(stitcher.add(Block(window, classes[part].copy(), scores[part])))
    return Regions.join([*found, stitcher.finish()])


@given(maps)
def test_blocks_give_the_polygons_of_the_whole_map(case):
    classes = random_map(*case[:2])
    found = stitched(classes, case[2])
    expected = [(shapely.geometry.shape(shape), value) for shape, value in shapes(classes, np.isin(classes, (1, 2)))]
    assert len(found) == len(expected)
    for shape, value in expected:
        [index] = np.flatnonzero(shapely.equals(found.shapes, shape))
        assert found.classes[index] == value - 1
        assert np.isclose(found.scores[index], (shape.centroid.x - 0.5) * 10 / CERTAIN)
    assert (shapely.is_valid(found.shapes) & (shapely.get_type_id(found.shapes) == shapely.GeometryType.POLYGON)).all()
    assert shapely.coverage_is_valid(found.shapes)


@given(maps, st.floats(0.5, 4))
def test_simplified_neighbours_share_their_edges(case, tolerance):
    classes = random_map(*case[:2]) % 2 + 1
    found = stitched(classes, case[2], tolerance)
    assert shapely.is_valid(found.shapes).all()
    assert shapely.coverage_is_valid(found.shapes)
    assert np.isclose(shapely.area(found.shapes).sum(), 24 * 24)


def test_touching_objects_are_parted_along_their_outline():
    classes, outlines = np.zeros((40, 60), "uint8"), np.ones((40, 60), "float32")
    classes[5:35, 5:55] = 1
    outlines[7:33, 7:28] = outlines[7:33, 32:53] = 0
    classifying.split_touching(classes, outlines)
    areas = [shapely.geometry.shape(shape).area for shape, _ in shapes(classes, classes > 0)]
    assert sorted(areas) == [24 * 30, 25 * 30]
