"""From a raster's own numbers to the 0 to 1 that a network takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...jobs import ImageryError
from ...models.card import Band
from ..boxes import Array
from . import dataset, validity
from .reader import Pixels
from .scene import Scene

#: Imagery this many times brighter or darker than the model's is in other units.
MAX_BRIGHTNESS_RATIO = 6
REFLECTANCE_SCALE = 10_000
#: Room for objects that are brighter than nearly all the ground.
CEILING = 2.0


@dataclass(frozen=True)
class Scaling:
    """A gain and a bias (bands, 1, 1) on a raster's own numbers."""

    gain: Array
    bias: Array

    def __call__(self, pixels: Pixels) -> Array:
        """Network input (bands, rows, columns), black where there is no imagery."""
        image = np.multiply(pixels.values, self.gain, dtype=np.float32)
        if self.bias.any() or pixels.values.dtype != np.uint8:
            image += self.bias
            image.clip(0, CEILING, out=image)
        if not pixels.valid.all():
            image *= pixels.valid
        return image


@dataclass(frozen=True)
class _Sample:
    """Valid values (bands, N) of a scene, and the scale and offset (bands, 1) that its tags give."""

    raw: Array
    scale: Array
    offset: Array
    bits: int | None

    @property
    def values(self) -> Array:
        return self.raw * self.scale + self.offset


def describe(scenes: Sequence[Scene]) -> tuple[tuple[Band, ...], bool]:
    """The bands of a new model, in the units of the first scene, and whether those are 8-bit."""
    first = _sample(scenes[0])
    values = first.values
    if not values.size:
        values = next((found for scene in scenes[1:] if (found := _sample(scene).values).size), values)
    if not values.size:
        raise ImageryError(f"{scenes[0].name} is empty: every pixel looked at is no-data. Check its no-data value.")
    factor = 1 if scenes[0].eight_bit else _factor_to_8_bit(first)
    if factor and (scenes[0].eight_bit or any(scene.eight_bit for scene in scenes)):
        values, eight_bit = values * factor, True
        low, high = np.zeros(len(values)), np.full(len(values), 255)
    else:
        eight_bit = False
        low, high = np.percentile(values, (0.1, 99.8), axis=1)
        spread = np.where(high > low, high - low, np.abs(high) + 1)
        low, high = low - 0.1 * spread, low + 1.1 * spread
    rows = np.column_stack([low, high, values.mean(1), values.std(1)]).tolist()
    return tuple(Band(role, *row) for role, row in zip(scenes[0].bands, rows, strict=True)), eight_bit


def scaling(scene: Scene, bands: Sequence[Band], eight_bit: bool) -> Scaling:
    """Bring `scene` to the units of a model's `bands`, or refuse where no conversion is well defined."""
    low, high = np.array([(band.low, band.high) for band in bands]).T[..., None]
    gain, bias = np.ones_like(low), np.zeros_like(low)
    if not (scene.eight_bit and eight_bit):
        sample = _sample(scene)
        gain, bias = sample.scale, sample.offset
        if sample.raw.size:
            gain, bias = _to_model_units(scene, sample, bands, eight_bit)
    return Scaling(*((term / (high - low)).astype(np.float32)[..., None] for term in (gain, bias - low)))


def _to_model_units(scene: Scene, sample: _Sample, bands: Sequence[Band], eight_bit: bool) -> tuple[Array, Array]:
    values = sample.values
    if eight_bit:
        if factor := _factor_to_8_bit(sample):
            return sample.scale * factor, sample.offset * factor
        remedy = "Export it as 8-bit (Raster > Conversion > Translate, with -scale), or train a model on it."
        expected = "8-bit imagery, 0 to 255"
    else:
        brightness = np.median(np.hypot(values.mean(1), values.std(1)) / _magnitudes(bands))
        # Reflectance is stored as a fraction, or as that times 10,000. Floats may hold what were 8-bit values.
        top = max(band.high for band in bands)
        factors = [1, REFLECTANCE_SCALE, 1 / REFLECTANCE_SCALE]
        if scene.eight_bit:
            factors = [1] if 2 < top < 320 else [1 / 255] if top <= 1.25 and bands[0].mean > 0.3 else []
        for factor in factors:
            if 1 / MAX_BRIGHTNESS_RATIO < brightness * factor < MAX_BRIGHTNESS_RATIO:
                return sample.scale * factor, sample.offset * factor
        remedy = "Use imagery processed like the model's, or train a model on this one."
        expected = f"values from {min(band.low for band in bands):.4g} to {top:.4g}"
    low, high = np.percentile(values, (1, 99))
    raise ImageryError(
        f"{scene.name} is in other units than the model's: its values run from {low:.4g} to {high:.4g}, "
        f"and the model learned from {expected}. {remedy}"
    )


def _magnitudes(bands: Sequence[Band]) -> Array:
    return np.array([np.hypot(band.mean, band.deviation) or 1 for band in bands])


def _factor_to_8_bit(sample: _Sample) -> float | None:
    """What undoes a plain widening of 8-bit values, if that is what these are."""
    values = sample.values
    if not values.size or values.min() < 0:
        return None
    top = values.max()
    if top <= 1.001:
        return 255 if np.allclose(values * 255, np.round(values * 255), atol=0.02) or top > 0.9 else None
    if 16 < top < 255.5:
        return 1
    if sample.bits and sample.bits > 8:
        return 255 / (2**sample.bits - 1) if top > 2**sample.bits / 2 else None
    if not (values % 256).any():
        return 1 / 256
    # Sensors give 11 to 14 bits, so imagery that fills all 16 was stretched for display.
    return 1 / 257 if not (values % 257).any() or 2**15 < np.percentile(values, 90) <= top < 2**16 else None


def _sample(scene: Scene) -> _Sample:
    numbers = list(scene.bands.values())
    with dataset.reading(scene.raster), dataset.open_raster(scene.raster) as source:
        if scene.palette is not None:
            colours = scene.palette[np.subtract(numbers, 1)].take(dataset.sample(source, [1])[0], axis=1, mode="clip")
            return _Sample(colours.astype(float), np.ones((len(numbers), 1)), np.zeros((len(numbers), 1)), None)
        raw = dataset.sample(source, numbers)
        kept = raw.any(0)
        if scene.alpha:
            kept &= dataset.sample(source, [scene.alpha])[0] > 0
        if (valid := validity.declared(scene, numbers, raw[:, None])) is not None:
            kept &= valid[0]
        scale, offset = np.array([(source.scales[n - 1], source.offsets[n - 1]) for n in numbers]).T[..., None]
        bits = source.tags(numbers[0], ns="IMAGE_STRUCTURE").get("NBITS")
    return _Sample(raw[:, kept].astype(float), scale, offset, int(bits) if bits else None)
