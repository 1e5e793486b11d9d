"""From a segmenter's scores in a window to a class for each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..boxes import Array
from ..imagery.grid import Window

BACKGROUND, NODATA = 0, 255
#: Scores are kept as bytes, in which this is 1.
CERTAIN = 250
#: The core of an object is at least this wide.
SEED_PX = 5


@dataclass(frozen=True)
class Block:
    """A piece of the map. Arrays are bytes (rows, columns)."""

    window: Window
    #: Classes count from 1.
    classes: Array
    #: Of the likeliest class.
    scores: Array


def likeliest(scores: Array) -> tuple[Array, Array]:
    """The class and the score of each pixel, from `scores` (classes, rows, columns)."""
    best, top = np.ones(scores.shape[1:], np.uint8), scores[0]
    # Far quicker than argmax across planes.
    for value, plane in enumerate(scores[1:], 2):
        best[plane > top] = value
        top = np.maximum(top, plane)
    return best, top


def averaged(results: Sequence[tuple[Sequence[Array], Array]]) -> Sequence[Array]:
    """The mean of several dates' outputs, each where it is valid."""
    if len(results) == 1:
        return results[0][0]
    count = np.maximum(sum(valid.astype(np.float32) for _, valid in results), 1)
    return [sum(outputs[n] * valid for outputs, valid in results) / count for n in range(len(results[0][0]))]


def as_bytes(scores: Array) -> Array:
    return (scores * np.float32(CERTAIN) + np.float32(0.5)).astype(np.uint8)


def split_touching(classes: Array, outlines: Array) -> None:
    """Cut a line of background between objects of one class whose cores an outline keeps apart."""
    cores = ((classes != BACKGROUND) & (outlines < 0.5)).view(np.uint8)
    seeds = cv2.morphologyEx(cores, cv2.MORPH_OPEN, np.ones((SEED_PX, SEED_PX), np.uint8))
    if not seeds.any():
        return
    distance, owner = cv2.distanceTransformWithLabels(1 - seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_CCOMP)
    cut = np.zeros(classes.shape, bool)
    # With the diagonal, the line has no break at its steps, and so is no speck for MIN_AREA to fill.
    for here, beside in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1, :-1], np.s_[1:, 1:])):
        cut[here] |= (owner[here] != owner[beside]) & (classes[here] == classes[beside])
    classes[cut & (distance < 3 * SEED_PX)] = BACKGROUND
