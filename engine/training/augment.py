"""Random changes of view and light, so that a few labels stand for other days and other cameras."""

import math

import numpy as np
from affine import Affine

from ..boxes import Array

ODD_ANGLE_SHARE = 0.5
#: Strong changes slow learning, and pay only once the same objects have come round this often.
FULL_STRENGTH_EPOCHS = 40


def strength_after(epochs: float) -> float:
    return min(1, 0.35 + 0.65 * epochs / FULL_STRENGTH_EPOCHS)


def random_view(centre: Array, side: int, strength: float, random: np.random.Generator) -> tuple[Affine, bool]:
    """From a crop's pixels to the ground round `centre`, and whether the angle is other than a quarter turn."""
    turned = random.random() < ODD_ANGLE_SHARE * strength**2
    angle = random.uniform(0, 360) if turned else 90 * int(random.integers(4))
    scale, stretch = np.exp(random.uniform(-1, 1, 2) * (0.3, 0.1))
    mirror = 1 if random.random() < 0.5 else -1
    view = Affine.translation(*centre) @ Affine.rotation(angle) @ Affine.scale(mirror * scale, scale * stretch)
    return view @ Affine.translation(-side / 2, -side / 2), turned


def distort_colours(image: Array, valid: Array, strength: float, random: np.random.Generator) -> Array:
    """`image` (bands, rows, columns) with another gamma, saturation, contrast, brightness and tint."""
    ceiling = max(1.0, float(image.max()))
    image = np.maximum(image, 1e-3) ** math.exp(strength * random.uniform(-0.5, 0.5))
    image += (image - image.mean(0)) * strength * random.uniform(-0.8, 0.8)
    middle = float(image.mean()) / max(float(valid.mean()), 1e-3)
    contrast, brightness = strength * random.uniform(-0.6, 0.5), strength * random.uniform(-0.18, 0.18)
    image = (image - middle) * math.exp(contrast) + (middle + brightness)
    image *= random.normal(1, 0.04, (len(image), 1, 1)).astype(np.float32)
    return image.clip(0, ceiling) * valid
