"""The export-tiles job: labelled imagery in, a data set of tiles out."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from rasterio.features import geometry_mask, rasterize

from ...jobs import INDEX_FIELDS, Exported, ExportTiles, LabelError, OutputError
from .. import memory, outputs, tables
from ..boxes import Array
from ..imagery.grid import Grid, Window, shrink_at
from ..imagery.ground import reproject_shapes
from ..imagery.reader import Pixels, Reader
from ..labels.classes import UNKNOWN
from ..labels.formats import coco, dota, sidecars, voc, yolo
from ..labels.formats.sample import Label, Sample, corners
from ..labels.labelled import Drawn, Labelled, read_dataset, read_drawn
from ..monitor import Monitor
from ..prediction import tiler
from ..prediction.classifying import NODATA
from ..training.split import split
from . import pictures, tiles
from .tiles import Cut

#: For each format, where a tile's picture goes and what writes the labels.
WRITERS: dict[str, tuple[Callable[[str, str], str], Callable[[Sequence[Sample], Sequence[str], Path], None]]] = {
    "coco": (coco.image_path, coco.write),
    "yolo": (yolo.image_path, partial(yolo.write, yolo.as_box)),
    "yolo-obb": (yolo.image_path, partial(yolo.write, corners)),
    "yolo-seg": (yolo.image_path, partial(yolo.write, yolo.as_outline)),
    "voc": (voc.image_path, voc.write),
    "dota": (dota.image_path, dota.write),
    "masks": (sidecars.image_path, sidecars.write),
}
INDEX = "orthoscout-tiles.gpkg"
#: Lists what an export wrote, which is all that a later one may delete.
MANIFEST = ".orthoscout-files"
#: Tiles that start within one square of this side are read together.
BATCH_PX = 2560
MAX_THREADS = 8


@dataclass(frozen=True)
class _Batch:
    item: Labelled
    difficult: Array
    grid: Grid
    stem: str
    cuts: list[Cut]


def run(job: ExportTiles, monitor: Monitor) -> Exported:
    target = Path(job.output).absolute()
    _check_target(target, job)
    drawn, names = read_drawn(job, read_dataset(job, monitor, with_test=True), None, monitor)
    batches = _plan(drawn, len(names), job, monitor)
    with _whole_folder(target) as root, memory.recycled():
        done = tiler.stream(
            partial(_save, job, names, root, monitor), batches, min((os.process_cpu_count() or 1) + 1, MAX_THREADS)
        )
        with closing(done):
            saved = [tile for part in monitor.track(done, len(batches), "Writing tiles") for tile in part]
        if not saved:
            raise LabelError("No tile holds a label. Lower MIN_VISIBLE, raise TILE_SIZE, or check the labels.")
        samples = [sample for sample, _, _ in saved]
        WRITERS[job.format][1](samples, names, root)
        crs = drawn[0].scene.crs
        outlines = np.array([reproject_shapes(outline, item.scene.crs, crs) for _, item, outline in saved])
        columns = {
            "tile": [sample.image.relative_to(root).as_posix() for sample in samples],
            "source": [item.scene.name for _, item, _ in saved],
            "split": [sample.split for sample in samples],
            "objects": [len(sample.labels) for sample in samples],
        }
        tables.write_features(root / INDEX, outlines, columns, INDEX_FIELDS, crs)
    held = sum(sample.split == "val" for sample in samples)
    monitor.log(f"Wrote {len(samples)} tiles, {held} of them for validation.")
    return Exported(str(target), str(target / INDEX), len(samples))


def _plan(drawn: Sequence[Drawn], class_count: int, job: ExportTiles, monitor: Monitor) -> list[_Batch]:
    items, flags, dropped = [], [], 0
    for one in drawn:
        if (shapely.get_dimensions(one.shapes) == 0).any():
            raise LabelError("These formats hold boxes and outlines, and the labels are points. Buffer them first.")
        rings = np.array([corners(shape) for shape in one.shapes if job.max_aspect]).reshape(-1, 4, 2)
        sides = np.linalg.norm(np.diff(rings[:, :3], axis=1), axis=2)
        plausible = sides.max(1) <= job.max_aspect * sides.min(1) if job.max_aspect else True
        dropped += int(np.count_nonzero((one.classes >= 0) & np.logical_not(plausible)))
        kept = (one.classes >= 0) & plausible
        known = one.scene.footprint if one.area is None else one.area.intersection(one.scene.footprint)
        known = known.difference(shapely.union_all(one.shapes[one.classes == UNKNOWN]))
        flags.append(one.difficult[kept])
        items.append(Labelled(one.scene, one.shapes[kept], one.classes[kept], known, split=one.split))
    if dropped:
        monitor.log(f"{dropped} labels were longer than MAX_ASPECT allows, and were left out.")
    rng = np.random.default_rng(job.seed)
    parts = split(items, class_count, rng, job.val_share, job.split)
    monitor.log(f"Validation is {parts.description}, with {parts.held} of the {parts.total} objects.")

    batches = []
    stems: set[str] = set()
    for item, difficult, one, held_out in zip(items, flags, drawn, parts.held_out, strict=True):
        monitor.check()
        scene = item.scene
        pictures.suffix_for(scene, job.image_format)
        grid = Grid.of(scene, shrink_at(scene, job.resolution) if job.resolution else 1)
        rest = "test" if item.split == "test" else "train"
        grounds = {rest: item.known.difference(held_out), "val": item.known.intersection(held_out)}
        stem = outputs.safe_name(Path(scene.name).stem).replace(".", "_")
        stem += f"-{len(stems)}" * (stem.casefold() in stems)
        stems.add(stem.casefold())
        together = defaultdict(list)
        cuts = tiles.plan(item, grid, grounds, one.area is not None, job, rng)
        for cut in cuts:
            together[tuple(np.subtract(cut.window[:2], cuts[0].window[:2]) // BATCH_PX)].append(cut)
        batches += [_Batch(item, difficult, grid, stem, cuts) for cuts in together.values()]
    return batches


def _save(
    job: ExportTiles, names: Sequence[str], root: Path, monitor: Monitor, batch: _Batch
) -> list[tuple[Sample, Labelled, shapely.Polygon]]:
    scene, grid = batch.item.scene, batch.grid
    edges = np.array([cut.window for cut in batch.cuts])
    whole = Window(*edges[:, :2].min(0).tolist(), *edges[:, 2:].max(0).tolist())
    with Reader(scene) as reader:
        pixels = reader.read(grid, whole, keep_black=True)
    [origin] = grid.cover(scene.footprint.envelope, 2**30)
    for name in {cut.split for cut in batch.cuts}:
        for file in (
            WRITERS[job.format][0](name, "tile"),
            *[sidecars.mask_path(name, "tile")] * (job.format == "masks"),
        ):
            (root / file).parent.mkdir(parents=True, exist_ok=True)
    saved = []
    for cut in batch.cuts:
        monitor.check()
        part, to_map, outline = cut.window.slices(whole), grid.of_window(cut.window), grid.outline(cut.window)
        valid = pixels.valid[part]
        if not cut.ground.contains(outline):
            valid = valid & geometry_mask([cut.ground], valid.shape, to_map, invert=True)
        if not valid.any():
            continue
        stem = f"{batch.stem}_{cut.split}_{cut.window.left - origin.left}_{cut.window.top - origin.top}"
        path = root / WRITERS[job.format][0](cut.split, stem + pictures.suffix_for(scene, job.image_format))
        pictures.save(path, Pixels(pixels.values[:, *part], valid), to_map, scene)
        if job.format == "masks":
            order = np.argsort(-shapely.area(cut.shapes))
            mask = rasterize(
                list(zip(cut.shapes[order], batch.item.classes[cut.rows[order]] + 1, strict=True)),
                valid.shape,
                dtype="uint8",
            )
            mask[~valid] = NODATA
            pictures.save_plain(root / sidecars.mask_path(cut.split, stem), mask, to_map, scene, NODATA)
        labels = [
            Label(shape, names[batch.item.classes[row]], bool(batch.difficult[row]))
            for shape, row in zip(cut.shapes[cut.visible], cut.rows[cut.visible], strict=True)
        ]
        saved.append((Sample(path, labels, split=cut.split, size=valid.shape[::-1]), batch.item, outline))
    return saved


def _check_target(target: Path, job: ExportTiles) -> None:
    inputs = [job.dataset, *(layer.path for layer in (*job.inputs, job.labels, job.areas) if layer)]
    if any(path and Path(path).resolve().is_relative_to(target.resolve()) for path in inputs):
        raise OutputError(f"{target} holds an input of this job. Choose another folder.")
    if job.dataset and target.resolve().is_relative_to(Path(job.dataset).resolve()):
        raise OutputError(f"{target} is inside DATASET, and its tiles would mix with it. Choose another folder.")
    if target.is_file() or (
        any(not path.name.startswith(".") for path in target.glob("*")) and not (target / INDEX).exists()
    ):
        raise OutputError(f"{target} already holds other files. Choose a new or empty folder.")
    if (target / INDEX).exists() and not job.overwrite:
        raise OutputError(f"{target} holds an earlier export. Choose another folder, or allow it to be overwritten.")


@contextmanager
def _whole_folder(target: Path) -> Iterator[Path]:
    """An earlier export goes only once the new one is complete, and whatever else was put beside it stays."""
    with outputs.plain_errors(target):
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".orthoscout-", dir=target) as folder:
            yield Path(folder)
            new = [path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()]
            manifest = target / MANIFEST
            old = (
                {target / name for name in manifest.read_text(encoding="utf-8").split("\n") if name}
                if manifest.exists()
                else set()
            )
            if taken := [name for name in new if (target / name).exists() and target / name not in old]:
                raise OutputError(
                    f"{target / taken[0]} wasn't written by the earlier export. Move it, or choose another folder."
                )
            own = {
                parent for parent in {path.parent for path in old} if parent.resolve().is_relative_to(target.resolve())
            }
            for path in old:
                if path.parent in own:
                    path.unlink(missing_ok=True)
            for emptied in sorted(
                {up for parent in own for up in (parent, *parent.parents) if target in up.parents}, reverse=True
            ):
                with suppress(OSError):
                    emptied.rmdir()
            manifest.write_text("\n".join(name.as_posix() for name in new), encoding="utf-8")
            for parent in {name.parent for name in new}:
                (target / parent).mkdir(parents=True, exist_ok=True)
            for name in sorted(new, key=lambda name: name.name == INDEX):
                Path(folder, name).rename(target / name)
