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
RUNNABLE_FILTER = f"Models (*{SUFFIX} *{card.ONNX_SUFFIX})"
#: QGIS refuses a value that no filter matches, such as the name of a starter model.
ANY_FILE_FILTER = f"{FILE_FILTER};;All files (*)"
RECENT_KEY, RECENT_COUNT = "orthoscout/recentModels", 20


def new_path(subject: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", subject).strip("-")[:60] or "model"
    return card.library() / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}{SUFFIX}"


def remember(model: str) -> None:
    model = Path(model).stem if Path(model).parent == card.STARTERS else model
    others = [path for path in QgsSettings().value(RECENT_KEY, [], list) if path != model]
    QgsSettings().setValue(RECENT_KEY, [model, *others][:RECENT_COUNT])


def offered(task: str | None) -> dict[str, str]:
    """The title of each model for `task` by its MODEL value: the latest used first, and the starter models last."""
    used = [Path(card.locate(model)) for model in QgsSettings().value(RECENT_KEY, [], list)]
    found = {}
    for path in [*used, *sorted(card.library().glob(f"*{SUFFIX}")), *sorted(card.STARTERS.glob(f"*{SUFFIX}"))]:
        with suppress(jobs.ModelError):
            # A starter goes by its name, so that a saved Processing model runs on any machine.
            value = path.stem if path.parent == card.STARTERS else str(path)
            found[value] = card.read(path, task).title or path.stem
    return found
