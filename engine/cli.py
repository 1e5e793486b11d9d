"""The `orthoscout` command. The result goes to standard output as JSON, and all else to standard error."""

import argparse
import json
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict

from tqdm import tqdm

from .. import jobs
from . import api


def main(arguments: Sequence[str] | None = None) -> int:
    settings = vars(_parser().parse_args(arguments))
    run, quiet = settings.pop("run"), settings.pop("quiet")
    cancel = threading.Event()

    def stop(number: int, _: object) -> None:
        cancel.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)

    # Its default lock would start a helper process.
    tqdm.set_lock(threading.RLock())
    checkpoint = ""
    with tqdm(total=100, bar_format="{percentage:3.0f}% |{bar:30}| {desc}", leave=False, disable=quiet or None) as bar:

        def show(event: jobs.Event) -> None:
            nonlocal checkpoint
            match event:
                case jobs.Progress():
                    bar.n = 100 * event.fraction
                    bar.set_description_str(str(event))
                case jobs.Checkpoint():
                    checkpoint = f" The best model so far is at {event.path}."
                case jobs.Log(warning=True):
                    bar.write(f"Warning: {event.text}", sys.stderr)
                case _ if not quiet:
                    bar.write(event.text if isinstance(event, jobs.Log) else str(event), sys.stderr)

        try:
            with redirect_stdout(sys.stderr):
                result = run(**settings, on_event=show, cancel=cancel)
        except jobs.OrthoscoutError as error:
            bar.write(f"orthoscout: {error}{checkpoint}", sys.stderr)
            return 130 if isinstance(error, jobs.CancelledError) else 1
    print(json.dumps(asdict(result)))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("orthoscout", description="Find objects in imagery, from a few drawn examples.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    areas = "polygons, as FILE or 'FILE|layername=NAME'"

    summary = "Train a detector on drawn objects. Ctrl+C stops it and saves the best weights so far."
    train = commands.add_parser("traindetector", help=summary, description=summary)
    train.set_defaults(run=api.train_detector)
    train.add_argument("input", nargs="*", metavar="INPUT", help="rasters that the labels were drawn on")
    train.add_argument("--labels", help=f"the drawn objects: {areas}")
    train.add_argument("--class-field", help="the field of LABELS that holds the class (default: class or label)")
    train.add_argument("--areas", help=f"ground on which every object is drawn: {areas}")
    train.add_argument("--dataset", help="a folder of labelled images, or the label file in it")
    train.add_argument("--start-from", metavar="MODEL", help="a model to continue from")
    _add_shared(train, jobs.TrainDetector, "the model file to write, NAME.orthoscout")

    summary = "Find a model's objects on a raster."
    detect = commands.add_parser("detect", help=summary, description=summary)
    detect.set_defaults(run=api.detect)
    detect.add_argument("input", metavar="INPUT", help="the raster")
    detect.add_argument("-m", "--model", required=True, help="a model file")
    edges = ("WEST", "SOUTH", "EAST", "NORTH")
    detect.add_argument("--extent", nargs=4, type=float, metavar=edges, help="where to look, in the raster's CRS")
    detect.add_argument("--areas", help=f"zones to look and count in: {areas}")
    detect.add_argument("--zone-field", help="the field of AREAS that names each zone (default: zone or name)")
    detect.add_argument("--crs", help="the CRS of the output (default: the raster's)")
    detect.add_argument("--output-counts", metavar="FILE", help="a table of counts for each zone and class")
    detect.add_argument("--append-counts", action="store_true", help="add rows to that table if it exists")
    _add_shared(detect, jobs.Detect, "the vector file to write, such as objects.gpkg")
    return parser


def _add_shared(command: argparse.ArgumentParser, job: type[jobs.Job], output_help: str) -> None:
    command.add_argument("-o", "--output", required=True, help=output_help)
    advanced = command.add_argument_group("advanced")
    for name, kind, default, option in jobs.options(job):
        (advanced if option.advanced else command).add_argument(
            f"--{name.replace('_', '-')}",
            type=kind,
            default=default,
            choices=option.choices or None,
            help=option.help.replace("%", "%%") + ("" if default is None else " (default: %(default)s)"),
        )
    command.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    command.add_argument("-q", "--quiet", action="store_true", help="print only warnings, errors and the result")


if __name__ == "__main__":
    sys.exit(main())
