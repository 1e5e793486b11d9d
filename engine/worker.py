"""The engine as a child process: jobs in on standard input, events out on standard output, one JSON line each."""

import os
import queue
import sys
import threading
import time
import traceback
from typing import BinaryIO

from .. import jobs
from . import runner
from .monitor import Monitor

IDLE_SECONDS = 600
#: How long a job has to save and tidy up once the parent is gone.
GRACE_SECONDS = 1.5


class Worker:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        self._jobs: queue.Queue[tuple[jobs.Job, Monitor] | None] = queue.Queue()
        self._lock = threading.Lock()

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            while request := self._jobs.get(timeout=IDLE_SECONDS):
                self._send(_outcome(*request))
        except queue.Empty:
            return

    def _listen(self) -> None:
        monitor = Monitor()
        for line in self._requests:
            message = jobs.decode(line)
            if message == jobs.CANCEL:
                monitor.cancel.set()
            else:
                monitor = Monitor(self._send)
                self._jobs.put((message, monitor))
        # The pipe closes however the parent ends.
        monitor.cancel.set()
        self._jobs.put(None)
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    def _send(self, message: object) -> None:
        with self._lock:
            try:
                self._replies.write(jobs.encode(message))
                self._replies.flush()
            except OSError:
                return


def _outcome(job: jobs.Job, monitor: Monitor) -> jobs.Result | jobs.Failed:
    try:
        return runner.run(job, monitor)
    except jobs.OrthoscoutError as error:
        return jobs.Failed(type(error).__name__, str(error), vars(error))
    except Exception as error:  # noqa: BLE001 - a bug must reach the user as a message, and the log as a traceback
        traceback.print_exc()
        return jobs.Failed(jobs.EngineError.__name__, f"The engine failed unexpectedly: {error!r}. Please report it.")


def main() -> None:
    # Native libraries read and print on descriptors 0 and 1, so the protocol moves to private copies.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Worker(requests, replies).serve()
    sys.stderr.flush()
    os._exit(jobs.IDLE_EXIT_CODE)


if __name__ == "__main__":
    main()
