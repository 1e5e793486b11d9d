"""DOTA's text files: four corners in pixels, a class, and whether the object is difficult."""

import re
from collections.abc import Sequence
from pathlib import Path

from .folder import Folder
from .sample import Label, Sample, at, corners, ring, text_of, written

NAME = "DOTA"
HEADER = re.compile(r"\s*(imagesource|gsd|acquisition dates?)\s*:(.*)", re.IGNORECASE)
LINE = re.compile(r"\s*([-+.,\deE]+[ \t]+){8}(?![-+.,\deE]+[ \t]*(\n|$))(\S*[^\s\d.,eE+-]|\d+[ \t]+[012]\s*(\n|$))")


def claim(folder: Folder) -> list[Path]:
    return folder.text_files(lambda head: HEADER.match(head) or LINE.match(head))


def read(files: list[Path], folder: Folder) -> list[Sample]:
    samples = []
    for file in files:
        samples.append(sample := folder.sample(file, file.stem))
        for number, line in enumerate(text_of(file).split("\n"), 1):
            if header := HEADER.match(line):
                if header[1].lower() == "gsd" and re.fullmatch(r"\d+\.?\d*", header[2].strip()):
                    sample.pixel_size = float(header[2]) or None
            elif cells := line.split():
                with at(file, f"line {number}"):
                    if len(cells) < 9:
                        raise ValueError("it should have four corners and a class")
                    flag = cells.pop() if len(cells) > 9 and cells[-1] in {"0", "1", "2"} else "0"
                    sample.labels.append(Label(ring(cells[:8]), " ".join(cells[8:]), flag != "0"))
    return folder.with_negatives(samples)


def image_path(split: str, name: str) -> str:
    return f"{split}/images/{name}"


def write(samples: Sequence[Sample], names: Sequence[str], root: Path) -> None:
    """Spaces part the fields, so those in a class's name become hyphens."""
    for sample in samples:
        rows = [
            [*written(corners(label.shape)), "-".join((label.name or "").split()), str(int(label.difficult))]
            for label in sample.labels
        ]
        target = root / str(sample.split) / "labelTxt" / f"{sample.image.stem}.txt"
        target.parent.mkdir(exist_ok=True)
        target.write_text("".join(" ".join(row) + "\n" for row in rows), encoding="utf-8")
