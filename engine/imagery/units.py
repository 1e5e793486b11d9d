"""From a raster's own numbers to the 0 to 1 that a network takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...jobs import ImageryError, UnitsError
from ...models.card import Band
from ..boxes import Array
from . import dataset, quality, validity
from .bands import RGB
from .reader import Pixels
from .scene import Scene

#: Imagery this many times brighter or darker than the model's is in other units.
MAX_BRIGHTNESS_RATIO = 3.5
REFLECTANCE_SCALE = 10_000
MAX_SAMPLED = 12
#: Room for objects that are brighter than nearly all the ground.
CEILING = 2.0
#: Added to each end of the range of a model's training imagery, as a share of it.
HEADROOM = 0.1
#: Sentinel-2's numbers stand this much reflectance too high since processing baseline 04.00, less some noise.
OFFSET = 0.085


@dataclass(frozen=True)
class Scaling:
    """A gain and a bias (bands, 1, 1) on a raster's own numbers."""

    gain: Array
    bias: Array
    #: Where a model has optional bands that the raster lacks.
    absent: tuple[int, ...] = ()

    def __call__(self, pixels: Pixels) -> Array:
        """Network input (bands, rows, columns), black where there is no imagery."""
        image = pixels.values.astype(np.float32)
        gains, biases = (np.broadcast_to(term.ravel(), len(image)).tolist() for term in (self.gain, self.bias))
        # Band by band, so that each stays in the processor's cache.
        for plane, gain, bias in zip(image, gains, biases, strict=True):
            plane *= gain
            if bias or pixels.values.dtype != np.uint8:
                plane += bias
                plane.clip(0, CEILING, out=plane)
        if not pixels.valid.all():
            image *= pixels.valid.astype(np.float32)
        for index in self.absent:
            image = np.insert(image, index, 0, axis=0)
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
    # Rasters stored as the first is widen the range, since summer is brighter than winter.
    alike = [scene for scene in scenes[1:] if storage(scene) == storage(scenes[0])]
    others = alike[:: len(alike) // MAX_SAMPLED + 1] if not (scenes[0].eight_bit and first.raw.size) else []
    values = np.hstack([first.values, *(_sample(scene).values for scene in others)])
    if not values.size:
        raise empty(scenes[0])
    factor = 1 if scenes[0].eight_bit else _factor_to_8_bit(first)
    if factor and (scenes[0].eight_bit or any(scene.eight_bit for scene in scenes)):
        values, eight_bit = values * factor, True
        low, high = np.zeros(len(values)), np.full(len(values), 255)
    else:
        eight_bit = False
        low, high = np.percentile(values, (0.1, 99.8), axis=1)
        spread = np.where(high > low, high - low, np.abs(high) + 1)
        low, high = low - HEADROOM * spread, low + (1 + HEADROOM) * spread
    rows = np.column_stack([low, high, values.mean(1), values.std(1)]).tolist()
    return tuple(Band(role, *row) for role, row in zip(scenes[0].bands, rows, strict=True)), eight_bit


def empty(scene: Scene) -> ImageryError:
    return ImageryError(
        f"{scene.name} has no clear ground here: it is all cloud, shadow or no-data. "
        "Choose another date or place, or check its no-data value."
    )


def storage(scene: Scene) -> tuple[object, ...]:
    return scene.dtype, *(scene.calibration[number - 1] for number in scene.bands.values() if scene.palette is None)


def scaling(scene: Scene, bands: Sequence[Band], eight_bit: bool) -> Scaling:
    """Bring `scene` to the units of a model's `bands`, or refuse where no conversion is well defined."""
    absent = tuple(index for index, band in enumerate(bands) if band.role not in scene.bands)
    bands = [band for band in bands if band.role in scene.bands]
    low, high = np.array([(band.low, band.high) for band in bands]).T[..., None]
    gain, bias = np.ones_like(low), np.zeros_like(low)
    if not (scene.eight_bit and eight_bit):
        sample = _sample(scene)
        gain, bias = sample.scale, sample.offset
        if sample.raw.size:
            gain, bias = _to_model_units(scene, sample, bands, eight_bit)
    gain, bias = ((term / (high - low)).astype(np.float32)[..., None] for term in (gain, bias - low))
    return Scaling(gain, bias, absent)


def means(scene: Scene, bands: Sequence[Band], eight_bit: bool) -> Array | None:
    """Of each band, in the model's units."""
    sample = _sample(scene)
    if not sample.raw.size:
        return None
    gain, bias = _to_model_units(scene, sample, bands, eight_bit)
    return (sample.raw * gain + bias).mean(1)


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
                _check_darkest(scene, sample, factor, bands)
                return sample.scale * factor, sample.offset * factor
        remedy = "Use imagery processed like the model's, or train a model on this one."
        if "nir" in scene.bands:
            remedy += " Stack bands turns a Landsat or Sentinel-2 product into reflectance."
        expected = f"values from {min(band.low for band in bands):.4g} to {top:.4g}"
    low, high = np.percentile(values, (1, 99))
    if low <= -999 or high >= 32767:
        remedy += " If part of it is fill, set its no-data value."
    raise UnitsError(
        f"{scene.name} is in other units than the model's: its values run from {low:.4g} to {high:.4g}, "
        f"and the model learned from {expected}. {remedy}"
    )


def _check_darkest(scene: Scene, sample: _Sample, factor: float, bands: Sequence[Band]) -> None:
    """Catch Sentinel-2's offset, which is too small for brightness to show, on one side and not the other."""
    low, high = np.array([(band.low, band.high) for band in bands]).T
    unit = next((unit for unit in (1, REFLECTANCE_SCALE) if 0.1 < high.max() / unit < 2), None)
    if unit is None or not {"red", "nir"} <= scene.bands.keys():
        return
    learned = (low + (high - low) * HEADROOM / (1 + HEADROOM + HEADROOM)).min() / unit
    # Not the very darkest, which may be water below zero or an edge that was resampled.
    visible = [index for index, role in enumerate(scene.bands) if role in RGB]
    found = np.percentile(sample.values[visible], 3, axis=1).min() * factor / unit
    raw = found > OFFSET > learned + 0.03 and not scene.calibrated
    if raw or (unit > 1 and learned > OFFSET > found + 0.03):
        raise UnitsError(
            f"{scene.name} and the model's imagery differ by an offset: the darkest ground has a reflectance of "
            f"{found:.2f} here and {learned:.2f} there. The brighter holds raw digital numbers, or is all cloud. "
            "Make both with Stack bands, which applies each product's own offset."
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
    if 60 < top < 255.5:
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
        for kind, number in scene.quality.items():
            kept &= quality.CLEAR[kind](dataset.sample(source, [number])[0])
        if (valid := validity.declared(scene, numbers, raw[:, None])) is not None:
            kept &= valid[0]
        scale, offset = np.array([scene.calibration[n - 1] for n in numbers]).T[..., None]
        bits = source.tags(numbers[0], ns="IMAGE_STRUCTURE").get("NBITS")
    return _Sample(raw[:, kept].astype(float), scale, offset, int(bits) if bits else None)
