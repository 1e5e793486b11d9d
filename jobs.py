"""The contract between QGIS and the engine: jobs, events, results and errors.

Both interpreters import this file, so it keeps to the standard library and to Python 3.11.
"""

import colorsys
import json
import math
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

from .models import catalogue


class OrthoscoutError(Exception):
    """A fault that the user can put right. Its message names the cause and the remedy."""


class OptionError(OrthoscoutError):
    """An option is missing, malformed or out of range."""


class ImageryError(OrthoscoutError):
    """A raster can't be used for this job."""


class UnreadableRasterError(ImageryError):
    """The engine's GDAL can't open a raster, although QGIS's may."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.path = path


class UnitsError(ImageryError):
    """A raster's values are unlike the model's."""


class LabelError(OrthoscoutError):
    """Labels or areas can't be used for this job."""


class ModelError(OrthoscoutError):
    """A model file or pretrained weights can't be loaded."""


class OutputError(OrthoscoutError):
    """A result can't be written."""


class EngineError(OrthoscoutError):
    """The engine is missing, broken, or stopped unexpectedly."""


class MissingPartError(OrthoscoutError):
    """The job needs a part of the engine that isn't installed."""


class CancelledError(OrthoscoutError):
    """The user stopped the job before it had a result."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


ERRORS = {error.__name__: error for error in (*OrthoscoutError.__subclasses__(), *ImageryError.__subclasses__())}


@dataclass(frozen=True)
class Option:
    """How Processing, the command line and Python present one plain setting of a job."""

    label: str
    help: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    advanced: bool = True
    #: For a file, what its dialog offers.
    file_filter: str = ""
    is_folder: bool = False


def option(default: object, *args: Any, **kwargs: Any) -> Any:
    return field(default=default, metadata={"option": Option(*args, **kwargs)})


def _device() -> Any:
    return option("auto", "Device", "auto takes CUDA, else MPS, else the CPU.", choices=("auto", "cpu", "cuda", "mps"))


def options(job: type["Job"]) -> Iterator[tuple[str, type, Any, Option]]:
    """The name, type, default and presentation of each of a job's plain settings."""
    for item in fields(job):
        if "option" in item.metadata:
            kind: Any = (get_args(item.type) or (item.type,))[0]
            yield item.name, kind, item.default, item.metadata["option"]


@dataclass(frozen=True)
class Raster:
    """A raster that GDAL opens, with what QGIS knows better than the file."""

    path: str
    #: The layer's name in QGIS. A label's `source` may give this or the file's name.
    name: str | None = None
    #: Whether `path` is a temporary copy, so that results should be named for the layer.
    copied: bool = False
    crs: str | None = None
    #: Band number, lowest and highest value of each further no-data range.
    nodata: tuple[tuple[int, float, float], ...] = ()
    use_file_nodata: bool = True
    #: GDAL's open options and configuration options.
    open_options: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    config: tuple[tuple[str, str], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Vector:
    """A layer that OGR opens."""

    path: str
    layer: str | None = None
    #: For each of the job's rasters, the layer that holds every feature as QGIS transformed it for that raster.
    per_raster: tuple[str, ...] = ()


RASTER_FILE = re.compile(r"\.(tiff?|jpe?g|jp2|png|vrt|img|ecw|sid|webp|bmp|nc)$", re.IGNORECASE)
#: The fields that are used when the user names none.
CLASS_FIELDS = ("class", "label", "category", "class_name")
ZONE_FIELDS = ("zone", "name")
SCORE_NAMES = ("score", "confidence", "conf", "probability")
UNNAMED_CLASS = "object"
NOT_CLASSES = {"fid", "id", "source", "split", "difficult", "date", "review", *SCORE_NAMES}
#: A spreadsheet would run text that starts like this as a formula.
FORMULA = r"^(?='*[=+@\t\r]|'*-(?![0-9.]+$))"


def field_text(value: object) -> str | None:
    """An attribute as text, with 1.0 as "1", and None for NULL and blanks."""
    if isinstance(value, float):
        return None if math.isnan(value) else f"{value:.15g}"
    return None if value is None else str(value).strip() or None


def class_hint(values: Mapping[str, Collection[str | None]]) -> str:
    """For labels with no class field: a warning if some other field, given with its values, looks like one."""
    likely = [
        name for name, seen in values.items() if 1 < len({*seen} - {None}) <= 20 and name.casefold() not in NOT_CLASSES
    ]
    return (
        f"The labels are taken as one class. If {' or '.join(likely[:4])} holds their class, set CLASS_FIELD."
        * bool(likely)
    )


def csv_text(value: Any) -> Any:
    return re.sub(FORMULA, "'", value) if isinstance(value, str) else value


def from_csv_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell


@dataclass(frozen=True, kw_only=True)
class Job:
    output: str
    overwrite: bool = False

    def __post_init__(self) -> None:
        for name, _, _, declared in options(type(self)):
            value = getattr(self, name)
            if value is None:
                continue
            if declared.limits and not declared.limits[0] <= value <= declared.limits[1]:
                low, high = declared.limits
                raise OptionError(f"{name.upper()} must be between {low:g} and {high:g}, not {value:g}.")
            if declared.choices and value not in declared.choices:
                raise OptionError(f"{name.upper()} must be one of {', '.join(declared.choices)}, not '{value}'.")


@dataclass(frozen=True, kw_only=True)
class ImageryJob(Job):
    areas: Vector | None = None
    bands: str | None = option(
        None,
        "Bands",
        "Band numbers, where the raster doesn't name its bands or names them wrongly: "
        "red=3,green=2,blue=1, or 3,2,1 in the model's order.",
    )
    resolution: float | None = option(
        None,
        "Working resolution (metres a pixel)",
        "Overrides the resolution at which the model looks at the imagery.",
        limits=(1e-4, 1e5),
    )
    pixel_size: float | None = option(
        None,
        "Pixel size (metres)",
        "The ground size of a pixel, for imagery with no georeference.",
        limits=(1e-4, 1e5),
    )


@dataclass(frozen=True, kw_only=True)
class ModelJob(ImageryJob):
    device: str = _device()


@dataclass(frozen=True, kw_only=True)
class LabelJob(ImageryJob):
    inputs: tuple[Raster, ...] = ()
    labels: Vector | None = None
    class_field: str | None = None
    dataset: str | None = None
    classes: str | None = option(
        None,
        "Classes to keep, rename or merge",
        "For example aircraft=Airplane,Truncated_airplane;ship. Classes left out count as background.",
    )
    seed: int = option(0, "Random seed", "Picks the validation ground and the crops.", limits=(0, 2**31 - 1))

    def check_labels(self, reviewed: bool = False) -> None:
        if bool(self.inputs) != bool(self.labels or reviewed) or not (self.inputs or self.dataset):
            raise OptionError("This needs a raster (INPUT) with the objects drawn on it (LABELS), or a DATASET.")


@dataclass(frozen=True, kw_only=True)
class Train(LabelJob, ModelJob):
    report: str | None = None
    start_from: str | None = None
    architecture: str = ""
    minutes: float = option(
        3.0,
        "Minutes",
        "How long the whole run takes, saving included. Downloads aren't counted.",
        limits=(0.1, 10080),
        advanced=False,
    )
    epochs: int | None = option(
        None,
        "Epochs",
        "Train for this many passes over the labelled objects or ground, however long that takes, in place of MINUTES.",
        limits=(1, 100_000),
    )
    processes: int = option(
        1, "Processes", "Train in this many processes through Accelerate: one for each GPU.", limits=(1, 64)
    )
    credit: str | None = option(None, "Credit", "Who made the imagery and the labels. Stored in the model.")
    licence: str | None = option(None, "Licence", "The terms of the training data. Stored in the model.")


@dataclass(frozen=True, kw_only=True)
class TrainOnLabels(Train):
    backbone: str | None = option(
        None,
        "Backbone",
        "The pretrained part. yolov1 takes vgg16-bn or mobilenetv3. prithvi-frcnn takes prithvi-2-tiny, "
        "prithvi-1-100m, prithvi-2-300m, dinov2-small, vit-tiny or the name of a ViT in timm. Left empty, the first.",
    )
    weights: str | None = option(
        None,
        "The backbone's weights",
        "A file to use in place of the download. Only tensors are read from it.",
        file_filter="Weights (*.safetensors *.pt *.pth);;All files (*)",
    )
    from_scratch: bool = option(False, "Start from random weights", "Needs far more labels and time.")
    freeze_backbone: bool = option(False, "Freeze the backbone", "Trains only the layers after it, which is quicker.")

    def __post_init__(self) -> None:
        super().__post_init__()
        offered = catalogue.ARCHITECTURES[self.architecture].backbones
        chosen = [name.upper() for name in ("backbone", "weights", "from_scratch") if getattr(self, name)]
        if self.start_from and chosen:
            raise OptionError(f"START_FROM brings its own backbone and weights, so leave out {chosen[0]}.")
        if not (offered or self.start_from) and (self.backbone or self.weights or self.freeze_backbone):
            raise OptionError(f"{self.architecture} has no pretrained backbone to choose, load or freeze.")
        if self.backbone and not catalogue.weights(self.architecture, self.backbone):
            raise OptionError(
                f"BACKBONE for {self.architecture} is one of {', '.join(offered)}; not '{self.backbone}'."
            )
        if self.from_scratch and (self.weights or self.freeze_backbone):
            raise OptionError(
                "FROM_SCRATCH leaves no weights to load or freeze. Leave out WEIGHTS and FREEZE_BACKBONE."
            )


@dataclass(frozen=True, kw_only=True)
class TrainDetector(TrainOnLabels):
    #: Layers of results with decisions in their `REVIEW_FIELD`.
    reviewed: tuple[Vector, ...] = ()
    architecture: str = option(
        catalogue.DEFAULT_DETECTOR, "Architecture", "The network to train.", choices=catalogue.names("detect")
    )
    boxes: str = option(
        "auto",
        "Boxes",
        "oriented boxes turn to fit each object, and keep ships or cars side by side apart. They are learned from "
        "rotated rectangles or outlines. auto takes them when the labels are rotated rectangles.",
        choices=("auto", "upright", "oriented"),
    )
    optional_bands: str | None = option(
        None, "Bands that it should also work without", "For example nir. They are hidden for part of the training."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.boxes == "oriented" and not catalogue.ARCHITECTURES[self.architecture].orients:
            raise OptionError(f"{self.architecture} gives only upright boxes. Choose {catalogue.DEFAULT_DETECTOR}.")
        self.check_labels(bool(self.reviewed))


@dataclass(frozen=True, kw_only=True)
class TrainSegmenter(TrainOnLabels):
    #: Rasters of class codes. Where they overlap, the first counts.
    label_rasters: tuple[Raster, ...] = ()
    classes: str | None = option(
        None,
        "Classes to keep, rename or merge",
        "For example wheat=22,23,24;corn=1. For the Cropland Data Layer there are winter_wheat, spring_wheat, "
        "durum_wheat and all_wheat. Classes left out count as background.",
        advanced=False,
    )
    architecture: str = option(
        catalogue.DEFAULT_SEGMENTER, "Architecture", "The network to train.", choices=catalogue.names("segment")
    )
    undrawn: str = option(
        "auto",
        "Undrawn ground is",
        "background if you drew everything in some area; unknown if you drew sample patches of each class. "
        "auto tells from the polygons, and logs its reading.",
        choices=("auto", "background", "unknown"),
    )
    dates: str = option(
        "separate",
        "Several dates are",
        "separate: each raster is more samples, and the model maps any one date. "
        "stacked: the network sees all dates at once, and needs like dates to map.",
        choices=("separate", "stacked"),
    )
    download_cdl: bool = option(
        False,
        "Download the Cropland Data Layer as labels",
        "Sends the imagery's extent and year to USDA's CropScape service. Contiguous United States only.",
    )
    cdl_year: int | None = option(
        None, "Year of the Cropland Data Layer", "The harvest year. Left empty, the imagery's.", limits=(1997, 2200)
    )
    despeckle: int | None = option(
        None,
        "Despeckle labels (pixels)",
        "Patches of label smaller than this take their surroundings' class, in training but not in the score.",
        limits=(2, 10_000),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        kinds = bool(self.labels) + bool(self.label_rasters) + self.download_cdl
        if kinds != bool(self.inputs) or not (self.inputs or self.dataset):
            raise OptionError(
                "Training needs a raster (INPUT) with just one of drawn polygons (LABELS), a LABEL_RASTER and "
                "DOWNLOAD_CDL; or a DATASET."
            )
        if self.dates == "stacked" and (len(self.inputs) < 2 or self.dataset):
            raise OptionError("To stack dates, give the first as INPUT and the others as MORE_INPUTS, with no DATASET.")


@dataclass(frozen=True, kw_only=True)
class GeneratorJob(Job):
    sana: str | None = option(
        None,
        "Sana's folder",
        "For the large model: a copy of Sana_600M_512px_diffusers, to use in place of the download.",
        is_folder=True,
    )
    accept_licences: bool = option(
        False, "Accept the large model's licences", f"Needed before it is downloaded. {catalogue.SANA_LICENCES}"
    )


@dataclass(frozen=True, kw_only=True)
class TrainGenerator(GeneratorJob, Train):
    minutes: float = option(
        20.0,
        "Minutes",
        "How long the whole run takes. Colours come within a few minutes, and shapes take 20 or more on a CPU.",
        limits=(0.1, 43200),
        advanced=False,
    )
    architecture: str = option(
        catalogue.DEFAULT_GENERATOR,
        "Architecture",
        "flowsat-small trains on a CPU. flowsat fine-tunes Sana, and needs a large GPU.",
        choices=catalogue.names("generate"),
    )
    classes: str | None = option(
        None,
        "Classes to keep, rename or merge",
        "The words for captions written from labels, as in wheat=1110;maize=1200.",
    )
    resolution: float | None = option(
        None,
        "Resolution (metres a pixel)",
        "Left empty, it learns each raster at its own resolution and at up to four times coarser.",
        limits=(1e-4, 1e5),
    )
    size: int | None = option(
        None, "Size of a picture (pixels)", "A multiple of 32. Left empty, 64, or 512 for flowsat.", limits=(32, 1024)
    )
    max_tokens: int | None = option(
        None, "Longest caption (tokens)", "Longer ones are cut. Left empty, 48, or 120 for flowsat.", limits=(4, 512)
    )
    ignore_metadata: bool = option(False, "Ignore metadata", "Learn from captions alone.")
    batch_size: int | None = option(
        None, "Batch size", "Pictures at once. Left empty, 16, or 8 for flowsat.", limits=(1, 4096)
    )
    accumulate: int = option(2, "Batches a step", "Their gradients are averaged, in each process.", limits=(1, 256))
    resume: bool = option(
        False,
        "Resume a stopped run",
        "Take up START_FROM's optimiser and schedule too, and finish that schedule in MINUTES.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.inputs or self.dataset) or (self.labels and not self.inputs):
            raise OptionError("This needs a raster (INPUT), with or without LABELS, or a folder of images (DATASET).")
        if (self.size or 0) % 32:
            raise OptionError(f"SIZE must be a multiple of 32, not {self.size}.")
        if self.resume and not self.start_from:
            raise OptionError("RESUME needs the model of the stopped run as START_FROM.")


@dataclass(frozen=True, kw_only=True)
class Sampling(GeneratorJob):
    model: str
    caption: str | None = option(
        None, "Caption", "What the picture shows, in words like those that the model learned from.", advanced=False
    )
    #: Longitude and latitude.
    location: tuple[float, ...] | None = None
    date: str | None = option(None, "Date", "As in 2021-07-15.", advanced=False)
    resolution: float | None = option(
        None, "Resolution (metres a pixel)", "Within the model's range.", limits=(1e-4, 1e5), advanced=False
    )
    cloud: float | None = option(None, "Cloud", "The share of the picture, from 0 to 1.", limits=(0, 1), advanced=False)
    seed: int = option(0, "Seed", "The same seed gives the same picture.", limits=(0, 2**31 - 1), advanced=False)
    steps: int = option(20, "Steps", "From noise to the picture.", limits=(1, 1000))
    guidance: float = option(2.5, "Guidance", "How closely it follows the caption. 1 is unguided.", limits=(0, 30))
    device: str = _device()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.location is not None and len(self.location) != 2:
            raise OptionError("LOCATION is a longitude and a latitude.")


@dataclass(frozen=True, kw_only=True)
class Generate(Sampling):
    count: int = option(
        1, "Number of pictures", "Each takes the next seed, and its file is numbered.", limits=(1, 1000), advanced=False
    )


@dataclass(frozen=True, kw_only=True)
class Controllability(Sampling):
    #: The table of changes. Empty if it isn't wanted.
    output: str = ""
    report: str | None = None
    #: Real imagery: a raster, or a folder as for training.
    reference: str | None = None
    field: str = option(
        "month",
        "Field to sweep",
        "The caption, the noise and every other field stay fixed.",
        choices=("month", "place", "resolution", "cloud", "year"),
        advanced=False,
    )
    seeds: int = option(3, "Seeds", "How many pictures are swept.", limits=(2, 100))
    samples: int = option(
        100, "Samples for FID", "Pictures generated to compare with REFERENCE. Papers use 10,000.", limits=(2, 100_000)
    )


@dataclass(frozen=True, kw_only=True)
class UsesModel(Job):
    model: str
    class_names: str | None = option(
        None,
        "Class names of an ONNX model",
        "In the model's order, with commas between, if its file doesn't name them.",
    )
    tile_size: int | None = option(
        None, "Tile size of an ONNX model (pixels)", "If its file doesn't fix one.", limits=(32, 4096)
    )
    layout: str = option(
        "auto",
        "Layout of an ONNX model",
        "What its outputs hold. auto tells from its metadata and their shapes.",
        choices=("auto", "yolov5", "yolov8", "oriented", "end-to-end", "end-to-end-oriented", "semantic"),
    )


@dataclass(frozen=True, kw_only=True)
class DescribeModel(UsesModel):
    output: str = ""


@dataclass(frozen=True, kw_only=True)
class ExportModel(Job):
    model: str
    tile_size: int | None = option(
        None, "Tile size (pixels)", "Left empty, 512, or the size that the architecture needs.", limits=(128, 4096)
    )


@dataclass(frozen=True, kw_only=True)
class Predict(UsesModel, ModelJob):
    #: Any of the inputs may be a folder of rasters.
    input: Raster
    more_inputs: tuple[Raster, ...] = ()
    #: West, south, east and north, in the first raster's coordinates.
    extent: tuple[float, ...] | None = None
    zone_field: str | None = None
    crs: str | None = None
    output_counts: str | None = None
    append_counts: bool = False
    confidence: float | None = option(
        None,
        "Confidence",
        "Keep what scores at least this, from 0 to 1. Left empty, the threshold that training chose is used.",
        limits=(0, 1),
        advanced=False,
    )
    scheduler: str | None = option(
        None,
        "Dask scheduler",
        "Spreads the work over a Dask cluster that you trust, as in tcp://10.0.0.5:8786. "
        "Its workers need Orthoscout, and the rasters and the model under the same paths.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_extent(self.extent)


@dataclass(frozen=True, kw_only=True)
class Detect(Predict):
    #: Earlier results, whose decisions replace the new results that they cover.
    reviewed: Vector | None = None
    for_review: bool = option(
        False, "Add a field for reviewing", "An empty field named review, for accepted, rejected or added."
    )


@dataclass(frozen=True, kw_only=True)
class Outline(ModelJob):
    input: Raster
    objects: Vector
    crs: str | None = None
    resolution: float | None = option(
        None,
        "Working resolution (metres a pixel)",
        "Left empty, it suits each box, and points are seen at the imagery's own.",
        limits=(1e-4, 1e5),
    )


@dataclass(frozen=True, kw_only=True)
class Diagnose(Job):
    output: str = ""


@dataclass(frozen=True, kw_only=True)
class Segment(Predict):
    #: The polygons. Empty if only rasters or counts are wanted.
    output: str = ""
    output_raster: str | None = None
    output_probabilities: str | None = None
    min_area: float | None = option(
        None,
        "Smallest area (square metres)",
        "Smaller patches and holes take their surroundings' class, in the raster and the polygons.",
        limits=(0, 1e12),
        advanced=False,
    )
    simplify: float | None = option(
        None,
        "Simplify polygons (metres)",
        "Smooths away steps of about this size. Neighbours still share their edges.",
        limits=(0, 1e6),
    )
    split_touching: bool = option(
        False,
        "Split touching objects",
        "Parts buildings or fields that touch, by a line one pixel wide. Needs a model trained on their outlines.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.output or self.output_raster or self.output_probabilities or self.output_counts):
            raise OptionError("Choose at least one output: polygons (OUTPUT), OUTPUT_RASTER or OUTPUT_COUNTS.")


@dataclass(frozen=True, kw_only=True)
class StackBands(Job):
    #: Folders, archives or metadata files.
    inputs: tuple[str, ...]
    extent: tuple[float, ...] | None = None
    #: Left out, the extent is in the first product's CRS.
    extent_crs: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_extent(self.extent)
        if not self.inputs:
            raise OptionError("Give a Landsat or Sentinel-2 product as INPUT.")


@dataclass(frozen=True, kw_only=True)
class ImportLabels(Job):
    dataset: str
    crs: str | None = None
    class_field: str | None = option(
        None, "Class field", "For vector and CSV files. Left empty, a field named class, label or category is used."
    )
    classes: str | None = option(
        None, "Classes to keep, rename or merge", "For example aircraft=Airplane,Truncated_airplane;ship."
    )
    boxes_only: bool = option(False, "Boxes only", "Give each object's upright box, even where it has an outline.")


@dataclass(frozen=True, kw_only=True)
class ExportTiles(LabelJob):
    resolution: float | None = option(
        None, "Resolution (metres a pixel)", "Left empty, the imagery's own.", limits=(1e-4, 1e5)
    )
    format: str = option(
        "coco",
        "Format",
        "yolo has upright boxes, yolo-obb and dota rotated ones, and coco and yolo-seg outlines.",
        choices=("coco", "yolo", "yolo-obb", "yolo-seg", "voc", "dota", "masks"),
        advanced=False,
    )
    tile_size: int = option(512, "Tile size (pixels)", "The side of a tile.", limits=(16, 8192), advanced=False)
    overlap: int = option(64, "Overlap (pixels)", "Between neighbouring tiles.", limits=(0, 8191), advanced=False)
    min_visible: float = option(
        0.3, "Least visible share", "An object that a tile cuts is kept if this much of it shows.", limits=(0, 1)
    )
    max_aspect: float | None = option(
        None, "Greatest aspect ratio", "Labels longer than this many times their width are left out.", limits=(1, 1e4)
    )
    empty_share: float | None = option(
        None,
        "Share of empty tiles to keep",
        "From 0 to 1. Left empty, a tenth of those on fully labelled ground: a data set, or AREAS.",
        limits=(0, 1),
    )
    val_share: float = option(0.2, "Validation share", "Of the objects, from 0 to 0.9.", limits=(0, 0.9))
    split: str = option(
        "auto",
        "Split by",
        "auto keeps a data set's own split. Otherwise it splits by scene when there are many, or else by block.",
        choices=("auto", "scene", "block"),
    )
    image_format: str = option(
        "auto",
        "Image format",
        "auto gives jpg for JPEG imagery, png for other 8-bit RGB or grey, and tif for the rest.",
        choices=("auto", "jpg", "png", "tif"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_labels()
        if self.overlap >= self.tile_size:
            raise OptionError(f"OVERLAP ({self.overlap}) must be less than TILE_SIZE ({self.tile_size}).")


@dataclass(frozen=True, kw_only=True)
class Evaluate(Job):
    #: The layer of hits, false alarms and misses. Empty if it isn't wanted.
    output: str = ""
    input: Vector | None = None
    input_raster: Raster | None = None
    reference: Vector | None = None
    reference_raster: Raster | None = None
    class_field: str | None = None
    reference_field: str | None = None
    areas: Vector | None = None
    #: The backdrop of the report's pictures.
    imagery: Raster | None = None
    crs: str | None = None
    output_scores: str | None = None
    report: str | None = None
    iou: float = option(
        0.5, "Least overlap of boxes (IoU)", "For precision, recall and the matches.", limits=(0.01, 1), advanced=False
    )
    distance: float | None = option(
        None,
        "Greatest distance of points (metres)",
        "Left empty, half a typical reference object's size, or half its distance to the next.",
        limits=(1e-6, 1e6),
        advanced=False,
    )
    classes: str | None = option(
        None, "Classes to keep, rename or merge", "Applies to both sides. For example wheat=22,23,24."
    )
    compare: str = option(
        "auto",
        "Compare as",
        "auto takes points if either side has them, boxes if the results are upright rectangles, "
        "oriented if they are turned ones, and otherwise masks.",
        choices=("auto", "boxes", "oriented", "points", "masks"),
    )
    confidence: float | None = option(
        None, "Confidence", "Count only results that score this or more. AP still ranks them all.", limits=(0, 100)
    )
    merge_duplicates: bool = option(
        False,
        "Merge duplicates in the reference",
        "Objects of one class that overlap by an IoU of over 0.5 count once.",
    )
    pixel_size: float | None = option(
        None,
        "Pixel size (metres)",
        "For layers with no CRS, which are in pixels. The VOC07 form of AP also adds this to each box.",
        limits=(1e-4, 1e5),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.input) == bool(self.input_raster):
            raise OptionError("Give the results as a layer (INPUT) or as a class raster (INPUT_RASTER), and not both.")
        if bool(self.reference) == bool(self.reference_raster):
            raise OptionError("Give the truth as a layer (REFERENCE) or as a REFERENCE_RASTER, and not both.")


def _check_extent(extent: tuple[float, ...] | None) -> None:
    if extent is not None:
        west, south, east, north = extent
        if not (west < east and south < north and all(map(math.isfinite, extent))):
            raise OptionError("EXTENT has no area. Give its west, south, east and north edges.")


@dataclass(frozen=True)
class Log:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Progress:
    fraction: float
    stage: str
    seconds_left: float | None = None

    def __str__(self) -> str:
        if self.seconds_left is None:
            return self.stage
        minutes, seconds = divmod(round(self.seconds_left), 60)
        return f"{self.stage}, {minutes}:{seconds:02} left"


@dataclass(frozen=True)
class Metrics:
    """The state of training: each loss term, and the validation scores when they were just measured."""

    step: int
    losses: dict[str, float]
    scores: dict[str, float]

    def __str__(self) -> str:
        parts = [f"{name} loss {value:.3f}" for name, value in self.losses.items()]
        parts += [f"validation {name} {value:.3f}" for name, value in self.scores.items()]
        return f"Step {self.step}: {', '.join(parts)}"


@dataclass(frozen=True)
class Checkpoint:
    """The best model so far is whole at this path, where it stays if the job dies."""

    path: str


@dataclass(frozen=True)
class Failed:
    kind: str
    message: str
    #: The error's own attributes.
    details: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Trained:
    model: str
    threshold: float
    #: On held-out ground, and empty if never measured. For a detector: ap50, precision, recall and objects.
    #: For a segmenter: iou, accuracy, precision, recall and pixels. For a generator: loss.
    scores: dict[str, float]
    cancelled: bool = False
    report: str | None = None
    #: The scores of START_FROM on the same ground.
    previous: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Count:
    """One row of the counts table. `seen` is the share of the zone that had imagery and was searched."""

    source: str
    date: str | None
    model: str
    zone: str | None
    class_name: str
    count: int
    seen: float


@dataclass(frozen=True)
class Detected:
    output: str
    count: int
    classes: tuple[str, ...]
    counts: tuple[Count, ...]
    #: The model's own, whatever CONFIDENCE was.
    threshold: float


@dataclass(frozen=True)
class Outlined:
    output: str
    count: int


@dataclass(frozen=True)
class Generated:
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Change:
    """How much a sweep changes a picture, where 1 is as much as another seed does."""

    #: rich, short or empty.
    kind: str
    caption: str
    tonal: float
    structural: float


@dataclass(frozen=True)
class Controlled:
    output: str | None
    report: str | None
    changes: tuple[Change, ...]
    #: With a REFERENCE, those of fid, dinov2_distance and clip_score that could be measured, and how they were.
    quality: dict[str, float]
    protocol: str


@dataclass(frozen=True)
class Diagnosed:
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Cover(Count):
    """One row of a map's counts table. Areas are None where the ground size of a pixel is unknown."""

    area_ha: float | None
    #: The part of the zone that the imagery covers but masks: cloud, shadow or no-data.
    masked_ha: float | None


@dataclass(frozen=True)
class Segmented:
    output: str | None
    #: Of classes, and of their probabilities: one for each separate place.
    rasters: tuple[str, ...]
    probabilities: tuple[str, ...]
    count: int
    classes: tuple[str, ...]
    #: Empty when neither polygons nor counts were asked for.
    counts: tuple[Cover, ...]


@dataclass(frozen=True)
class Stacked:
    output: str
    date: str
    bands: tuple[str, ...]
    #: The share of the imaged ground that isn't masked.
    clear: float


@dataclass(frozen=True)
class Imported:
    output: str
    count: int
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Exported:
    output: str
    index: str
    count: int


@dataclass(frozen=True)
class Described:
    #: A model's card, as JSON.
    card: str


@dataclass(frozen=True)
class ExportedModel:
    output: str


@dataclass(frozen=True)
class Score:
    """Of one class, or with no name of all. Amounts are objects, or for masks square metres."""

    class_name: str | None
    reference: float
    found: float
    hits: float
    precision: float
    recall: float
    f1: float
    ap50: float | None = None
    ap50_95: float | None = None
    ap_voc07: float | None = None
    iou: float | None = None
    accuracy: float | None = None
    #: The true amount over the whole result, with a 95% interval.
    estimate: float | None = None
    estimate_low: float | None = None
    estimate_high: float | None = None

    @classmethod
    def of(cls, name: str | None, reference: float, found: float, hits: float, **more: Any) -> "Score":
        shares = (
            part / whole if whole else 0.0
            for part, whole in ((hits, found), (hits, reference), (2 * hits, found + reference))
        )
        return cls(name, reference, found, hits, *shares, **more)

    def __str__(self) -> str:
        labels = {"precision": "precision", "recall": "recall", "f1": "F1", "ap50": "AP50", "iou": "IoU"}
        parts = [
            f"{label} {getattr(self, name):.3f}" for name, label in labels.items() if getattr(self, name) is not None
        ]
        if self.estimate is not None:
            parts.append(f"true total {self.estimate:,.0f} ({self.estimate_low:,.0f} to {self.estimate_high:,.0f})")
        return f"{self.class_name or 'All classes'}: {', '.join(parts)}."


@dataclass(frozen=True)
class Evaluated:
    output: str | None
    report: str | None
    #: boxes, oriented, points or masks.
    compared: str
    #: Overall, and then for each class.
    scores: tuple[Score, ...]
    #: By true class (rows) and found class (columns), after a first row and column for "nothing".
    confusion: tuple[tuple[float, ...], ...]


#: The columns of each result, in order.
_ORIGIN = {"source": str, "date": str, "model": str, "zone": str}
_MEASURES = {"class": str, "score": float, "length_m": float, "width_m": float, "area_m2": float}
OBJECT_FIELDS = {**_MEASURES, **_ORIGIN}
ORIENTED_FIELDS = {**_MEASURES, "azimuth": float, **_ORIGIN}
REGION_FIELDS = {"class": str, "score": float, "area_m2": float, **_ORIGIN}
COUNT_FIELDS = {**_ORIGIN, "class": str, "count": int, "seen": float}
COVER_FIELDS = {**COUNT_FIELDS, "area_ha": float, "masked_ha": float}
LABEL_FIELDS = {"class": str, "source": str, "split": str, "difficult": int, "score": float}
INDEX_FIELDS = {"tile": str, "source": str, "split": str, "objects": int}
MATCH_FIELDS = {"outcome": str, "class": str, "score": float, "source": str}
SCORE_FIELDS = {"class": str, **{item.name: float for item in fields(Score)[1:]}}
CHANGE_FIELDS = {"kind": str, "caption": str, "tonal": float, "structural": float}
REVIEW_FIELD = "review"
ACCEPTED, REJECTED, ADDED = "accepted", "rejected", "added"
#: GeoPackages between QGIS and the engine number their rows in this, since a user's `fid` may hold duplicates.
ROW_FIELD = "orthoscout_row"
OUTCOMES = HIT, FALSE_ALARM, MISS = "hit", "false alarm", "miss"
#: Bright colours that the ground seldom has.
_COLOURS = ("#ffd400", "#00e5ff", "#ff3df0", "#ff6a00", "#7dff3a", "#ff2d55", "#8c7bff", "#ffffff")


def doubtful_score(threshold: float, decisions: Collection[str]) -> float:
    """Where to review next. It climbs with each rejection and falls with each acceptance, until the two are even."""
    return threshold + 0.015 * sum(1 if word == REJECTED else -1 for word in decisions)


def class_colour(index: int) -> tuple[int, ...]:
    """Red, green and blue, so that a class looks the same in rasters, layers and reports."""
    if index < len(_COLOURS):
        return tuple(bytes.fromhex(_COLOURS[index][1:]))
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(index * 0.381 % 1, 0.8, 1))


Event = Log | Progress | Metrics | Checkpoint
Result = (
    Trained
    | Detected
    | Segmented
    | Stacked
    | Imported
    | Exported
    | Evaluated
    | Outlined
    | Generated
    | Controlled
    | Diagnosed
    | Described
    | ExportedModel
)
_MESSAGES = {name: kind for name, kind in globals().items() if isinstance(kind, type) and is_dataclass(kind)}
CANCEL = "cancel"
IDLE_EXIT_CODE = 75
#: OpenVINO, NNCF and the hub's client report usage unless these are set before they are imported.
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def rasters_in(folder: Path) -> list[Path]:
    """At any depth, in order. A VRT beside other rasters would only repeat them."""
    files = (file for file in folder.rglob("*") if RASTER_FILE.search(file.name) and file.is_file())
    shown = sorted(file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts))
    return [file for file in shown if file.suffix.lower() != ".vrt"] or shown


def home() -> Path:
    """The folder of the engine's environment, its logs, and models recovered from jobs that died."""
    if chosen := os.environ.get("ORTHOSCOUT_HOME"):
        return Path(chosen)
    usual = {"win32": "AppData/Local", "darwin": "Library/Application Support"}.get(sys.platform, ".local/share")
    return Path(os.environ.get("LOCALAPPDATA") or os.environ.get("XDG_DATA_HOME") or Path.home() / usual, "orthoscout")


def encode(message: object) -> bytes:
    """One line of ASCII JSON, so that no pipe's encoding matters."""
    return json.dumps(message, default=lambda item: {"$": type(item).__name__, **vars(item)}).encode() + b"\n"


def decode(line: bytes) -> Any:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    def build(values: dict[str, Any]) -> Any:
        kind = _MESSAGES[values.pop("$")] if "$" in values else dict
        return kind(**{name: frozen(value) for name, value in values.items()})

    return json.loads(line, object_hook=build)
