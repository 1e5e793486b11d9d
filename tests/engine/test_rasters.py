"""The same ground gives the same objects, however it was saved."""

import zipfile

import numpy as np
import painting
import pytest
import rasterio.shutil
import rasterio.warp
from affine import Affine
from files import TRANSFORM, read_layer, save_raster
from painting import CRS, NORTH, PIXEL, WEST, assert_same
from rasterio.control import GroundControlPoint
from rasterio.enums import Resampling

from orthoscout import jobs

IMAGE, IN_PIXELS = painting.scene(2, 361, 453)
OBJECTS = painting.on_map(IN_PIXELS)
HEIGHT, WIDTH = IMAGE.shape[1:]
TOLERANCE_M = 1.25
CORNERS = [(0, 0), (0, WIDTH), (HEIGHT, 0), (HEIGHT, WIDTH)]

SAVED = {
    "plain": (IMAGE, {}),
    "cog": (IMAGE, {"driver": "COG", "blocksize": 128}),
    "jpeg 2000": (IMAGE, {"driver": "JP2OpenJPEG", "quality": 100}),
    "south up": (IMAGE[:, ::-1], {"transform": Affine(PIXEL, 0, WEST, 0, PIXEL, NORTH - HEIGHT * PIXEL)}),
    "transposed": (IMAGE.transpose(0, 2, 1), {"transform": Affine(0, PIXEL, WEST, -PIXEL, 0, NORTH)}),
    "finer": (IMAGE.repeat(5, 1).repeat(5, 2), {"transform": TRANSFORM @ Affine.scale(0.2)}),
    "oblong pixels": (IMAGE.repeat(3, 2), {"transform": TRANSFORM @ Affine.scale(1 / 3, 1)}),
    "control points": (
        IMAGE,
        {"transform": None, "gcps": [GroundControlPoint(r, c, *TRANSFORM @ (c, r)) for r, c in CORNERS]},
    ),
    "16-bit": (IMAGE.astype("uint16") * 257, {}),
    "16-bit, unstretched": (IMAGE.astype("uint16"), {}),
    "float to 1": (IMAGE.astype("float32") / 255, {}),
    "scale and offset": (IMAGE.astype("int16") * 10 + 500, {"attributes": {"scales": [0.1] * 3, "offsets": [-50] * 3}}),
    "bgr": (IMAGE[::-1], {"attributes": {"descriptions": ["Blue", "Green", "Red"]}}),
    "rgba": (np.vstack([IMAGE, np.full_like(IMAGE[:1], 255)]), {"photometric": "rgb", "alpha": "yes"}),
    "infrared tagged as alpha": (np.vstack([IMAGE, IMAGE[:1] % 7 * 30]), {"photometric": "rgb", "alpha": "yes"}),
    "no-data that objects have": (np.where(IMAGE == 235, np.uint8(255), IMAGE), {"nodata": 255}),
}


@pytest.mark.parametrize("how", SAVED)
def test_objects_come_back_where_they_were_painted(how, detect, tmp_path):
    image, profile = SAVED[how]
    assert_same(detect(save_raster(tmp_path / "scene.tif", image, **profile)), OBJECTS, TOLERANCE_M)


def test_paletted(detect, tmp_path):
    colours, indexes = np.unique(IMAGE.reshape(3, -1) // 12 * 12, axis=1, return_inverse=True)
    path = save_raster(tmp_path / "scene.tif", indexes.astype("uint8").reshape(1, HEIGHT, WIDTH))
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, dict(enumerate(map(tuple, colours.T.tolist()))))
    assert_same(detect(path), OBJECTS, TOLERANCE_M)


@pytest.mark.parametrize("driver", ["VRT", "GPKG", "PNG", "zip"])
def test_other_containers(driver, detect, tmp_path):
    plain, path = save_raster(tmp_path / "plain.tif", IMAGE), tmp_path / f"съёмка 1.{driver.lower()}"
    if driver == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(plain, "in.tif")
        path = f"/vsizip/{path}/in.tif"
    else:
        rasterio.shutil.copy(plain, path, driver)
    assert_same(detect(path), OBJECTS, TOLERANCE_M)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:3338", "EPSG:2230"])
def test_sizes_are_true_metres_in_any_crs(crs, detect, tmp_path):
    own = "EPSG:32611" if crs == "EPSG:2230" else "EPSG:32605"
    north = 3_700_000 if crs == "EPSG:2230" else 6_650_000
    source = {"src_transform": Affine(PIXEL, 0, WEST, 0, -PIXEL, north), "src_crs": own}
    image, transform = rasterio.warp.reproject(IMAGE, **source, dst_crs=crs, resampling=Resampling.bilinear)
    found = detect(save_raster(tmp_path / "scene.tif", image, crs=crs, transform=transform), crs=own)
    shift = np.array([0, north - NORTH] * 2)
    assert_same(found, [(kind, box + shift) for kind, box in OBJECTS], TOLERANCE_M)
    painted = np.mean([box[2] - box[0] for _, box in OBJECTS])
    assert np.sqrt(read_layer(tmp_path / "found.gpkg")["area_m2"]).mean() == pytest.approx(painted, rel=0.06)


def test_rotated_transform(detect, tmp_path):
    turned = Affine.translation(WEST - 60, NORTH + 10) @ Affine.rotation(15) @ Affine.scale(PIXEL, -PIXEL)
    image = np.zeros((3, 700, 700), "uint8")
    source = {"src_transform": TRANSFORM, "src_crs": CRS, "resampling": Resampling.bilinear}
    rasterio.warp.reproject(IMAGE, image, **source, dst_transform=turned @ Affine.translation(-50, 0), dst_crs=CRS)
    path = save_raster(tmp_path / "scene.tif", image, transform=turned @ Affine.translation(-50, 0))
    assert_same(detect(path), OBJECTS, TOLERANCE_M)


def test_plain_picture_lies_as_qgis_draws_it(detect, tmp_path):
    path = save_raster(tmp_path / "scene.png", IMAGE, driver="PNG", crs=None, transform=None)
    assert_same(detect(path), [(kind, (a, -d, c, -b)) for kind, (a, b, c, d) in IN_PIXELS], 2.5)


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"), [("uint8", 0, None), ("uint8", 255, 255), ("float32", np.nan, None)]
)
def test_missing_ground_holds_no_objects_and_is_not_seen(dtype, fill, nodata, detect, tmp_path):
    image = IMAGE.astype(dtype)
    image[:, :, 270:] = fill
    found = detect(save_raster(tmp_path / "scene.tif", image, nodata=nodata), output_counts=tmp_path / "counts.gpkg")
    assert_same(found, [one for one in OBJECTS if one[1][0] < WEST + 270 * PIXEL], TOLERANCE_M)
    assert read_layer(tmp_path / "counts.gpkg")["seen"] == pytest.approx(270 / WIDTH, abs=0.01)


def test_raster_smaller_than_a_window(detect, tmp_path):
    assert_same(detect(save_raster(tmp_path / "scene.tif", IMAGE[:, :90, :91])), OBJECTS[:1], TOLERANCE_M)


def test_bands_given_by_number(detect, tmp_path):
    path = save_raster(tmp_path / "scene.tif", IMAGE[[0, 0, 2, 1, 0]], photometric="minisblack")
    with pytest.raises(jobs.ImageryError, match=r"needs the bands red, green, blue.*BANDS"):
        detect(path)
    assert_same(detect(path, bands="5,4,3"), OBJECTS, TOLERANCE_M)


@pytest.mark.parametrize(
    ("image", "profile", "message"),
    [
        (IMAGE[:1], {}, "has gray, and no red"),
        (IMAGE.astype("uint16") * 11 + 3, {}, "other units"),
        (IMAGE, {"transform": TRANSFORM @ Affine.scale(20)}, "pixels of 10 m"),
    ],
)
def test_unfit_imagery_is_refused_by_name(image, profile, message, detect, tmp_path):
    with pytest.raises(jobs.ImageryError, match=message):
        detect(save_raster(tmp_path / "scene.tif", image, **profile))
    assert [path.name for path in tmp_path.iterdir()] == ["scene.tif"]


@pytest.mark.parametrize("driver", ["GTiff", "JPEG", "PNG"])
def test_truncated_file_is_an_error_and_not_empty_ground(driver, detect, tmp_path):
    path = save_raster(tmp_path / "scene.img", IMAGE, driver=driver)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(jobs.ImageryError, match=r"scene\.img can't be"):
        detect(path)
