"""One training job in several worker processes on this machine."""

import os
import queue
import socket
import subprocess  # nosec B404
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ... import jobs
from ..monitor import Monitor

#: Where the processes find each other. With a file, none needs to listen beyond this machine.
MEETING = "ORTHOSCOUT_MEETING"
COMMAND = sys.executable, "-I", "-X", "utf8", Path(__file__).parent.parent / "launch.py", "engine.worker"


def is_member() -> bool:
    return MEETING in os.environ


def lead(job: jobs.Job, count: int, monitor: Monitor) -> Any:
    """The first worker's events and result. A fault in any of them ends them all."""
    shared = {
        MEETING: (monitor.scratch() / "meeting").as_uri(),
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "OMP_NUM_THREADS": str(max((os.process_cpu_count() or 1) // count, 1)),
    }
    if sys.platform != "win32":
        shared["GLOO_SOCKET_IFNAME"] = shared["NCCL_SOCKET_IFNAME"] = socket.if_indextoname(1)
    messages: queue.Queue[tuple[int, Any]] = queue.Queue()
    with ExitStack() as running:
        workers = [_start(rank, shared, messages, running) for rank in range(count)]
        for worker in workers:
            _send(worker, job)
        while True:
            if monitor.cancel.is_set():
                _send(workers[0], jobs.CANCEL)
            try:
                rank, message = messages.get(timeout=0.1)
            except queue.Empty:
                continue
            if isinstance(message, jobs.Failed) and not (rank and message.kind == jobs.CancelledError.__name__):
                raise jobs.ERRORS[message.kind](message.message, **message.details)
            if isinstance(message, int):
                raise jobs.EngineError(f"Training process {rank + 1} stopped unexpectedly (exit code {message}).")
            if rank == 0:
                if not isinstance(message, jobs.Event):
                    return message
                monitor.emit(message)


def _start(
    rank: int, shared: dict[str, str], messages: queue.Queue[tuple[int, Any]], running: ExitStack
) -> subprocess.Popen[bytes]:
    variables = os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    apart: dict[str, Any] = {"start_new_session": True, "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}
    worker = running.enter_context(subprocess.Popen(COMMAND, env=variables, **pipes, **apart))  # nosec B603

    def listen() -> None:
        for line in worker.stdout or ():
            if line.endswith(b"\n"):
                messages.put((rank, jobs.decode(line)))
        messages.put((rank, worker.wait()))

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    running.callback(listener.join)
    running.callback(worker.kill)
    return worker


def _send(worker: subprocess.Popen[bytes], message: object) -> None:
    # A dead worker is reported by its exit code.
    with suppress(OSError):
        if worker.stdin:
            worker.stdin.write(jobs.encode(message))
