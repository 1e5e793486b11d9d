"""Layers of reviewed results: what was accepted, added or rejected, and what nobody has looked at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...jobs import ACCEPTED, ADDED, REJECTED, REVIEW_FIELD, LabelError, Vector
from ..imagery.scene import Scene
from . import layers
from .table import Table


@dataclass(frozen=True)
class Decisions:
    """On one scene, in its map units."""

    right: Table
    wrong: Table
    open: Table


def read(vectors: Sequence[Vector], scenes: Sequence[Scene]) -> list[Decisions]:
    tables = [layers.read_file(vector, "REVIEWED") for vector in vectors]
    known = {ACCEPTED, ADDED, REJECTED, None}
    for table in tables:
        table.more["review"][:] = [word and word.casefold() for word in table.more["review"]]
        if odd := set(table.more["review"]) - known:
            raise LabelError(
                f"The field '{REVIEW_FIELD}' of REVIEWED holds '{min(odd)}'. It may be {ACCEPTED}, {ADDED}, "
                f"{REJECTED} or empty."
            )
    found = []
    for scene in scenes:
        own = Table.join([table.on(scene) for table in tables])
        words = own.more["review"]
        right = (words == ACCEPTED) | (words == ADDED)
        found.append(Decisions(own[right], own[words == REJECTED], own[np.equal(words, np.array(None))]))
    return found
