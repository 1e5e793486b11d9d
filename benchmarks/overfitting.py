"""Learning eight images by heart, which a detector can do only if its targets, loss and decoder agree."""

from dataclasses import replace

import numpy as np
import torch

from ..engine import boxes, devices, rotated
from ..engine.boxes import Objects
from ..engine.monitor import Monitor
from ..engine.prediction import merging
from ..engine.scoring.detections import Matches
from ..engine.training import starting
from ..engine.training.detector.job import prepare
from ..engine.training.pool import Pool
from ..engine.training.sampler import Sampler
from ..jobs import TrainDetector
from ..models.card import Card
from ..models.network import BoxBatch, Network


def ap50(job: TrainDetector, steps: int, enough: float, images: int = 8) -> tuple[float, int]:
    """With the steps that it took. The images are crops from the job's own sampler."""
    rng, monitor = np.random.default_rng(0), Monitor()
    task = prepare(job, None, rng, monitor)
    side = task.augmentation.crop_px
    card = replace(task.card, window=task.card.window and (side, side))
    pool = Pool(task.sources, card, side, rng)
    pool.fill(lambda: len(pool.patches) > 30)
    sampler = Sampler(pool, BoxBatch, task.augmentation, rng)
    crops = [crop for _ in range(8) for crop in sampler.draw() if _suits(sampler.batch([crop]), card)]
    network = starting.network(job, card, None, task.sides, monitor).to(devices.choose(job.device, monitor))
    batch = sampler.batch(crops[:images])

    optimiser = torch.optim.AdamW(network.parameter_groups(), fused=True)
    rates = [group["share"] * network.learning_rate for group in optimiser.param_groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, pct_start=0.1, cycle_momentum=False)
    for step in range(1, steps + 1):
        with devices.autocast(network):
            losses = network.losses(batch.to(network.device))
        optimiser.zero_grad()
        sum(losses.terms.values()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimiser.step()
        schedule.step()
        if not step % 20 and (score := _score(network, batch, card)) >= enough:
            break
        network.train()
    return score, step


def _suits(batch: BoxBatch, card: Card) -> bool:
    """It has objects, and for YOLOv1 no two in one cell, since a cell can give only one."""
    cells = (boxes.centres(batch.boxes[batch.classes >= 0].numpy()) // 64).tolist()
    return bool(cells) and not (card.architecture.startswith("yolov1") and len(set(map(tuple, cells))) < len(cells))


def _score(network: Network, batch: BoxBatch, card: Card) -> float:
    side = batch.images.shape[-1]
    with torch.no_grad():
        outputs = [output.cpu().numpy() for output in network.eval()(batch.images.to(network.device))]
    pairs = []
    for found, scores, known, wanted, classes, _, angles in zip(
        *outputs, *(field.numpy() for field in list(vars(batch).values())[1:]), strict=True
    ):
        results = Objects(found[:, :4], scores.argmax(1), scores.max(1))
        truth = Objects(wanted, classes, np.ones(len(classes)))
        if card.oriented:
            results = results.with_shapes(rotated.polygons(results.boxes, found[:, 4]))
            truth = truth.with_shapes(rotated.polygons(wanted, angles))
        # Objects that a crop cuts are neither right nor wrong.
        x, y = boxes.centres(results.boxes).astype(int).clip(0, side - 1).T
        pairs.append((merging.suppress(results[(results.scores > 0.02) & known[y, x]], card), truth[classes >= 0]))
    return Matches.of(pairs).average_precision()
