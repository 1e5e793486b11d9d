"""The reports on a generator: of its training, and of its controllability."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from ...jobs import Change, Controllability, Metrics
from ...models.card import Card
from ..boxes import Array
from . import charts
from . import training as shared
from .page import Page, Section, data_url
from .pictures import jpeg

SHOWN_PX = 128
QUALITY = {"fid": "FID", "dinov2_distance": "DINOv2 distance", "clip_score": "CLIP score"}


def training(
    name: str, card: Card, history: Sequence[Metrics], lengths: Array, pairs: Sequence[tuple[Array, Array, str]]
) -> Page:
    """`pairs` holds a real picture, one generated from its caption and metadata, and those in words."""
    model = card.generating
    summary = [
        f"It makes pictures of {card.window[0]} px. They are synthetic, and show what is typical, not what is there.",
        f"The loss on held-out imagery is {card.scores['loss']:.3f}, where lower is better. It compares runs on the "
        "same imagery, and no others. Judge the pictures by eye."
        if card.scores
        else "There was too little imagery to hold any out, so it has no score.",
    ]
    pictures = [(_image(np.hstack([_enlarged(real), _enlarged(made)])), text) for real, made, text in pairs]
    note = "On the left is real imagery. On the right is a picture from its caption and metadata, each with a new seed."
    sections = [shared.progress(history, "If the held-out loss was still falling at the end, train for longer.")]
    if len(lengths):
        cut = f"{(lengths > model.max_tokens).sum()} of {len(lengths)} captions were cut at {model.max_tokens} tokens."
        sections.append(charts.histogram("Caption lengths", cut, {"captions": lengths}, xlabel="Tokens"))
    facts = {
        "Architecture": card.architecture,
        "Resolutions": model.has_metadata and f"{model.finest:.3g} to {model.coarsest:.3g} m",
        "Credit": card.credit,
        "Licence": card.licence,
    }
    sections.append(Section("Real and generated", note, pictures=pictures))
    sections.append(Section("The model", "", table=[["", ""], *([key, text] for key, text in facts.items() if text)]))
    return Page(f"Training of {name}", summary, sections)


def findings(field: str, found: Sequence[Change], scores: Mapping[str, float]) -> list[str]:
    lines = [
        f"With the {one.kind} caption, the {field} changes the tone {one.tonal:.2f} times as much as another seed "
        f"does, and the structure {one.structural:.2f} times as much."
        for one in found
    ]
    for key, name in QUALITY.items():
        if key in scores:
            floor = f", beside {scores[f'{key}_of_real']:.4g} for real pictures" if f"{key}_of_real" in scores else ""
            lines.append(f"{name} {scores[key]:.4g}{floor}.")
    return lines


def controllability(
    job: Controllability,
    fixed: str,
    labels: Sequence[str],
    found: Sequence[Change],
    grids: Sequence[Array],
    scores: Mapping[str, float],
    protocol: str,
) -> Page:
    method = (
        f"All is fixed {fixed}, but for the {job.field}. Tonal change is the distance between Lab means and "
        "deviations. Structural change is 1 - SSIM of standardised luminance. Each is divided by its value "
        "between seeds."
    )
    rows = [[one.kind, one.caption, f"{one.tonal:.2f}", f"{one.structural:.2f}"] for one in found]
    sections = [Section("Change", method, table=[["Caption", "", "Tonal", "Structural"], *rows])]
    note = f"Synthetic pictures. Each row has one seed, and the columns are {'; '.join(labels)}."
    for one, grid in zip(found, grids, strict=True):
        sheet = np.vstack([np.hstack([_enlarged(image) for image in row]) for row in grid[:6]])
        sections.append(Section(f"The {one.kind} caption", note, sheet=_image(sheet)))
    if protocol:
        sections.append(Section("Protocol", f"{protocol} Figures compare only under one protocol."))
    return Page(f"Controllability of {Path(job.model).stem}", findings(job.field, found, scores), sections)


def thumbnail(image: Array) -> bytes:
    return jpeg(_enlarged(image))


def _enlarged(image: Array) -> Array:
    side = int(np.clip(len(image), SHOWN_PX, 2 * SHOWN_PX))
    resized = cv2.resize(np.ascontiguousarray(image), (side, side), interpolation=cv2.INTER_AREA)
    return np.pad(resized, ((2, 2), (2, 2), (0, 0)), constant_values=255)


def _image(image: Array) -> str:
    return data_url("image/jpeg", jpeg(image))
