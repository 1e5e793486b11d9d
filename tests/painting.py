"""Imagery with objects painted at known places, for the tests of both interpreters. It uses none of our code."""

import numpy as np

CRS = "EPSG:32614"
WEST, NORTH, PIXEL = 500_000.0, 4_000_000.0, 0.5


def ground(height, width, random):
    blotches = random.uniform(60, 130, (3, height // 23 + 1, width // 23 + 1)) * 0.3 + 65
    smooth = blotches.repeat(23, 1).repeat(23, 2)[:, :height, :width]
    return (smooth + random.normal(0, 5, (1, height, width))).astype(np.uint8)


def paint(image, kind, left, top, side):
    y, x = np.abs(np.mgrid[:side, :side] - (side - 1) / 2) / side
    shape = np.hypot(x, y) <= 0.5 if kind == "disc" else np.minimum(x, y) < 0.13
    colour = (215, 60, 50) if kind == "disc" else (235, 235, 225)
    image[:, top : top + side, left : left + side][:, shape] = np.array(colour)[:, None]


def scene(seed, height=720, width=720, spacing=90, sides=(26, 42)):
    """An RGB array, and each object's class with its (left, top, right, bottom) in pixels."""
    random = np.random.default_rng(seed)
    image, objects = ground(height, width, random), []
    for row in range(height // spacing):
        for column in range(width // spacing):
            side = int(random.integers(*sides))
            left, top = (int(n * spacing + random.integers(1, spacing - side)) for n in (column, row))
            kind = ("disc", "cross")[(row + column) % 2]
            paint(image, kind, left, top, side)
            objects.append((kind, (left, top, left + side, top + side)))
    return image, objects


def on_map(objects):
    """The same objects with (west, south, east, north) in `CRS`."""
    return [
        (kind, (WEST + left * PIXEL, NORTH - bottom * PIXEL, WEST + right * PIXEL, NORTH - top * PIXEL))
        for kind, (left, top, right, bottom) in objects
    ]


def assert_same(found, expected, tolerance):
    """One result of the right class for each object, with its centre within `tolerance` and nearly its size."""
    assert len(found) == len(expected) > 0
    boxes = np.array([box for _, box in found])
    for kind, box in expected:
        offsets = np.abs((boxes[:, :2] + boxes[:, 2:] - box[:2] - box[2:]) / 2).max(1)
        nearest = offsets.argmin()
        assert offsets[nearest] <= tolerance, f"{kind} at {box} is off by {offsets[nearest]}"
        assert found[nearest][0] == kind
        np.testing.assert_allclose(boxes[nearest, 2:] - boxes[nearest, :2], np.subtract(box[2:], box[:2]), rtol=0.25)


#: Blue, green, red and near-infrared reflectance of three crops, by their code in the Cropland Data Layer.
SPECTRA = {24: (0.08, 0.12, 0.17, 0.24), 1: (0.03, 0.06, 0.04, 0.40), 5: (0.04, 0.09, 0.07, 0.30)}


def fields(seed, height=400, width=400, side=25):
    """Reflectance times 10,000 of square fields, and the code of each pixel."""
    random = np.random.default_rng(seed)
    picks = random.integers(3, size=(height // side + 1, width // side + 1)).repeat(side, 0).repeat(side, 1)
    picks = picks[:height, :width]
    image = np.array(list(SPECTRA.values())).T[:, picks] + random.normal(0, 0.004, (4, height, width))
    return (image * 10_000).astype(np.int16), np.array(list(SPECTRA), np.uint8)[picks]
