"""Oriented boxes, from labels to measures and scores."""

import cv2
import numpy as np
import painting
import pytest
import rasterio.warp
import shapely
from affine import Affine
from files import TRANSFORM, read_layer, save_layer, save_raster
from hypothesis import given
from hypothesis import strategies as st
from real import real
from shapely import affinity

import orthoscout
from orthoscout import jobs
from orthoscout.engine import boxes, rotated
from orthoscout.engine.boxes import Objects
from orthoscout.engine.imagery.scene import Scene
from orthoscout.engine.labels import objects
from orthoscout.engine.monitor import Monitor
from orthoscout.engine.prediction import measures

LENGTH_PX, WIDTH_PX = 56, 14


def harbour(seed):
    """Ships moored in threes, 2 px apart, and their rectangles on the map."""
    rng = np.random.default_rng(seed)
    image, ships = painting.ground(660, 660, rng).transpose(1, 2, 0).copy(), []
    for x, y in np.mgrid[55:660:110, 55:660:110].reshape(2, -1).T + rng.uniform(-12, 12, (36, 2)):
        degrees = rng.uniform(0, 180)
        for offset in np.array([-1, 0, 1]) * (WIDTH_PX + 2):
            ship = shapely.box(
                x - LENGTH_PX / 2, y + offset - WIDTH_PX / 2, x + LENGTH_PX / 2, y + offset + WIDTH_PX / 2
            )
            ships.append(affinity.rotate(ship, degrees, (x, y)))
            points = ((shapely.get_coordinates(ships[-1]) - 0.5) * 16).astype(np.int32)
            cv2.fillPoly(image, [points], rng.uniform(190, 255, 3).tolist(), cv2.LINE_AA, 4)
    return image.transpose(2, 0, 1), [("ship", ship) for ship in boxes.moved(TRANSFORM, np.array(ships))]


def test_moored_ships_stay_apart(tmp_path):
    files = []
    for seed in (1, 2):
        image, ships = harbour(seed)
        files.append((save_raster(tmp_path / f"{seed}.tif", image), save_layer(tmp_path / f"{seed}.gpkg", ships)))
    model = orthoscout.train_detector(*files[0], output=tmp_path / "ships.orthoscout", epochs=25).model
    found = orthoscout.detect(files[1][0], model, output=tmp_path / "found.gpkg", crs="EPSG:4326").output
    result = orthoscout.evaluate(found, files[1][1])
    assert result.compared == "oriented"
    assert result.scores[0].f1 > 0.95
    layer = read_layer(found)
    sides = np.median([layer["length_m"], layer["width_m"]], axis=1)
    np.testing.assert_allclose(sides, np.multiply((LENGTH_PX, WIDTH_PX), painting.PIXEL), rtol=0.15)


@pytest.mark.parametrize(
    ("crs", "pixel"),
    [("EPSG:32633", (1, 1)), ("EPSG:4326", (2e-5, 1e-5)), ("EPSG:3857", (1, 1)), ("EPSG:3413", (1, 1))],
)
def test_sizes_and_azimuth_are_true_in_any_crs(tmp_path, crs, pixel):
    """A ship of 100 by 20 m at 30 degrees, far from each projection's central meridian."""
    local = "+proj=aeqd +lon_0=20 +lat_0=70 +datum=WGS84"
    ring = shapely.get_coordinates(affinity.rotate(shapely.box(-10, -50, 10, 50), -30))
    ship = shapely.Polygon(np.column_stack(rasterio.warp.transform(local, crs, *ring.T)))
    transform = Affine.translation(*ship.centroid.coords[0]) @ Affine.scale(pixel[0], -pixel[1])
    raster = save_raster(tmp_path / "in.tif", np.ones((1, 8, 8), np.uint8), crs=crs, transform=transform)
    found = Objects(np.empty((1, 4)), np.zeros(1, int), np.ones(1)).with_shapes(np.array([ship]))
    [shape], columns = measures.of(found, Scene.open(jobs.Raster(str(raster))), oriented=True)
    measured = [columns[name][0] for name in ("length_m", "width_m", "area_m2", "azimuth")]
    np.testing.assert_allclose(measured, (100, 20, 2000, 30), rtol=3e-3)
    assert shape.symmetric_difference(ship).area < 0.01 * ship.area


def test_evaluate_goes_by_rotated_overlap(tmp_path):
    """The two diagonals of a square have the same upright box."""
    bars = [affinity.rotate(shapely.box(100 * n, 0, 100 * n + 60, 10), 35 + 10 * n) for n in range(3)]
    crossed = [affinity.scale(bars[0], -1, 1), *bars[1:]]
    layers = [
        save_layer(tmp_path / f"{n}.gpkg", [("ship", one) for one in side]) for n, side in enumerate((crossed, bars))
    ]
    assert orthoscout.evaluate(*layers).scores[0].hits == 2
    assert orthoscout.evaluate(*layers, compare="boxes").scores[0].hits == 3


def test_dota_files_give_oriented_labels():
    labels = objects.load(jobs.TrainDetector(dataset=str(real("dota")), output=""), None, Monitor())
    assert labels.oriented


@given(st.floats(-3, 3), st.floats(5, 90), st.floats(1, 4.9))
def test_a_rectangle_survives_its_corners(angle, length, width):
    wanted = affinity.rotate(shapely.box(7, 9, 7 + length, 9 + width), angle, use_radians=True)
    unturned, angles = rotated.frames(rotated.corners(np.array([wanted])))
    np.testing.assert_allclose(boxes.sides(unturned), [(length, width)], rtol=1e-6)
    assert rotated.polygons(unturned, angles)[0].hausdorff_distance(wanted) < 1e-5
