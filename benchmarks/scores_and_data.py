"""The starter models, and the time of `evaluate` and `exporttiles`."""

import json
import shutil

import numpy as np
import pyogrio
import shapely

from ..engine import api
from ..models import card as model_file
from ..tools.places import DATA
from . import aircraft, cover, open_data
from .harness import WORK, alternate, benchmark, cli, peer, qgis_process, report, run


@benchmark
def starters() -> None:
    """The starter models as they ship, on ground that they never saw."""
    report("urban-trees", open_data.tree_scores("urban-trees"), "F1 0.76")
    report("urban-trees without near-infrared", open_data.tree_scores("urban-trees", bands="red=1,green=2,blue=3"))
    threshold = model_file.read(model_file.locate("wind-turbines")).threshold
    report("wind-turbines", open_data.turbine_scores("wind-turbines", threshold), "AP50 0.95")
    alarms = open_data.detected("wind-turbines", sorted((DATA / "trees" / "val").glob("*.tif")))
    report("wind-turbines on trees/val", f"{pyogrio.read_info(alarms)['features']} false alarms", "none")
    report("wheat", cover.score(cover.mapped("wheat", cover.landsat("val")), cover.wheat("val")))


@benchmark
def evaluate() -> None:
    """100,000 boxes against 100,000, with the layer of matches."""
    random, paths = np.random.default_rng(0), (WORK / "results.gpkg", WORK / "reference.gpkg")
    corners = random.uniform(0, 12_000, (100_000, 2)) + np.array([500_000, 4_000_000])
    boxes = np.hstack([corners, corners + random.uniform(10, 30, corners.shape)])
    columns = [random.choice(np.array(["a", "b", "c"], object), len(boxes)), random.random(len(boxes))]
    for path, noise in zip(paths, (1.5, 0), strict=True):
        path.unlink(missing_ok=True)
        shapes = shapely.to_wkb(shapely.box(*(boxes + random.normal(0, noise, boxes.shape)).T))
        pyogrio.raw.write(path, shapes, columns, ["class", "score"], geometry_type="Polygon", crs="EPSG:32614")
    output = WORK / "matches.gpkg"
    commands = {
        "evaluate, command line (target: under 10 s)": cli("evaluate", paths[0], "--reference", paths[1], "-o", output),
        "evaluate, qgis_process": qgis_process("evaluate", INPUT=paths[0], REFERENCE=paths[1], OUTPUT=output),
    }
    alternate(commands, rounds=1)


@benchmark
def export_tiles() -> None:
    """The aircraft scenes as COCO tiles, all kept and all JPEG, beside SAHI's slice_coco."""
    folder, content = WORK / "scenes", {"images": [], "annotations": [], "categories": [{"id": 1, "name": "aircraft"}]}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, (image, shapes) in enumerate(aircraft.scenes("train").items(), 1):
        (folder / image.name).symlink_to(image)
        content["images"].append({"id": number, "file_name": image.name, "width": 2560, "height": 2560})
        for west, south, east, north in shapely.bounds(shapes).tolist():
            box = {"bbox": [west, -north, east - west, north - south], "iscrowd": 0, "area": 0, "segmentation": []}
            content["annotations"].append(
                {"id": len(content["annotations"]) + 1, "image_id": number, "category_id": 1, **box}
            )
    (folder / "all.json").write_text(json.dumps(content))
    runs = alternate(
        {
            "exporttiles": cli("exporttiles", "--dataset", folder, "--empty-share", 1, "-o", WORK / "tiles"),
            "SAHI's slice_coco": peer("sahi_slice.py", folder, WORK / "sliced"),
        },
        rounds=2,
    )
    ours, theirs = runs.values()
    report("Tiles", f"{json.loads(ours.output)['count']}; SAHI's {theirs.output.split()[-1]}")
    report("exporttiles against SAHI", f"{theirs.seconds / ours.seconds:.2f} times as fast", "2")


@benchmark
def ultralytics_loads() -> None:
    """Ultralytics's own loader on each of our YOLO exports."""
    for form, task in (("yolo", "detect"), ("yolo-obb", "obb"), ("yolo-seg", "segment")):
        result = api.export_tiles(dataset=DATA / "nwpu" / "val", format=form, output=WORK / "yolo", overwrite=True)
        written = pyogrio.raw.read(result.index, columns=["objects"])[3][0].sum()
        loaded = run(peer("yolo_load.py", WORK / "yolo" / "data.yaml", task)).output.splitlines()[-1]
        report(f"Ultralytics on {form}", f"loaded {loaded}", f"{result.count} tiles, {written} objects")
