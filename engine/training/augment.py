"""Random changes of view and light, so that a few labels stand for other days and other cameras."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from ..boxes import Array

ODD_ANGLE_SHARE, ANY_ANGLE_SHARE = 0.5, 0.75
#: Strong changes slow learning, and pay only once the same examples have come round this often.
FULL_STRENGTH_EPOCHS = 40
MASKED_DATE_SHARE, WITHOUT_OPTIONAL_SHARE = 0.15, 0.35


@dataclass(frozen=True)
class View:
    """Where a square crop lies, and how much it is changed."""

    side: int
    #: From the crop's pixels to a patch's.
    to_patch: Affine
    #: Whether the angle is other than a quarter turn.
    turned: bool
    strength: float
    rng: np.random.Generator


@dataclass(frozen=True)
class Augmentation:
    crop_px: int
    #: Off where a pixel is a field's whole edge, which any resampling would blur.
    resample: bool = True
    #: On for reflectance that was measured, where the colour is the evidence.
    keep_colours: bool = False
    dates: int = 1
    #: The channels that the model should also work without.
    optional: tuple[int, ...] = ()
    #: On where labels stay exact however they are turned.
    any_angle: bool = False

    def view(self, centre: Array, epochs: float, rng: np.random.Generator) -> View:
        strength = min(1, 0.35 + 0.65 * epochs / FULL_STRENGTH_EPOCHS)
        turned = self.resample and rng.random() < (ANY_ANGLE_SHARE if self.any_angle else ODD_ANGLE_SHARE * strength**2)
        angle = rng.uniform(0, 360) if turned else 90 * int(rng.integers(4))
        scale, stretch = np.exp(rng.uniform(-1, 1, 2) * (0.3, 0.1) * self.resample)
        mirror = 1 if rng.random() < 0.5 else -1
        view = (
            Affine.translation(*centre.round()) @ Affine.rotation(angle) @ Affine.scale(mirror * scale, scale * stretch)
        )
        return View(self.crop_px, view @ Affine.translation(*[-self.crop_px / 2] * 2), turned, strength, rng)

    def light(self, image: Array, view: View) -> Array:
        """`image` (channels, rows, columns) in another light. Black, which is missing ground, stays black."""
        dates = image.reshape(self.dates, -1, *image.shape[1:])
        masked = view.rng.random(self.dates) < MASKED_DATE_SHARE
        for date, hide in zip(dates, masked & ~masked.all(), strict=True):
            valid = date.any(0) & ~hide
            date[:] = (_hazed if self.keep_colours else _recoloured)(date, valid, view.strength, view.rng) * valid
        if self.optional and view.rng.random() < WITHOUT_OPTIONAL_SHARE:
            image[list(self.optional)] = 0
        return image


def noise(side: int, cells: int, rng: np.random.Generator) -> Array:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def strange_ground(bands: int, side: int, rng: np.random.Generator) -> Array:
    """A texture of any colour and grain, with no straight edge."""
    texture = sum(rng.uniform(0, 1) ** 2 * noise(side, side // grain, rng) for grain in (2, 4, 8, 20))
    colour = rng.uniform(0.1, 0.7) * np.exp(rng.normal(0, 0.3, (bands, 1, 1)))
    return (colour * np.exp(rng.uniform(0.03, 0.45) * texture)).clip(1e-3, 1).astype(np.float32)


def _recoloured(image: Array, valid: Array, strength: float, rng: np.random.Generator) -> Array:
    """Another gamma, saturation, contrast, brightness and tint."""
    ceiling = max(1.0, float(image.max()))
    image = np.maximum(image, 1e-3) ** math.exp(strength * rng.uniform(-0.5, 0.5))
    image += (image - image.mean(0)) * strength * rng.uniform(-0.8, 0.8)
    middle = float(image.mean()) / max(float(valid.mean()), 1e-3)
    contrast, brightness = strength * rng.uniform(-0.6, 0.5), strength * rng.uniform(-0.18, 0.18)
    image = (image - middle) * math.exp(contrast) + (middle + brightness)
    image *= rng.normal(1, 0.04, (len(image), 1, 1)).astype(np.float32)
    return image.clip(1e-3, ceiling)


def _hazed(image: Array, valid: Array, strength: float, rng: np.random.Generator) -> Array:
    """About what atmospheric correction leaves between one scene and the next."""
    shared, own = rng.normal(0, 1, (2, 1, 1, 1)), rng.normal(0, 0.3, (2, len(image), 1, 1))
    gain, bias = ((shared + own) * strength).astype(np.float32)
    return np.maximum(image * (1 + 0.05 * gain) + 0.015 * bias, 1e-3)
