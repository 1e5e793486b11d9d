"""Painted chips for a generator: fields that are green in summer and brown in winter, and a blue sea far away."""

import numpy as np

GREEN, BROWN, BLUE = (50, 170, 50), (150, 100, 60), (30, 60, 190)
FIELD, SEA = (5.0, 50.0), (-30.0, -20.0)


def chip(colour, seed, side=32):
    return (np.random.default_rng(seed).normal(colour, 6, (side, side, 3))).clip(0, 255).astype(np.uint8)


def folder(path, save):
    """`save` writes an image (rows, columns, 3) with no georeference."""
    path.mkdir(exist_ok=True)
    lines = ["File;Lon;Lat;Date;GSD"]
    kinds = [(GREEN, FIELD, "07", "a field"), (BROWN, FIELD, "01", "a field"), (BLUE, SEA, "07", "the sea, with waves")]
    for number, (colour, (x, y), month, caption) in enumerate(kinds * 6):
        save(path / f"{number}.png", chip(colour, number))
        (path / f"{number}.txt").write_text(caption)
        lines.append(f"{number}.png;{x};{y};2020-{month}-15;2,5")
    (path / "metadata.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return path


def nearest(image):
    """Of bands (3, rows, columns)."""
    return min((GREEN, BROWN, BLUE), key=lambda colour: np.abs(image.mean((1, 2)) - colour).sum())
