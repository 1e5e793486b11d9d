"""The files of a data set, and which image a label file means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath

from ....jobs import RASTER_FILE, LabelError
from ...monitor import Monitor
from .sample import Sample, folder_split, split_in

IMAGE_FOLDER = re.compile("image|img", re.IGNORECASE)
HEAD_BYTES = 2**14


class Folder:
    def __init__(self, path: Path, class_field: str | None, monitor: Monitor) -> None:
        """`path` is the data set's folder, or one label file in it."""
        if not path.exists():
            raise LabelError(f"There is no DATASET at {path}. Choose a folder of labelled images, or its label file.")
        self.class_field, self.monitor = class_field, monitor
        self.chosen = path.absolute() if path.is_file() else None
        self.root = self.chosen.parent if self.chosen else path.absolute()
        self.files = _walk(self.root)
        self.images = [file for file in self.files if RASTER_FILE.search(file.name)]
        # Labels are often in a folder beside that of the images.
        for parent in list(self.root.parents)[:2]:
            if not self.images:
                beside = [
                    one
                    for one in parent.iterdir()
                    if one.is_dir() and (IMAGE_FOLDER.search(one.name) or folder_split(one.name))
                ]
                self.images = [file for one in sorted(beside) for file in _walk(one) if RASTER_FILE.search(file.name)]
        self._meant: dict[tuple[Path, Path], PureWindowsPath] = {}
        self._named: dict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            self._named[image.name.casefold()].append(image)
            self._named[image.stem.casefold()].append(image)

    def label_files(self, *suffixes: str) -> list[Path]:
        return [file for file in ([self.chosen] if self.chosen else self.files) if file.suffix.lower() in suffixes]

    def text_files(self, recognised: Callable[[str], object]) -> list[Path]:
        """The files of a format with one for each image, given the test of a file's head. Empty ones count too."""
        texts = self.label_files(".txt")
        if self.label_files(".yaml", ".yml") and self.chosen:
            texts = [file for file in self.files if file.suffix.lower() == ".txt"]
        claimed = {file.parent for file in texts[:: len(texts) // 200 + 1] if recognised(self.head(file))}
        return [
            file
            for file in texts
            if (claimed and self.named(file.stem)) or (file.parent in claimed and recognised(self.head(file)))
        ]

    def head(self, file: Path) -> str:
        """Enough of a file to tell its format."""
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            return text.read(HEAD_BYTES)

    def named(self, name: str) -> list[Path]:
        given = PureWindowsPath(name.casefold())
        return self._named.get(given.name) or self._named.get(given.stem if RASTER_FILE.search(name) else "", [])

    def sample(self, label_file: Path, *names: str, among: Sequence[Path] | None = None) -> Sample:
        """For the first of `names` that an image has. Of several, it is the one whose path has most in common."""
        name = next((name for name in names if self.named(name)), names[0])
        images = self.named(name) if among is None else among
        if not images:
            return Sample(Path(PureWindowsPath(name).name), split=self.split_of(label_file), missing=True)

        def kinship(image: Path) -> tuple[int, bool, int]:
            given = PureWindowsPath(name.casefold()).parts[::-1]
            ending = sum(one == other.casefold() for one, other in zip(given, image.parts[::-1], strict=False))
            return ending, self.split_of(image) == self.split_of(label_file), len({*image.parts} & {*label_file.parts})

        best, *others = sorted(images, key=kinship, reverse=True) if len(images) > 1 else images
        if others and kinship(others[0]) == kinship(best):
            raise LabelError(f"{label_file.name} names {name}, which could be {best} or {others[0]}. Remove one.")
        given = PureWindowsPath(name.casefold())
        if (earlier := self._meant.setdefault((label_file, best), given)).parent != given.parent and among is None:
            raise LabelError(
                f"{label_file.name} names both {earlier} and {given}, and only {best} is there. Add the other."
            )
        return Sample(best, split=self.split_of(label_file) or self.split_of(best))

    def split_of(self, file: Path) -> str | None:
        """By its folders within the data set, or by the name of a file that lists many images."""
        inside = Path(os.path.relpath(file, self.root))
        lists_many = file.suffix.lower() in {".csv", ".json", ".parquet"} and not self.named(file.stem)
        found = [split_in(file.stem) if lists_many else None, *map(folder_split, inside.parts[-2::-1])]
        return next(filter(None, found), None)

    def with_negatives(self, samples: Iterable[Sample]) -> list[Sample]:
        """Also the images beside labelled ones that have no labels. A preview in another folder is none of them."""
        found = list(samples)
        used = {path for sample in found for path in (sample.image, sample.mask)}
        splits: dict[Path, set[str | None]] = defaultdict(set)
        for sample in found:
            splits[sample.image.parent].add(sample.split)
        # One file of several may list only its own split's images.
        others = [
            file for file in self.files if self.chosen and file != self.chosen and file.suffix == self.chosen.suffix
        ]
        if any(split_in(file.stem) or self.named(file.stem) for file in others):
            return found
        for image in self.images:
            if image not in used and (own := splits.get(image.parent)):
                found.append(Sample(image, split=next(iter(own)) if len(own) == 1 else None))
        return found


def _walk(root: Path) -> list[Path]:
    files, seen = [], set()
    for folder, folders, names in root.walk(follow_symlinks=True):
        # macOS adds hidden twins, and a link can lead back to where it lies.
        folders[:] = [
            name for name in folders if not name.startswith((".", "__MACOSX")) and (folder / name).resolve() not in seen
        ]
        seen.add(folder.resolve())
        files += [folder / name for name in names if not name.startswith(".")]
    return sorted(files)
