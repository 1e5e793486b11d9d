"""The warm engine process, and running a job in it. Standard library only."""

import queue
import shutil
import subprocess  # nosec B404
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any, cast

from .. import jobs
from ..jobs import CancelledError, EngineError
from ..models import card as model_file
from . import environment, install

#: A worker that hasn't answered a cancel by then is killed.
CANCEL_SECONDS = 1.6
MAX_LOG_BYTES = 2**20


class _Worker:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.setting = (install.python(), dict(variables))
        self.log = jobs.home() / "engine.log"
        self.messages: queue.Queue[Any] = queue.Queue()
        with self.log.open("wb" if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES else "ab") as log:
            command = environment.module_command(install.python(), "engine.worker")
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = environment.start(command, environment.clean(variables), **pipes)
        self._requests = cast(IO[bytes], self.process.stdin)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with cast(IO[bytes], self.process.stdout) as replies:
            for line in replies:
                if line.endswith(b"\n"):
                    self.messages.put(jobs.decode(line))
        self.messages.put(self.process.wait())

    def send(self, message: object) -> None:
        # A dead worker is reported by its exit code.
        with suppress(OSError, ValueError):
            self._requests.write(jobs.encode(message))
            self._requests.flush()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self._requests.close()


_lock = threading.Lock()
_workers: set[_Worker] = set()
_idle: list[_Worker] = []


def run(
    job: jobs.Job,
    on_event: Callable[[jobs.Event], None],
    cancelled: Callable[[], bool],
    variables: Mapping[str, str],
) -> jobs.Result:
    """Do `job` in a warm worker, or in a new one if that is busy."""
    install.require_engine()
    worker = _take(variables)
    outcome = None
    try:
        outcome = _follow(worker, job, on_event, cancelled)
    finally:
        _release(worker, reusable=outcome is not None)
    if outcome is None:
        # It reached its idle limit just as the job was sent.
        return run(job, on_event, cancelled, variables)
    if isinstance(outcome, jobs.Failed):
        raise jobs.ERRORS[outcome.kind](outcome.message, **outcome.details)
    return outcome


def stop_idle() -> None:
    with _lock:
        while _idle:
            _workers.discard(_idle[-1])
            _idle.pop().stop()


def stop_all() -> None:
    with _lock:
        for worker in _workers:
            worker.stop()
        _workers.clear()
        _idle.clear()


def _take(variables: Mapping[str, str]) -> _Worker:
    with _lock:
        warm = _idle.pop() if _idle else None
    if warm and warm.process.poll() is None and warm.setting == (install.python(), variables):
        return warm
    if warm:
        _release(warm, reusable=False)
    try:
        worker = _Worker(variables)
    except OSError as error:
        raise EngineError(f"The engine can't start ({error}). Run Orthoscout > Set up engine to repair it.") from error
    with _lock:
        _workers.add(worker)
    return worker


def _release(worker: _Worker, reusable: bool) -> None:
    with _lock:
        if reusable and not _idle and worker in _workers:
            _idle.append(worker)
            return
        _workers.discard(worker)
    worker.stop()


def _follow(
    worker: _Worker, job: jobs.Job, on_event: Callable[[jobs.Event], None], cancelled: Callable[[], bool]
) -> jobs.Result | jobs.Failed | None:
    worker.send(job)
    checkpoint, note, deadline = None, "", None
    while True:
        if deadline is None and cancelled():
            worker.send(jobs.CANCEL)
            deadline = time.monotonic() + CANCEL_SECONDS
        if deadline and time.monotonic() > deadline:
            worker.stop()
            return _rescue(checkpoint, job.output)
        try:
            message = worker.messages.get(timeout=0.05)
        except queue.Empty:
            continue
        if isinstance(message, jobs.Checkpoint):
            checkpoint, note = message.path, f" The best model so far is at {message.path}."
        elif isinstance(message, jobs.Event):
            on_event(message)
        elif isinstance(message, jobs.Failed):
            return jobs.Failed(message.kind, message.message + note, message.details)
        elif not isinstance(message, int):
            return message
        elif message == jobs.IDLE_EXIT_CODE:
            return None
        else:
            raise EngineError(
                f"The engine stopped unexpectedly (exit code {message}); it may have run out of memory. Run the job "
                f"again. If this keeps happening, run Orthoscout > Set up engine, and see {worker.log}.{note}"
            )


def _rescue(checkpoint: str | None, output: str) -> jobs.Trained:
    """A cancelled run's best weights as its result, when the worker was too busy to save them itself."""
    if checkpoint is None:
        raise CancelledError
    with suppress(FileNotFoundError):
        shutil.move(shutil.move(checkpoint, f"{output}.partial"), output)
    card = model_file.read(output)
    return jobs.Trained(output, card.threshold, card.scores, cancelled=True)
