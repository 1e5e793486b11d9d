"""The arguments of the `orthoscout` command."""

import argparse
from collections.abc import Callable
from typing import Any

from .. import jobs
from ..models.catalogue import RELEASED_NAME
from . import api

LAYER = "FILE or 'FILE|layername=NAME'"
DATASET = "a folder of labelled images, or the label file in it"
USUAL_FIELDS = f"(default: {', '.join(jobs.CLASS_FIELDS)})"
EDGES = ("WEST", "SOUTH", "EAST", "NORTH")
STOPPING = "Ctrl+C stops it and saves the best weights so far."


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("orthoscout", description="Find objects and map land cover, from a few examples.")
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., Any], job: type[jobs.Job], summary: str, output: str) -> argparse.ArgumentParser:
        one = commands.add_parser(job.__name__.lower(), help=summary, description=summary)
        one.set_defaults(run=run)
        _add_shared(one, job, output)
        return one

    model, vector = "the model file to write, NAME.orthoscout", "the vector file to write, such as found.gpkg"
    train = command(api.train_detector, jobs.TrainDetector, f"Train a detector on drawn objects. {STOPPING}", model)
    _add_training(train)
    train.add_argument("--reviewed", action="append", metavar="FILE", help="results with decisions in a review field")

    detect = command(api.detect, jobs.Detect, "Find a model's objects on a raster.", vector)
    detect.add_argument("input", nargs="+", metavar="INPUT", help="rasters, folders of them, or URLs")
    detect.add_argument("--reviewed", metavar="FILE", help="earlier results, whose decisions are carried over")
    _add_prediction(detect)

    outline = command(api.outline, jobs.Outline, "Turn boxes or points into outlines.", vector)
    outline.add_argument("input", metavar="INPUT", help="the raster")
    outline.add_argument("--objects", required=True, help=f"the boxes or points: {LAYER}")
    outline.add_argument("--crs", help="the CRS of the outlines (default: the raster's)")

    summary = "Make one raster of clear reflectance from a Landsat or Sentinel-2 product."
    stack = command(api.stack_bands, jobs.StackBands, summary, "the GeoTIFF to write")
    stack.add_argument("input", nargs="+", metavar="INPUT", help="folders, archives or metadata files, of one date")
    stack.add_argument("--extent", nargs=4, type=float, metavar=EDGES, help="the ground to keep")
    stack.add_argument("--extent-crs", help="the CRS of the extent (default: the first product's)")

    summary = f"Train a segmenter on polygons or a label raster. {STOPPING}"
    train = command(api.train_segmenter, jobs.TrainSegmenter, summary, model)
    _add_training(train)
    train.add_argument("--label-raster", nargs="+", action="extend", metavar="FILE", help="rasters of class codes")

    segment = command(api.segment, jobs.Segment, "Map a model's classes as polygons and as a raster.", vector)
    segment.add_argument("input", nargs="+", metavar="INPUT", help="rasters, folders of them, or URLs")
    segment.add_argument("--output-raster", metavar="FILE", help="the class raster to write, NAME.tif")
    segment.add_argument("--output-probabilities", metavar="FILE", help="a raster of each class's probability")
    _add_prediction(segment)

    summary = "Score results against a reference."
    evaluate = command(api.evaluate, jobs.Evaluate, summary, "a vector file of hits, false alarms and misses")
    evaluate.add_argument("input", nargs="?", metavar="INPUT", help=f"the results: {LAYER}")
    evaluate.add_argument("--input-raster", metavar="FILE", help="a class raster, in place of INPUT")
    evaluate.add_argument("--reference", help=f"the truth: {LAYER}")
    evaluate.add_argument("--reference-raster", metavar="FILE", help="the truth as a raster of class codes")
    evaluate.add_argument("--class-field", help=f"the field of INPUT that holds the class {USUAL_FIELDS}")
    evaluate.add_argument("--reference-field", help="the same for the reference")
    evaluate.add_argument("--areas", help=f"the only ground that the reference covers: {LAYER}")
    evaluate.add_argument("--imagery", metavar="FILE", help="a raster to show in the report's pictures")
    evaluate.add_argument("--crs", help="the CRS of the output (default: that of the results)")
    evaluate.add_argument("--output-scores", metavar="FILE", help="a table of scores for each class")
    evaluate.add_argument("--report", metavar="FILE", help="an HTML page")

    importing = command(api.import_labels, jobs.ImportLabels, "Write a data set's labels as one layer.", vector)
    importing.add_argument("dataset", metavar="DATASET", help=DATASET)
    importing.add_argument("--crs", help="the CRS of the output (default: the first image's)")

    summary = "Cut labelled imagery into a data set of tiles."
    _add_labels(command(api.export_tiles, jobs.ExportTiles, summary, "a new or empty folder"))

    export = command(api.export_model, jobs.ExportModel, "Save a model as one ONNX file.", "the file, NAME.onnx")
    export.add_argument("model", metavar="MODEL", help="a model file, or a name in the library")

    summary = "Learn to generate imagery like yours. Ctrl+C stops it and saves a model that can resume."
    _add_training(command(api.train_generator, jobs.TrainGenerator, summary, model))
    summary = "Generate synthetic imagery from a caption, a place and a date."
    _add_sampling(command(api.generate, jobs.Generate, summary, "the GeoTIFF to write"))
    summary = "Measure how much one field changes a generator's pictures."
    _add_sampling(control := command(api.controllability, jobs.Controllability, summary, "a table of the changes"))
    control.add_argument("--reference", metavar="PATH", help="a raster or a folder of real imagery, for FID")
    control.add_argument("--report", metavar="FILE", help="an HTML page with the pictures")
    return root


def _add_sampling(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=f"a model file, a name in the library, or {RELEASED_NAME}")
    command.add_argument("--location", nargs=2, type=float, metavar=("LONGITUDE", "LATITUDE"), help="in degrees")


def _add_labels(command: argparse.ArgumentParser) -> None:
    command.add_argument("input", nargs="*", metavar="INPUT", help="rasters that the labels lie on")
    command.add_argument("--labels", help=f"what was drawn: {LAYER}")
    command.add_argument("--class-field", help=f"the field of LABELS that holds the class {USUAL_FIELDS}")
    command.add_argument("--areas", help=f"polygons of ground on which everything is drawn: {LAYER}")
    command.add_argument("--dataset", help=DATASET)


def _add_training(command: argparse.ArgumentParser) -> None:
    _add_labels(command)
    command.add_argument("--report", metavar="FILE", help="an HTML page on how good the model is")
    command.add_argument("--start-from", metavar="MODEL", help="a model to continue from")


def _add_prediction(command: argparse.ArgumentParser) -> None:
    command.add_argument("-m", "--model", required=True, help="a model file, an ONNX file, or a name in the library")
    command.add_argument("--extent", nargs=4, type=float, metavar=EDGES, help="where to look, in the raster's CRS")
    command.add_argument("--areas", help=f"polygons of zones to look and count in: {LAYER}")
    command.add_argument("--zone-field", help="the field of AREAS that names each zone (default: zone or name)")
    command.add_argument("--crs", help="the CRS of the features (default: the raster's)")
    command.add_argument("--output-counts", metavar="FILE", help="a table with a row for each zone and class")
    command.add_argument("--append-counts", action="store_true", help="add rows to that table if it exists")


def _add_shared(command: argparse.ArgumentParser, job: type[jobs.Job], output_help: str) -> None:
    command.add_argument("-o", "--output", required=not hasattr(job, "output"), help=output_help)
    advanced = command.add_argument_group("advanced")
    for name, kind, default, option in jobs.options(job):
        how: dict[str, Any] = {"action": "store_true"}
        text = option.help.replace("%", "%%")
        if kind is not bool:
            how = {"type": kind, "default": default, "choices": option.choices or None}
            text += "" if default is None else " (default: %(default)s)"
        (advanced if option.advanced else command).add_argument(f"--{name.replace('_', '-')}", help=text, **how)
    command.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    command.add_argument("-q", "--quiet", action="store_true", help="print only warnings, errors and the result")
