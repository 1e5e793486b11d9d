"""The user's models: those kept in the library folder, and those used lately."""

import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsSettings

from .. import jobs
from ..jobs import ModelError, OptionError, OutputError
from ..models import card
from ..models.card import SUFFIX, Card

FILE_FILTER = f"Orthoscout models (*{SUFFIX})"
RUNNABLE_FILTER = f"Models (*{SUFFIX} *{card.ONNX_SUFFIX})"
#: QGIS refuses a value that no filter matches, such as the name of a starter model.
ANY_FILE_FILTER = f"{FILE_FILTER};;All files (*)"
RECENT_KEY, RECENT_COUNT = "orthoscout/recentModels", 20


@dataclass(frozen=True)
class Entry:
    path: Path
    card: Card

    @property
    def is_starter(self) -> bool:
        return self.path.parent == card.STARTERS

    @property
    def is_kept(self) -> bool:
        return self.path.parent == card.library().absolute()

    @property
    def value(self) -> str:
        """For MODEL. A starter goes by its name, so that a saved Processing model runs on any machine."""
        return self.path.stem if self.is_starter else str(self.path)

    @property
    def title(self) -> str:
        return self.card.title if self.is_starter else self.path.stem

    @property
    def score(self) -> str:
        names = {"ap50": "AP50", "iou": "IoU", "precision": "precision", "recall": "recall", "loss": "loss"}
        return ", ".join(
            f"{name} {self.card.scores[key]:.2f}" for key, name in names.items() if key in self.card.scores
        )

    @property
    def picture(self) -> Path:
        return self.path.with_suffix(".svg") if self.is_starter else card.picture(self.card)


def plain_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-")[:60] or "untitled"


def new_path(subject: str) -> Path:
    return card.library() / f"{plain_name(subject)}-{time.strftime('%Y%m%d-%H%M%S')}{SUFFIX}"


def remember(model: str) -> None:
    model = Path(model).stem if Path(model).parent == card.STARTERS else model
    others = [path for path in QgsSettings().value(RECENT_KEY, [], list) if path != model]
    QgsSettings().setValue(RECENT_KEY, [model, *others][:RECENT_COUNT])


def entries(task: str | None = None) -> list[Entry]:
    """The latest used first, and the starter models last."""
    used = [Path(card.locate(model)) for model in QgsSettings().value(RECENT_KEY, [], list)]
    kept = sorted(
        path.absolute() for suffix in (SUFFIX, card.ONNX_SUFFIX) for path in card.library().glob(f"*{suffix}")
    )
    found = []
    for path in dict.fromkeys([*used, *kept, *sorted(card.STARTERS.glob(f"*{SUFFIX}"))]):
        with suppress(ModelError, OSError):
            found.append(
                Entry(path, card.loads(_note(path).read_bytes(), path) if card.is_onnx(path) else card.read(path))
            )
    return [entry for entry in found if task in (None, entry.card.task)]


def add(source: Path, name: str, describe: Callable[[str], Card]) -> Path:
    """Keep a copy of a model. `describe` reads an ONNX file, and sees the copy, which must work by itself."""
    if not card.is_onnx(source):
        card.read(source)
    target = _free(name, card.ONNX_SUFFIX if card.is_onnx(source) else SUFFIX)
    partial = target.parent / ".partial" / target.name
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, partial)
        if card.is_onnx(source):
            _note(target).write_text(card.dumps(describe(str(partial))), encoding="utf-8")
        return partial.replace(target)
    except OSError as error:
        raise OutputError(f"Can't copy {source} into the library: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def rename(path: Path, name: str) -> Path:
    target = _free(name, _kept(path).suffix)
    try:
        path.rename(target)
        if card.is_onnx(path) and _note(path).exists():
            _note(path).replace(_note(target))
    except OSError as error:
        raise OutputError(f"Can't rename {path.name}: {error.strerror}.") from error
    return target


def delete(path: Path) -> None:
    others = entries()
    try:
        _kept(path).unlink()
        _note(path).unlink(missing_ok=True)
        for picture in {one.picture for one in others if one.path == path} - {
            one.picture for one in others if one.path != path
        }:
            picture.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Can't delete {path.name}: {error.strerror}.") from error


def work_folder(project_folder: str) -> Path:
    """Where the panel keeps labels and results: beside the project, once that is saved."""
    return Path(project_folder, "orthoscout") if project_folder else jobs.home() / "work"


def _note(path: Path) -> Path:
    """The card of an ONNX file, which only the engine can work out."""
    return path.with_name(f"{path.name}.json")


def _kept(path: Path) -> Path:
    if path.resolve().parent != card.library().resolve() or not path.is_file():
        raise ModelError(
            f"{path.stem} isn't one of your library's models. Starter models and other files stay as they are."
        )
    return path


def _free(name: str, suffix: str) -> Path:
    if not re.fullmatch(r"\w([\w ()+,.-]{0,78}[\w)])?", name):
        raise OptionError(f"'{name}' can't be a model's name. Use up to 80 letters, digits, spaces and hyphens.")
    if any(path.stem.casefold() == name.casefold() for path in (*card.library().glob("*"), *card.STARTERS.glob("*"))):
        raise OptionError(f"The library already has a model named {name}. Choose another name.")
    return card.library().absolute() / f"{name}{suffix}"
