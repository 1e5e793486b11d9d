"""The true total of a whole result, from plots that were drawn at random and checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ...jobs import Score
from ..boxes import Array

MIN_PLOTS = 5
#: One error in a map, as a share of the class's mean area in a plot.
UNSEEN_AREA = 0.02


@dataclass(frozen=True)
class Estimate:
    value: float
    #: A 95% interval.
    low: float
    high: float


def ratio_estimate(mapped: Array, true: Array, total: float, unit: float = 1) -> Estimate | None:
    """From each plot's amount in the result and in the reference, and the result's `total`.

    A sample that happens to hold no error still leaves doubt, so one error of `unit` each way is added to it.
    """
    plots = len(mapped)
    if plots < MIN_PLOTS or not mapped.any():
        return None
    ratio = true.sum() / mapped.sum()
    unchecked = max(1 - mapped.sum() / total, 0)
    squares = np.square(true - ratio * mapped).sum() * plots / (plots - 1) + 2 * unit**2
    margin = _student(plots - 1) * total * math.sqrt(unchecked * squares) / mapped.sum()
    return Estimate(
        float(ratio * total),
        float(max(ratio * total - margin, min(true.sum(), ratio * total))),
        float(ratio * total + margin),
    )


def with_estimates(scores: Sequence[Score], in_plots: Array, totals: Array, by_area: bool = False) -> list[Score]:
    """`scores` are overall and then by class. `in_plots` (2, classes, plots) is the results' and the reference's."""
    estimated = []
    for index, score in enumerate(scores, -1):
        chosen = slice(None) if index < 0 else [index]
        mapped, true = in_plots[:, chosen].sum(1)
        if found := ratio_estimate(mapped, true, totals[chosen].sum(), UNSEEN_AREA * mapped.mean() if by_area else 1):
            score = replace(score, estimate=found.value, estimate_low=found.low, estimate_high=found.high)
        estimated.append(score)
    return estimated


def _student(freedom: int) -> float:
    """Student's t at 97.5%, by Cornish and Fisher's series, which is within 0.3% from four degrees of freedom."""
    z = NormalDist().inv_cdf(0.975)
    terms = z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return sum(term / freedom**power for power, term in enumerate(terms))
