"""Training segmenters, and mapping with them."""

import http.server
import re
import threading
from pathlib import Path

import distributed
import numpy as np
import painting
import pytest
import rasterio
import rasterio.warp
import shapely
from affine import Affine
from files import read_layer, save_layer, save_raster
from painting import CRS, NORTH, WEST
from real import real

import orthoscout
from orthoscout import jobs
from orthoscout.engine.labels import masks
from orthoscout.engine.monitor import Monitor
from orthoscout.models import card as model_file

GRID = Affine(30, 0, WEST, 0, -30, NORTH)
#: The central meridian of a UTM zone is drawn this much too short.
UTM_SCALE = 0.9996
HECTARES_A_PIXEL = 0.09 / UTM_SCALE**2


def satellite(path, image, scale=1e-4, **profile):
    attributes = {"descriptions": ["blue", "green", "red", "nir"], "scales": [scale] * 4}
    return save_raster(path, image, attributes, **{"transform": GRID, "nodata": -9999} | profile)


def in_albers(path, codes):
    source = {"src_transform": GRID, "src_crs": CRS}
    moved, transform = rasterio.warp.reproject(codes[None], **source, dst_crs="EPSG:5070", dst_resolution=10)
    return save_raster(path, moved, crs="EPSG:5070", transform=transform)


def classes_of(path):
    with rasterio.open(path) as file:
        return file.read(1)


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    """Learned from labels in another CRS and resolution, on imagery with a hole."""
    folder = tmp_path_factory.mktemp("crops")
    image, codes = painting.fields(1)
    image[:, 100:180, 100:200] = -9999
    settings = {
        "classes": "wheat=winter_wheat;corn=1",
        "despeckle": 4,
        "epochs": 60,
        "output": folder / "crops.orthoscout",
    }
    settings["report"] = folder / "report.html"
    labels = in_albers(folder / "cdl.tif", codes)
    return orthoscout.train_segmenter(satellite(folder / "scene.tif", image), label_raster=labels, **settings).model


@pytest.fixture
def segment(crops, tmp_path):
    def run(raster, **options):
        files = {"output": tmp_path / "fields.gpkg", "output_raster": tmp_path / "classes.tif"}
        result = orthoscout.segment(raster, crops, **files, overwrite=True, **options)
        return result, classes_of(result.rasters[0]), read_layer(result.output)

    return run


IMAGE, CODES = painting.fields(2, 1000, 1100)
EXPECTED = np.select([CODES == 24, CODES == 1], [1, 2])


def test_raster_polygons_and_hectares_match_the_painted_fields(segment, tmp_path):
    image, expected = IMAGE.copy(), EXPECTED.copy()
    image[:, 200:300, 450:650], expected[200:300, 450:650] = -9999, 255
    result, classes, layer = segment(
        satellite(tmp_path / "s_2020-06-01.tif", image), output_probabilities=tmp_path / "p.tif"
    )
    assert (classes == expected).mean() > 0.99
    assert ((classes == 255) == (expected == 255)).all()
    assert shapely.is_valid(layer["shape"]).all()
    assert set(layer["date"]) == {"2020-06-01"}
    for value, row in enumerate(result.counts, 1):
        assert row.area_ha == pytest.approx((classes == value).sum() * HECTARES_A_PIXEL, rel=1e-4)
        assert row.area_ha == pytest.approx(layer["area_m2"][layer["class"] == row.class_name].sum() / 1e4)
        assert row.masked_ha == pytest.approx(20_000 * HECTARES_A_PIXEL, rel=1e-3)
    with rasterio.open(result.rasters[0]) as file, rasterio.open(tmp_path / "p.tif") as odds:
        assert (file.transform, file.nodata, file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (GRID, 255, "COG")
        assert (file.tags(1)["CLASS_1"], file.colormap(1)[1]) == ("wheat", (255, 212, 0, 255))
        assert odds.descriptions == ("wheat", "corn")
        assert (odds.read(1)[expected == 1] * odds.scales[0]).mean() > 0.8


def test_neighbours_make_one_map_and_a_far_raster_another_on_one_machine_or_a_cluster(crops, segment, tmp_path):
    _, classes, layer = segment(satellite(tmp_path / "whole.tif", IMAGE))
    (folder := tmp_path / "parts").mkdir()
    for name, left, right, shift in (("a", 0, 510, 0), ("b", 510, 1100, 510), ("far", 0, 90, 5000)):
        satellite(folder / f"{name}.tif", IMAGE[:, :, left:right], transform=GRID @ Affine.translation(shift, 0))
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for scheduler in (None, cluster.scheduler_address):
            files = {"output": tmp_path / "both.gpkg", "output_raster": folder / "map.tif", "overwrite": True}
            result = orthoscout.segment(folder, crops, scheduler=scheduler, **files)
            assert [Path(one).name for one in result.rasters] == ["map_a.tif", "map_far.tif"]
            assert (classes_of(result.rasters[0]) == classes).all()
            found = read_layer(result.output)
            assert sorted(found["area_m2"][found["source"] != "far.tif"]) == sorted(layer["area_m2"])


def test_report_says_how_good_the_model_is(crops):
    page = Path(crops).with_name("report.html").read_text(encoding="utf-8")
    assert re.search(r"Of the true wheat, (9\d|100)% is found", page)


def test_result_does_not_depend_on_where_windows_fall(segment, tmp_path):
    whole = segment(satellite(tmp_path / "whole.tif", IMAGE))[1]
    cut = satellite(tmp_path / "cut.tif", IMAGE[:, 77:, 201:], transform=GRID @ Affine.translation(201, 77))
    assert (segment(cut)[1][80:, 80:] == whole[157:, 281:]).mean() > 0.9995


def test_polygons_are_cut_at_areas(segment, tmp_path):
    zones = [("disc", shapely.Point(WEST + 9000, NORTH - 9000).buffer(4000)), ("off", (0, 0, 10, 10))]
    result, classes, layer = segment(
        satellite(tmp_path / "s.tif", IMAGE), areas=save_layer(tmp_path / "z.gpkg", zones, "name")
    )
    assert set(layer["zone"]) == {"disc"}
    assert zones[0][1].buffer(0.001).contains(shapely.union_all(layer["shape"]))
    inside = np.hypot(*np.mgrid[:1000, :1100] + 0.5 - 300) < 4000 / 30
    hectares = [(inside & (value == EXPECTED)).sum() * HECTARES_A_PIXEL for value in (1, 2)]
    assert [row.area_ha for row in result.counts] == pytest.approx([*hectares, 0, 0], rel=0.02)
    assert (classes.shape, classes[0, 0]) == ((268, 268), 255)


def test_min_area_removes_small_patches_from_raster_and_polygons(segment, tmp_path):
    raster = satellite(tmp_path / "s.tif", IMAGE)
    assert (segment(raster)[2]["area_m2"] < 600_000).sum() > 50
    _, classes, layer = segment(raster, min_area=600_000)
    assert layer["area_m2"].min() >= 600_000
    assert layer["area_m2"].sum() / 1e4 == pytest.approx(np.isin(classes, (1, 2)).sum() * HECTARES_A_PIXEL, rel=0.002)


def test_min_area_does_not_empty_small_zones(segment, tmp_path):
    zones = [(f"{x} {y}", (*GRID @ (x, y + 5), *GRID @ (x + 5, y))) for x in range(0, 50, 5) for y in range(0, 50, 5)]
    raster, areas = satellite(tmp_path / "s.tif", IMAGE[:, :50, :50]), save_layer(tmp_path / "z.gpkg", zones, "name")
    hectares = sum(row.area_ha for row in segment(raster, areas=areas, min_area=50_000)[0].counts)
    assert hectares == pytest.approx((EXPECTED[:50, :50] > 0).sum() * HECTARES_A_PIXEL, rel=0.03)


def test_more_dates_fill_clouds_even_from_another_crs(segment, tmp_path):
    cloudy = IMAGE[:, :300, :300].copy()
    cloudy[:, 100:200, 100:200] = -9999
    source = {"src_transform": GRID, "src_crs": CRS, "src_nodata": -9999, "dst_nodata": -9999}
    moved, transform = rasterio.warp.reproject(
        IMAGE[:, 50:250, 50:250], **source | {"src_transform": GRID @ Affine.translation(50, 50)}, dst_crs="EPSG:32615"
    )
    dates = [
        satellite(tmp_path / "a.tif", cloudy),
        satellite(tmp_path / "b.tif", moved, crs="EPSG:32615", transform=transform),
    ]
    assert (segment(dates)[1][100:200, 100:200] == EXPECTED[100:200, 100:200]).mean() > 0.93


@pytest.mark.parametrize(
    ("image", "scale"), [(IMAGE[:, :200, :200], 1), (IMAGE[:, :200, :200].astype("float32") / 10_000, 1)]
)
def test_reflectance_needs_no_tags(image, scale, segment, tmp_path):
    assert (segment(satellite(tmp_path / "s.tif", image, scale))[1] == EXPECTED[:200, :200]).mean() > 0.99


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (((IMAGE[:, :99, :99] / 1e4 + 0.2) / 2.75e-5).astype("uint16"), r"other units.*Stack bands"),
        (IMAGE[:, :99, :99].astype("uint16") + 1000, r"differ by an offset.*Stack bands"),
        (np.zeros((4, 99, 99), "uint16"), "no clear ground"),
    ],
)
def test_raw_numbers_and_whole_cloud_are_refused(image, message, segment, tmp_path):
    with pytest.raises(jobs.ImageryError, match=message):
        segment(satellite(tmp_path / "s.tif", image, 1, nodata=0))
    assert [path.name for path in tmp_path.iterdir()] == ["s.tif"]


def test_downloaded_product_is_mapped_as_it_is(segment):
    result, classes, _ = segment(real("landsat-product"), resolution=450)
    assert result.counts[0].date == "2019-12-01"
    assert result.counts[0].masked_ha > 3 * (classes != 255).sum() * 20


def test_unet_is_as_published_and_learns(tmp_path):
    from orthoscout.models import network

    image, codes = painting.fields(1, 200, 200)
    raster, labels = satellite(tmp_path / "s.tif", image), save_raster(tmp_path / "l.tif", codes[None], transform=GRID)
    settings = {"classes": "24", "architecture": "unet", "epochs": 70, "output": tmp_path / "m"}
    assert orthoscout.train_segmenter(raster, label_raster=labels, **settings).scores["iou"] > 0.85
    assert sum(one.numel() for one in network.build(model_file.read(tmp_path / "m")).parameters()) == 1_941_410


def test_ndvi_comes_from_true_reflectance(crops):
    import torch

    from orthoscout.models import network

    card = model_file.read(crops)
    scaled = [
        (value - band.low) / (band.high - band.low)
        for value, band in zip((0.04, 0.06, 0.05, 0.4), card.bands, strict=True)
    ]
    stretched = network.build(card).with_ndvi(torch.tensor(scaled).reshape(1, 4, 1, 1))[0, 4].item()
    assert 2 * stretched - 1 == pytest.approx(0.35 / 0.45, abs=0.005)


def test_stacked_dates_learn_a_crop_and_survive_a_cloudy_date(tmp_path):
    folder = real("seasons")
    dates = [folder / f"0000280849BAC91C_2019-{day}.tif" for day in ("07-25", "02-25", "04-21", "06-20")]
    labels = folder / "0000280849BAC91C_croptype.tif"
    model = orthoscout.train_segmenter(
        dates, label_raster=labels, classes="wheat=1110", dates="stacked", epochs=120, output=tmp_path / "m"
    ).model
    assert model_file.read(model).dates == ("2019-02-25", "2019-04-21", "2019-06-20", "2019-07-25")
    with rasterio.open(dates[2]) as source:
        image, profile = source.read(), source.profile
        image[4] = 9
        with rasterio.open(tmp_path / dates[2].name, "w", **profile) as file:
            file.descriptions = source.descriptions
            file.write(image)
    truth = classes_of(labels)
    for given in (dates, [*dates[:2], tmp_path / dates[2].name, dates[3]]):
        orthoscout.segment(given, model, output_raster=tmp_path / "c.tif", overwrite=True)
        assert (classes_of(tmp_path / "c.tif") == (truth == 1110))[truth > 0].mean() > 0.9
    autumn = [*dates[:3], folder / "0000280849BAC91C_2019-11-22.tif"]
    for given, message in ((dates[:3], "sees 4 dates at once"), (autumn, "date 4 here is 2019-11-22")):
        with pytest.raises(jobs.ImageryError, match=message):
            orthoscout.segment(given, model, output_raster=tmp_path / "other.tif")


def test_drawn_buildings_come_back_apart(tmp_path):
    def town(seed):
        random = np.random.default_rng(seed)
        image, boxes = painting.ground(400, 400, random), []
        for top, left in (np.mgrid[:5, :4].reshape(2, -1).T * (80, 100) + random.integers(5, 30, (20, 2))).tolist():
            for x, shade in zip((left, left + 30), random.permutation([170, 235]), strict=True):
                image[:, top : top + 40, x : x + 30] = shade
                boxes.append(("roof", (x, top, x + 30, top + 40)))
        return save_raster(tmp_path / f"{seed}.tif", image), painting.on_map(boxes)

    (raster, drawn), (other, expected) = town(1), town(2)
    model = orthoscout.train_segmenter(
        raster, save_layer(tmp_path / "l.gpkg", drawn), epochs=70, output=tmp_path / "m"
    ).model
    assert orthoscout.segment(other, model, output=tmp_path / "a.gpkg", min_area=10).count == 20
    apart = orthoscout.segment(other, model, output=tmp_path / "b.gpkg", min_area=10, split_touching=True).output
    # A pair that stayed whole would have an IoU of 0.5 with each half.
    score = orthoscout.evaluate(apart, save_layer(tmp_path / "t.gpkg", expected), compare="boxes", iou=0.8).scores[0]
    assert score.f1 > 0.92


@pytest.fixture
def load(tmp_path):
    def run(rows=None, raster=None, **options):
        raster = raster or satellite(tmp_path / "s_2021-05-30.tif", IMAGE[:, :300, :300])
        labels = rows and jobs.Vector(str(save_layer(tmp_path / "l.gpkg", rows)))
        job = jobs.TrainSegmenter(inputs=(jobs.Raster(str(raster)),), labels=labels, output="", **options)
        events = []
        found = masks.load(job, None, False, Monitor(events.append))
        [item] = found.items
        return item.labels.paint(item.scene, GRID, (300, 300)), found, "\n".join(event.text for event in events)

    return run


def discs(names, spacing):
    return [
        (name, shapely.Point(GRID @ (20 + n % 5 * spacing, 20 + n // 5 * spacing)).buffer(150))
        for n, name in enumerate(names)
    ]


@pytest.mark.parametrize(
    ("rows", "options", "between"),
    [
        (discs(["roof"] * 6, 14), {}, 1),
        (discs(["house", "shed"] * 10, 14), {}, 2),
        (discs(["wheat", "corn"] * 10, 60), {}, -1),
        (discs(["wheat", "not wheat"] * 10, 14), {}, -1),
        (discs(["house", "shed"] * 10, 14), {"undrawn": "unknown"}, -1),
        (discs(["wheat", "corn"] * 3, 14), {"undrawn": "background"}, 2),
    ],
)
def test_habit_decides_what_undrawn_ground_is(rows, options, between, load):
    painted, _, log = load(rows, **options)
    assert (painted[20, 27], painted[290, 290]) == (between, -1)
    assert ("read as sample patches" in log) == (between == -1)


def test_label_faults_are_named(load, tmp_path):
    near = (jobs.Raster(str(save_raster(tmp_path / "near.tif", CODES[None], transform=GRID))),)
    with pytest.raises(jobs.LabelError, match="no label is 99"):
        load(label_rasters=near, classes="rice=99")
    assert "No label is 22" in load(label_rasters=near, classes="wheat=22,24")[2]
    far = (
        jobs.Raster(str(save_raster(tmp_path / "far.tif", CODES[None], transform=Affine.translation(1e5, 0) @ GRID))),
    )
    with pytest.raises(jobs.LabelError, match=r"don't overlap.*far\.tif covers x 600000"):
        load(label_rasters=far)


def test_zero_is_the_background_of_a_mask(load, tmp_path):
    mask = save_raster(tmp_path / "mask.tif", (CODES[None] == 24).astype("uint8") * 255, transform=GRID)
    painted, found, _ = load(label_rasters=(jobs.Raster(str(mask)),))
    assert (found.names, found.backgrounds) == (["255"], 1)
    assert (painted == (CODES[:300, :300] != 24)).all()


def test_real_cdl_is_read_onto_a_utm_grid(load, tmp_path):
    cdl = real("cdl-kansas") / "2021_30m_cdls.tif"
    [x], [y] = rasterio.warp.transform("EPSG:5070", CRS, [-100_000], [1_815_000])
    grid = Affine(30, 0, x, 0, -30, y)
    raster = satellite(tmp_path / "kansas.tif", IMAGE[:, :300, :300], transform=grid)
    [item] = load(raster=raster, label_rasters=(jobs.Raster(str(cdl)),), classes="winter_wheat")[1].items
    rows, columns = np.mgrid[:300:7, :300:7].reshape(2, -1)
    with rasterio.open(cdl) as file:
        points = zip(*rasterio.warp.transform(CRS, file.crs, *grid @ (columns + 0.5, rows + 0.5)), strict=True)
        wheat = np.isin([code for (code,) in file.sample(points)], (24, 26, 225, 236, 238))
    assert wheat.any()
    assert ((item.labels.paint(item.scene, grid, (300, 300))[rows, columns] == 0) == wheat).mean() > 0.999


def test_cdl_is_downloaded_once_for_the_scene_and_its_year(load, tmp_path, monkeypatch):
    content, asked = in_albers(tmp_path / "served.tif", CODES[:300, :300]).read_bytes(), []

    class Service(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(500 if "year=2030" in self.path else 200)
            self.end_headers()
            link = f"<ns1:GetCDLFileResponse><returnURL>{address}/clip.tif</returnURL></ns1:GetCDLFileResponse>"
            text = "<faultstring>Error: no data for 2030</faultstring>" if "year=2030" in self.path else link
            self.wfile.write(content if self.path == "/clip.tif" else text.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Service) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in {
            "ORTHOSCOUT_CDL_SERVICE": address,
            "ORTHOSCOUT_HOME": tmp_path,
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, str(value))
        for _ in range(2):
            painted, found, _ = load(download_cdl=True, classes="winter_wheat")
        with pytest.raises(jobs.LabelError, match="no data for 2030"):
            load(download_cdl=True, cdl_year=2030)
        server.shutdown()
    assert ((painted == 0) == (CODES[:300, :300] == 24)).mean() > 0.99
    assert (found.credit, len(asked)) == ("USDA NASS Cropland Data Layer", 3)
    query, _, box = asked[0].partition("&bbox=")
    with rasterio.open(tmp_path / "served.tif") as file:
        assert shapely.box(*map(int, box.split(","))).buffer(30).contains(shapely.box(*file.bounds))
    assert query == "/GetCDLFile?year=2021"
