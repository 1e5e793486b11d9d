"""Downloaded products as reflectance."""

import shutil
import tarfile

import numpy as np
import pytest
import rasterio
from affine import Affine
from files import save_raster
from real import real

import orthoscout
from orthoscout import jobs
from orthoscout.engine.imagery.scene import Scene

NAME = "LC08_L2SP_008059_20191201_20200825_02_T1"
ROLES = ("blue", "green", "red", "nir", "swir1", "swir2")


def reflectance(path):
    with rasterio.open(path) as file:
        return file.read(masked=True) * np.array(file.scales)[:, None, None]


def band(folder, ending):
    with rasterio.open(folder / f"{NAME}_{ending}.TIF") as file:
        return file.read(1)


@pytest.fixture
def landsat(tmp_path):
    return shutil.copytree(real("landsat-product"), tmp_path / "продукт 1", copy_function=shutil.copyfile)


@pytest.mark.parametrize("form", ["folder", "tar", "gztar", "zip", "txt", "json", "xml"])
def test_landsat_agrees_with_its_own_files(form, landsat, tmp_path):
    given = landsat if form == "folder" else landsat / f"{NAME}_MTL.{form}"
    if form in {"tar", "gztar", "zip"}:
        given = shutil.make_archive(tmp_path / "download", form, landsat)
    result = orthoscout.stack_bands(given, output=tmp_path / "stack.tif")
    numbers = np.stack([band(landsat, f"SR_B{n}") for n in range(2, 8)])
    usable = (band(landsat, "QA_PIXEL") & 31 == 0) & numbers.all(0)
    found = reflectance(result.output)
    assert (~found.mask == usable).all()
    np.testing.assert_allclose(found.data[:, usable], numbers[:, usable] * 2.75e-5 - 0.2, rtol=0, atol=5.1e-5)
    scene = Scene.open(jobs.Raster(result.output))
    assert (scene.date, tuple(scene.bands)) == ("2019-12-01", ROLES)
    imaged = (band(landsat, "QA_PIXEL") & 1 == 0).mean()
    assert scene.imaged.area / scene.footprint.area == pytest.approx(imaged, abs=0.01)


def test_landsat_5_numbers_its_bands_one_lower(landsat, tmp_path):
    metadata = landsat / f"{NAME}_MTL.txt"
    metadata.write_text(metadata.read_text().replace("LANDSAT_8", "LANDSAT_5"))
    found = reflectance(orthoscout.stack_bands(metadata, output=tmp_path / "stack.tif").output)
    assert np.abs(found[2] - (band(landsat, "SR_B3") * 2.75e-5 - 0.2)).max() < 5.1e-5


def test_virtual_raster_of_raw_bands_is_calibrated_by_its_product(landsat):
    sources = "".join(
        f'<VRTRasterBand dataType="UInt16" band="{n}"><SimpleSource><SourceFilename relativeToVRT="1">'
        f"{NAME}_SR_B{number}.TIF</SourceFilename></SimpleSource></VRTRasterBand>"
        for n, number in enumerate((5, 4, 2), 1)
    )
    (landsat / "raw.vrt").write_text(f'<VRTDataset rasterXSize="512" rasterYSize="512">{sources}</VRTDataset>')
    scene = Scene.open(jobs.Raster(str(landsat / "raw.vrt")))
    assert (scene.bands, scene.calibration) == ({"nir": 1, "red": 2, "blue": 3}, ((2.75e-5, -0.2),) * 3)


def sentinel(folder, baseline="05.00", west=600_000, crs="EPSG:32631", date="2018-06-30", number=1500, scl=4):
    """A product whose B02 is `number` and whose later bands are 100 more each, with a cloud in its north-west."""
    images = folder / "GRANULE" / "L2A_T31" / "IMG_DATA"
    codes = np.full((1, 30, 30), scl, "uint8")
    codes[0, :10, :5], codes[0, :10, 5:10] = 9, 3
    files = {"SCL_20m": codes}
    for n, name in enumerate(("B02_10m", "B03_10m", "B04_10m", "B08_10m", "B11_20m", "B12_20m")):
        files[name] = np.full((1, *[600 // int(name[-3:-1])] * 2), number + 100 * n, "uint16")
    for name, image in files.items():
        metres = int(name[-3:-1])
        (images / f"R{metres}m").mkdir(parents=True, exist_ok=True)
        place = {"crs": crs, "transform": Affine(metres, 0, west, 0, -metres, 5_600_000)}
        save_raster(
            images / f"R{metres}m" / f"T31_{name}.jp2",
            image,
            driver="JP2OpenJPEG",
            reversible="yes",
            quality=100,
            **place,
        )
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{n}">-1000</BOA_ADD_OFFSET>' for n in range(13) if baseline >= "04")
    (folder / "MTD_MSIL2A.xml").write_text(
        f'<n1:Level-2A_User_Product xmlns:n1="urn:x"><n1:General_Info><PRODUCT_URI>{folder.name}</PRODUCT_URI>'
        f"<PRODUCT_START_TIME>{date}T10:50:21.024Z</PRODUCT_START_TIME><PROCESSING_BASELINE>{baseline}"
        f'</PROCESSING_BASELINE><BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>{offsets}'
        "</n1:General_Info></n1:Level-2A_User_Product>"
    )
    return folder


@pytest.mark.parametrize(("baseline", "blue"), [("02.08", 0.15), ("05.00", 0.05)])
def test_sentinel_offset_goes_by_baseline_and_not_date(baseline, blue, tmp_path):
    sentinel(tmp_path / "S2A.SAFE", baseline)
    archive = shutil.make_archive(tmp_path / "S2A", "zip", tmp_path, "S2A.SAFE")
    found = reflectance(orthoscout.stack_bands(archive, output=tmp_path / "stack.tif").output)
    assert found[:, 40, 40].tolist() == pytest.approx(blue + np.arange(6) / 100)
    assert (found.shape, found.mask[0].sum(), found.mask[:, :20, :20].all()) == ((6, 60, 60), 400, True)


def test_mosaic_fills_cloud_from_the_next_product_and_extent_clips(tmp_path):
    both = [sentinel(tmp_path / "a"), sentinel(tmp_path / "b", west=599_700, number=2500)]
    found = reflectance(orthoscout.stack_bands(both, output=tmp_path / "all.tif").output)[0]
    assert found.shape == (60, 90)
    assert [found[5, 5], *found[5, [25, 35, 55, 85]].round(4)] == [np.ma.masked, 0.15, 0.15, 0.05, 0.05]
    part = orthoscout.stack_bands(both, extent=(600_105, 5_599_500, 600_400, 5_599_700), output=tmp_path / "part.tif")
    with rasterio.open(part.output) as file:
        assert file.bounds == (600_100, 5_599_500, 600_400, 5_599_700)


def test_bad_products_are_refused_by_cause(landsat, tmp_path):
    def refused(given, message, **options):
        with pytest.raises(jobs.ImageryError, match=message):
            orthoscout.stack_bands(given, output=tmp_path / "out" / "stack.tif", **options)
        assert not list(tmp_path.glob("out/*"))

    refused(sentinel(tmp_path / "cloudy", scl=8), "wholly cloud")
    refused([tmp_path / "cloudy", sentinel(tmp_path / "later", date="2018-07-05")], "different dates")
    refused(landsat, "EXTENT and the product don't overlap", extent=(0, 0, 1, 1))
    with tarfile.open(tmp_path / "half.tar", "w") as archive:
        archive.add(landsat, "")
    (tmp_path / "half.tar").write_bytes((tmp_path / "half.tar").read_bytes()[:900_000])
    refused(tmp_path / "half.tar", "download it again")
    metadata = landsat / f"{NAME}_MTL.txt"
    metadata.write_text(metadata.read_text().replace('"L2SP"', '"L1TP"'))
    refused(metadata, "Level 1 product")
    (landsat / f"{NAME}_SR_B4.TIF").unlink()
    refused(landsat / f"{NAME}_MTL.xml", r"lacks its red band.*SR_B4")
