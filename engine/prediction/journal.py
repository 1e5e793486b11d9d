"""The finished pieces of a run, kept on disk so that a stopped run goes on where it was."""

import hashlib
import io
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from compression import zstd
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Self

import numpy as np

from ... import jobs
from ...jobs import OutputError, Predict
from ..boxes import Array
from .places import Place

SECONDS_BETWEEN_SAVES, KEPT_DAYS = 1, 7
#: Settings that have no part in what a piece gives. The ground counts through each place's region.
APART = {"input", "more_inputs", "areas", "reviewed", "overwrite", "scheduler", "append_counts", "crs", "min_area"}

type Done = Mapping[str, Array]


def packed(done: Done) -> bytes:
    np.savez(content := io.BytesIO(), allow_pickle=False, **done)
    return zstd.compress(content.getbuffer(), -3)


def unpacked(content: bytes) -> Done:
    return dict(np.load(io.BytesIO(zstd.decompress(content)), allow_pickle=False))


class Journal:
    """It is deleted when the run succeeds."""

    def __init__(self, job: Predict, places: Sequence[Place]) -> None:
        self._path, self._saved = jobs.home() / "resume" / f"{_key(job, places)}.sqlite", time.monotonic()
        self._owned = True
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            _sweep(self._path.parent)
            self._open(self._path)
        except (OSError, sqlite3.Error) as error:
            # The same job is running elsewhere, or the journal is damaged. This run does without it.
            self._owned = getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY
            self._open("")

    def _open(self, path: Path | str) -> None:
        database = sqlite3.connect(path, timeout=0)
        try:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS done (content); COMMIT"
            )
            [(self.count,)] = database.execute("SELECT count(*) FROM done")
        except sqlite3.Error:
            database.close()
            raise
        self._database = database

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with suppress(sqlite3.Error):
            (self._database.rollback if error is None else self._database.commit)()
        self._database.close()
        if error is None and self._owned:
            with suppress(OSError):
                self._path.unlink()

    def replay(self) -> Iterator[Done]:
        rows = self._database.execute("SELECT content FROM done ORDER BY rowid LIMIT ?", [self.count])
        return (unpacked(content) for (content,) in rows)

    def add(self, content: bytes) -> None:
        try:
            self._database.execute("INSERT INTO done VALUES (?)", [content])
            if time.monotonic() - self._saved > SECONDS_BETWEEN_SAVES:
                self._database.commit()
                self._saved = time.monotonic()
        except sqlite3.Error as error:
            raise OutputError(f"Can't write in {self._path.parent}: {error}. Free some space there.") from error


def _key(job: Predict, places: Sequence[Place]) -> str:
    """It changes with any file or setting that could change a piece."""
    settings = {item.name: getattr(job, item.name) for item in fields(job) if item.name not in APART}
    settings |= {name: bool(value) for name, value in settings.items() if name.startswith("output")}
    digest = hashlib.sha256(jobs.encode([settings, _version(job.model), _version(__file__)]))
    for place in places:
        scenes = [scene for look in place.looks for scene in look]
        digest.update(jobs.encode([(one.raster, one.footprint.wkb_hex, *map(_version, one.files)) for one in scenes]))
        digest.update(place.zones.region.wkb)
    return digest.hexdigest()[:32]


def _version(path: str) -> tuple[int, ...]:
    """Nothing for a URL."""
    with suppress(OSError):
        status = Path(path).stat()
        return status.st_mtime_ns, status.st_size
    return ()


def _sweep(folder: Path) -> None:
    for file in folder.iterdir():
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > KEPT_DAYS * 86400:
                file.unlink()
