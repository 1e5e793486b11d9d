"""The `orthoscout` command. The result goes to standard output as JSON, and all else to standard error."""

import json
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict

from tqdm import tqdm

from .. import jobs
from .commands import parser


def main(arguments: Sequence[str] | None = None) -> int:
    settings = vars(parser().parse_args(arguments))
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


if __name__ == "__main__":
    sys.exit(main())
