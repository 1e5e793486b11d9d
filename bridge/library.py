"""The user's models: those kept in the library folder, and those used lately."""

import re
import time
from contextlib import suppress
from pathlib import Path

from qgis.core import QgsSettings

from .. import jobs
from ..models import card
from ..models.card import SUFFIX

FILE_FILTER = f"Orthoscout models (*{SUFFIX})"
RECENT_KEY, RECENT_COUNT = "orthoscout/recentModels", 20


def folder() -> Path:
    return jobs.home() / "models"


def new_path(subject: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", subject).strip("-")[:60] or "model"
    return folder() / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}{SUFFIX}"


def resolve(model: str) -> str:
    """The file for a MODEL parameter, which is a path or a name in the library."""
    named = folder() / f"{model}{SUFFIX}"
    return str(named if named.is_file() and not Path(model).is_file() else Path(model).absolute())


def remember(model: str) -> None:
    others = [path for path in QgsSettings().value(RECENT_KEY, [], list) if path != model]
    QgsSettings().setValue(RECENT_KEY, [model, *others][:RECENT_COUNT])


def recent(task: str | None) -> list[Path]:
    """The models for `task` that can still be read, the latest used first."""
    used = map(Path, QgsSettings().value(RECENT_KEY, [], list))
    found = []
    for path in dict.fromkeys([*used, *sorted(folder().glob(f"*{SUFFIX}"))]):
        with suppress(jobs.ModelError):
            card.read(path, task)
            found.append(path)
    return found
