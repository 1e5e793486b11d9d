"""How a running job reports, and learns that it should stop."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..jobs import CancelledError, Event, Log, Progress

SECONDS_BETWEEN_UPDATES = 0.2


@dataclass
class Monitor:
    emit: Callable[[Event], None] = lambda event: None
    cancel: threading.Event = field(default_factory=threading.Event)
    started: float = field(default_factory=time.monotonic)
    #: Closed when the job ends.
    tidying: ExitStack = field(default_factory=ExitStack)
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

    def track[Item](
        self, items: Iterable[Item], count: int, stage: str, span: tuple[float, float] = (0, 1)
    ) -> Iterator[Item]:
        """`items`, with progress through `span` and the time left reported as each arrives."""
        started = time.monotonic()
        for number, item in enumerate(items, 1):
            self.check()
            done = (span[1] - span[0]) * number / count
            self.progress(span[0] + done, stage, (time.monotonic() - started) * max(1 - span[0] - done, 0) / done)
            yield item
        self.check()

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For downloads, which MINUTES doesn't count."""
        began = time.monotonic()
        yield
        self.started += time.monotonic() - began

    def scratch(self) -> Path:
        """A new folder that lasts as long as the job."""
        return Path(
            self.tidying.enter_context(tempfile.TemporaryDirectory(prefix="orthoscout-", ignore_cleanup_errors=True))
        )

    def check(self) -> None:
        if self.cancel.is_set():
            raise CancelledError
