"""Pools per-clip counts into a score with a bootstrap confidence interval."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RESAMPLE_COUNT = 1000
BOOTSTRAP_SEED = 0

Counts = NDArray[np.float64]  # a row for each clip, or the sum of such rows
Formula = Callable[[Counts], float]  # maps summed counts to a score, or to NaN if undefined


@dataclass(frozen=True, slots=True)
class Rate:
    """The ratio `count` / `total` in `percent`, with the 95% interval `low` to `high`."""

    count: int
    total: int
    percent: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Estimate:
    """A score `value` with its 95% confidence interval, `low` to `high`."""

    value: float
    low: float
    high: float


def compute_mean(counts: Counts) -> float:
    return float(counts[0] / counts[1]) if counts[1] else np.nan


def compute_percent(counts: Counts) -> float:
    return float(100 * counts[0] / counts[1]) if counts[1] else np.nan


def compute_estimate(counts: Counts, formula: Formula) -> Estimate | None:
    """Returns `formula` of the summed `counts` with a bootstrap interval, or None if NaN."""
    if not len(counts) or np.isnan(value := formula(counts.sum(0))):
        return None
    # Whole clips are resampled, because the errors within one are not independent.
    rng, size = np.random.default_rng(BOOTSTRAP_SEED), len(counts)
    resamples = (counts[rng.integers(size, size=size)] for _ in range(RESAMPLE_COUNT))
    values = [formula(resample.sum(0)) for resample in resamples]
    low, high = np.nanpercentile(values, [2.5, 97.5]).tolist()
    return Estimate(value, low, high)


def compute_pooled_rate(counts: Iterable[tuple[int, int]] | Counts) -> Rate | None:
    """Returns the rate pooled from each clip's (count, total), or None if the total is 0."""
    table = np.array(list(counts), dtype=np.float64).reshape(-1, 2)
    if not (rate := compute_estimate(table, compute_percent)):
        return None
    count, total = map(round, table.sum(0).tolist())
    return Rate(count, total, rate.value, rate.low, rate.high)
