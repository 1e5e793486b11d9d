"""How a running job reports, and learns that it should stop."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..jobs import CancelledError, Event, Log, Progress

SECONDS_BETWEEN_UPDATES = 0.2


@dataclass
class Monitor:
    emit: Callable[[Event], None] = lambda event: None
    cancel: threading.Event = field(default_factory=threading.Event)
    started: float = field(default_factory=time.monotonic)
    _last: tuple[float, str] = (0.0, "")

    def log(self, text: str) -> None:
        self.emit(Log(text))

    def warn(self, text: str) -> None:
        self.emit(Log(text, warning=True))

    def progress(self, fraction: float, stage: str, seconds_left: float | None = None) -> None:
        now = time.monotonic()
        if fraction >= 1 or stage != self._last[1] or now - self._last[0] >= SECONDS_BETWEEN_UPDATES:
            self._last = now, stage
            self.emit(Progress(min(fraction, 1.0), stage, seconds_left))

    def check(self) -> None:
        if self.cancel.is_set():
            raise CancelledError
