"""A generator's card, which is known before its weights are loaded or downloaded."""

from typing import Any

from ...jobs import ModelError
from ...models import card as model_file
from ...models.card import WHOLE, Band, Card, Generating, Shape, Site
from ...models.catalogue import DEFAULT_GENERATOR, LARGE_GENERATOR
from ..imagery.bands import RGB
from . import large

TASK = "generate"
SMALL = Shape(4, 3, 32, 3, 32, 384, 16, 2.0)
SANA = Shape(28, 36, 32, 16, 72, 2304, 32, 2.5)
SMALL_TOKENS, SANA_TOKENS = 48, 120
SANA_LICENCE = "Sana (non-commercial) and Gemma's terms"


def make(architecture: str, side: int, generator: Generating, **more: Any) -> Card:
    return Card(
        task=TASK,
        architecture=architecture,
        classes=(),
        bands=tuple(Band(role, 0, 255, 127.5, 127.5) for role in RGB),
        eight_bit=True,
        resolution=None,
        shrink=1,
        levels=(WHOLE,),
        threshold=0,
        window=(side, side),
        generator=generator,
        **more,
    )


def read(model: str) -> Card:
    if large.is_released(model):
        generator = Generating(SANA, SANA_TOKENS, 0.1, 1.0, (Site(),), published=True)
        credit = "FlowSat by Parihar, Mondal and Batra, trained on fMoW"
        return make(LARGE_GENERATOR, 512, generator, credit=credit, licence=SANA_LICENCE)
    card = model_file.read(model, TASK)
    if card.architecture not in {DEFAULT_GENERATOR, LARGE_GENERATOR}:
        raise ModelError(f"This Orthoscout doesn't know the generator '{card.architecture}'. Update the plugin.")
    return card
