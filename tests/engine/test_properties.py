"""Properties of the grid, merging and scoring."""

import numpy as np
import pytest
import shapely
from affine import Affine
from cards import card
from hypothesis import given
from hypothesis import strategies as st

from orthoscout import jobs
from orthoscout.engine.boxes import Objects
from orthoscout.engine.imagery.grid import Grid
from orthoscout.engine.prediction import merging, tiler
from orthoscout.engine.scoring.detections import Matches

seeds = st.integers(0, 2**32 - 1)
CARD = card()


@given(st.floats(0.05, 30), st.floats(-1e6, 1e6), st.floats(1, 3000), st.floats(1, 3000))
def test_cores_cover_a_region_exactly_once(step, start, columns, rows):
    grid = Grid(Affine(step, 0, 0.3, 0, -step, 0.7))
    region = shapely.box(start, start, start + columns * step, start + rows * step)
    cores = [tile.core for tile in tiler.plan(grid, CARD, region, region)]
    assert shapely.union_all([shapely.box(*core) for core in cores]).area == sum(np.prod(core.shape) for core in cores)
    assert shapely.union_all([grid.outline(core).buffer(step / 100) for core in cores]).covers(region)
    assert not (np.array(cores) % 16).any()


@given(seeds)
def test_each_object_comes_out_once_wherever_windows_fall(seed):
    random = np.random.default_rng(seed)
    corners = np.unique(random.integers(0, 40, (400, 2)), axis=0) * 60 + random.uniform(0, 900, 2)
    truth = np.hstack([corners, corners + random.uniform(15, 55, corners.shape)])
    grid = Grid(Affine.scale(1, -1))
    results = []
    for tile in tiler.plan(grid, CARD, *[shapely.box(0, -3400, 3400, 0)] * 2):
        seen = truth - np.tile(tile.window[:2], 2) + random.uniform(-1, 1, truth.shape)
        output, valid = (seen, random.uniform(0.6, 1, (len(seen), 1))), np.ones(tile.window.shape, bool)
        results.append((tile, merging.candidates(output, tile, valid, CARD, 0.5)))
    assert sum(map(len, merging.merge(results, CARD))) == len(truth)


@given(seeds)
def test_fixed_windows_hold_their_cores_and_cover_a_region_once(seed):
    rng = np.random.default_rng(seed)
    shape, (columns, rows) = tuple(rng.integers(32, 700, 2).tolist()), rng.integers(10, 1500, 2)
    grid, imaged = Grid(Affine.scale(1, -1)), shapely.box(0, -rows, columns, 0)
    region = imaged.intersection(
        shapely.Point(rng.uniform(0, 1, 2) * (columns, -rows)).buffer(rng.uniform(1, 2000)).envelope
    )
    tiles = tiler.plan(grid, card(window=shape), region, imaged)
    assert all(tile.window.shape == shape and tile.core.within(tile.window) == tile.core for tile in tiles)
    covered = shapely.union_all([grid.outline(tile.core) for tile in tiles])
    assert covered.buffer(1e-3).covers(region)
    assert covered.area == sum(np.prod(tile.core.shape) for tile in tiles)


@given(seeds)
def test_suppression_agrees_with_torchvision(seed):
    import torch
    from torchvision.ops import nms

    random = np.random.default_rng(seed)
    corners, scores = random.uniform(0, 100, (150, 2)), random.random(150)
    boxes = np.hstack([corners, corners + random.uniform(10, 40, (150, 2))])
    expected = nms(torch.tensor(boxes), torch.tensor(scores), merging.SAME_OBJECT_IOU).numpy()
    assert (
        merging.suppress(Objects(boxes, np.zeros(150, int), scores), CARD).scores.tolist() == scores[expected].tolist()
    )


def test_scores_of_a_case_worked_by_hand():
    def at(lefts, scores):
        return Objects(
            np.array([(x, 0, x + 10, 10) for x in lefts], float), np.zeros(len(lefts), int), np.array(scores)
        )

    # A hit, its duplicate, a hit, and a box at IoU 1/3. Two of the four objects are missed.
    matches = Matches.of([(at([0, 1, 20, 45], [0.9, 0.8, 0.7, 0.6]), at([0, 20, 40, 60], [1] * 4))])
    assert matches.precision_recall(0.65) == (2 / 3, 2 / 4)
    assert matches.average_precision() == pytest.approx((26 + 25 * 2 / 3) / 101)


@given(st.text(), st.floats(0, 1))
def test_jobs_survive_the_pipe(text, confidence):
    job = jobs.Detect(
        input=jobs.Raster(text, nodata=((1, -np.inf, 0),)), model=text, output=text, confidence=confidence
    )
    line = jobs.encode(job)
    assert (jobs.decode(line), line.count(b"\n")) == (job, 1)
