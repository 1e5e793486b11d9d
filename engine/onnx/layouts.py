"""How other tools lay out a network's outputs, and each of those as ours. Shapes here have no batch axis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..boxes import Array

#: Of the usual networks, those with a coarser level, and those with a finer one.
STRIDES_PX = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))


@dataclass(frozen=True)
class Layout:
    """A table with a row for each candidate."""

    name: str
    #: How many of its fields aren't class scores or mask coefficients.
    fixed: int
    #: From its rows and the number of classes to boxes and scores.
    decode: Callable[[Array, int], tuple[Array, Array]]
    fields_first: bool = False
    #: How many rows it can have for each cell. With none, it lists finished objects, each with its class's number.
    rows_a_cell: tuple[int, ...] = (1,)
    oriented: bool = False

    def class_fields(self, shapes: Sequence[tuple[int, ...]]) -> int:
        return shapes[0][not self.fields_first] - self.fixed - _prototypes(shapes)

    def fits(self, shapes: Sequence[tuple[int, ...]], size: Sequence[int], declared: bool) -> bool:
        """Unless the layout was `declared`, the number of rows must be one that inputs of `size` give."""
        if len(shapes[0]) != 2 or (self.oriented and _prototypes(shapes)):
            return False
        if not self.rows_a_cell:
            return self.class_fields(shapes) == 0 and (declared or not _of_cells(shapes[0][0], size, (1, 3)))
        rows = shapes[0][self.fields_first]
        return self.class_fields(shapes) > 0 and (declared or _of_cells(rows, size, self.rows_a_cell))

    def __call__(self, outputs: Sequence[Array], classes: int) -> list[Array]:
        rows = outputs[0].T if self.fields_first else outputs[0]
        count = _prototypes([output.shape for output in outputs])
        return [*self.decode(rows, classes), *([rows[:, -count:], outputs[1]] if count else [])]


def _prototypes(shapes: Sequence[tuple[int, ...]]) -> int:
    return shapes[1][0] if len(shapes) > 1 and len(shapes[1]) == 3 else 0


def _of_cells(rows: int, size: Sequence[int], anchors: Sequence[int]) -> bool:
    cells = (sum(math.prod(math.ceil(side / stride) for side in size) for stride in one) for one in STRIDES_PX)
    return any(rows == count * each for count in cells for each in anchors)


def _corners(rows: Array, *more: Array) -> Array:
    return np.column_stack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2, *more])


def _with_objectness(rows: Array, classes: int) -> tuple[Array, Array]:
    # With one class, YOLOv5 and v7 never train its score. YOLOv6 has that score, and an objectness of 1.
    trained = classes > 1 or (rows[:, 4] == 1).all()
    return _corners(rows), rows[:, 4:5] * (rows[:, 5 : 5 + classes] if trained else 1)


def _listed(rows: Array, classes: int) -> Array:
    return (rows[:, 5:6].round() == np.arange(classes)) * rows[:, 4:5]


LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout("yolov5", 5, _with_objectness, rows_a_cell=(1, 3)),
        Layout("yolov8", 4, lambda rows, n: (_corners(rows), rows[:, 4 : 4 + n]), fields_first=True),
        Layout("oriented", 5, lambda rows, _: (_corners(rows, rows[:, -1]), rows[:, 4:-1]), True, oriented=True),
        Layout("end-to-end", 6, lambda rows, n: (rows[:, :4], _listed(rows, n)), rows_a_cell=()),
        Layout(
            "end-to-end-oriented", 7, lambda rows, n: (_corners(rows, rows[:, 6]), _listed(rows, n)), False, (), True
        ),
    )
}


@dataclass(frozen=True)
class Semantic:
    """A map of probabilities, of logits, or of class numbers."""

    #: Whether each of the model's classes is wanted, as all but the background are.
    wanted: tuple[bool, ...]
    logits: bool

    @staticmethod
    def fits(shape: tuple[int, ...], size: Sequence[int]) -> bool:
        return len(shape) in {2, 3} and shape[-2:] == tuple(size)

    def __call__(self, outputs: Sequence[Array], _: int) -> list[Array]:
        planes, wanted = outputs[0].reshape(-1, *outputs[0].shape[-2:]), np.array(self.wanted)
        if len(planes) == 1 and planes.dtype.kind != "f":
            return [(planes == np.flatnonzero(wanted)[:, None, None]).astype(np.float32)]
        planes = planes.astype(np.float32)
        if len(planes) == 1:
            return [0.5 + 0.5 * np.tanh(planes / 2) if self.logits else planes]
        if self.logits:
            planes = np.exp(planes - planes.max(0))
            planes /= planes.sum(0)
        return [planes[wanted] * (planes[wanted] > planes[~wanted].max(0, initial=0))]
