"""Pascal VOC's XML, and DIOR's oriented form of it."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree  # nosec B405

from ....jobs import field_text
from .folder import Folder
from .sample import SPLITS, Label, Sample, at, box, ring, text_of, written

NAME = "Pascal VOC"
EDGES = ("xmin", "ymin", "xmax", "ymax")
CORNERS = [f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]


def claim(folder: Folder) -> list[Path]:
    files = [file for file in folder.label_files(".xml") if "<annotation" in folder.head(file)]
    # One that is empty is claimed too, so that its image isn't taken to have no objects.
    files += [
        file for file in folder.label_files(".xml") if files and not file.stat().st_size and folder.named(file.stem)
    ]
    # DIOR has every object twice.
    return [file for file in files if "oriented" not in file.parent.name.lower()] or files


def read(files: list[Path], folder: Folder) -> list[Sample]:
    samples = []
    for file in files:
        with at(file):
            # Expat refuses entity bombs, and ElementTree follows no external entity.
            root = ElementTree.fromstring(file.read_bytes().lstrip())  # nosec B314
            # The name inside is often that of a file long since renamed.
            sample = folder.sample(file, file.stem, (root.findtext("filename") or file.stem).strip())
            width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        sample.size = (width, height) if width and height else None
        for number, item in enumerate(root.findall("object"), 1):
            with at(file, f"object {number}"):
                upright = item.find("bndbox") is not None
                tags = [f"bndbox/{edge}" for edge in EDGES] if upright else [f"robndbox/{tag}" for tag in CORNERS]
                if None in (cells := [item.findtext(tag) for tag in tags]):
                    raise ValueError("its bndbox is missing or lacks an edge")
                difficult = (item.findtext("difficult") or "0").strip() == "1"
                sample.labels.append(
                    Label(box(cells) if upright else ring(cells), field_text(item.findtext("name")), difficult)
                )
        samples.append(sample)
    samples = folder.with_negatives(samples)
    for file in [*folder.files, *folder.root.parent.glob("ImageSets/**/*.txt")]:
        if "imagesets" in str(file.parent).lower() and (split := SPLITS.get(file.stem.lower())):
            listed = {line.strip() for line in text_of(file).split("\n")}
            for sample in samples:
                sample.split = split if sample.image.stem in listed else sample.split
    return samples


def image_path(split: str, name: str) -> str:
    return f"JPEGImages/{name}"


def write(samples: Sequence[Sample], names: Sequence[str], root: Path) -> None:
    def add(parent: ElementTree.Element, tag: str, **texts: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, text in texts.items():
            ElementTree.SubElement(element, name).text = str(text)
        return element

    for folder in ("Annotations", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for sample in samples:
        page = add(ElementTree.Element("root"), "annotation", folder="JPEGImages", filename=sample.image.name)
        add(page, "size", **dict(zip(("width", "height"), sample.size or (0, 0), strict=True)), depth=3)
        for label in sample.labels:
            item = add(page, "object", name=label.name, pose="Unspecified", truncated=0, difficult=int(label.difficult))
            add(item, "bndbox", **dict(zip(EDGES, written(label.shape.bounds), strict=True)))
        ElementTree.indent(page)
        ElementTree.ElementTree(page).write(root / "Annotations" / f"{sample.image.stem}.xml", encoding="utf-8")
    for split in {sample.split for sample in samples}:
        stems = "".join(f"{sample.image.stem}\n" for sample in samples if sample.split == split)
        (root / "ImageSets" / "Main" / f"{split}.txt").write_text(stems, encoding="utf-8")
