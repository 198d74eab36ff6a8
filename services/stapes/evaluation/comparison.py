"""Compares the metrics of two systems on the same clips, with a paired test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stapes.evaluation.metrics import METRICS
from stapes.evaluation.rates import Counts, Formula, compute_estimate
from stapes.evaluation.scoring import ScoredClip, stack_counts

TIE_DECIMALS = 9  # differences that are equal except for rounding error must share a rank


@dataclass(frozen=True, slots=True)
class MetricDifference:
    """The difference between two systems' pooled scores, with its 95% confidence interval."""

    value: float
    low: float
    high: float
    clips: int  # the number of clips that both systems have a score for
    p_value: float  # two-sided, by Wilcoxon's signed-rank test over those clips


def compare_systems(
    candidate: Sequence[ScoredClip], baseline: Sequence[ScoredClip]
) -> dict[str, MetricDifference]:
    """Returns `candidate` minus `baseline` for each shared metric, pairing clips by index."""
    differences = {
        n: estimate_difference(stack_counts(candidate, n), stack_counts(baseline, n), m.formula)
        for n, m in METRICS.items()
    }
    return {name: difference for name, difference in differences.items() if difference}


def estimate_difference(
    candidate: Counts, baseline: Counts, formula: Formula
) -> MetricDifference | None:
    from scipy.stats import wilcoxon  # type: ignore[import-untyped]

    def compute_difference(counts: Counts) -> float:
        first, second = np.split(counts, 2)
        return formula(first) - formula(second)

    paired = np.hstack([candidate, baseline])  # each resample takes the same clips from both
    if not (estimate := compute_estimate(paired, compute_difference)):
        return None
    differences = np.array([compute_difference(counts) for counts in paired]).round(TIE_DECIMALS)
    differences = differences[~np.isnan(differences)]
    p_value = float(wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0
    return MetricDifference(estimate.value, estimate.low, estimate.high, len(differences), p_value)
