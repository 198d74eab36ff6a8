"""Phrase clusters, and the criterion for merging two clusters into one speaker.

Distances are squared, between means of unit embeddings. Two speakers are 0.15 to 0.7 apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stapes.core.transcript import MAX_SPEAKERS, to_samples
from stapes.models.speaker.features import EMBEDDING_SIZE

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

FULL_WEIGHT_SAMPLES = to_samples(1.2)
WITHIN_SPEAKER_VARIANCE = 0.25  # mean distance of a full-weight phrase from its speaker's mean
# Two clusters may merge if their distance is below the sum of these three terms for both.
BASE_TOLERANCE = 0.055
SAMPLING_TOLERANCE = 0.3  # divided by the cluster's weight
SHORT_PHRASE_TOLERANCE = 0.15  # for a cluster of only backchannels, such as "OK" and "mm-hm"
EXPECTED_SPEAKER_FACTOR = 0.7  # scales the tolerance of a merge to below `expected_count`
MIN_VARIANCE = 0.2  # a cluster with less variance consists of one repeated phrase


def compute_reliability(phrases: NDArray[np.void]) -> Floats:
    """Returns each phrase's duration divided by `FULL_WEIGHT_SAMPLES`, clipped to [0.1, 1]."""
    return np.asarray(((phrases["end"] - phrases["start"]) / FULL_WEIGHT_SAMPLES).clip(0.1, 1))


def normalize_embeddings(phrases: NDArray[np.void]) -> Floats:
    embeddings = phrases["embedding"].astype(float)
    return np.asarray(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1))


@dataclass(frozen=True, slots=True, eq=False)
class Clusters:
    """Phrase clusters, one row of sums each. Two clusters are merged by adding their rows."""

    rows: Floats

    @classmethod
    def from_phrases(cls, phrases: NDArray[np.void], live_labels: Indexes | None = None) -> Self:
        """Returns one cluster per phrase, with its zero-based label from `live_labels`."""
        reliability = compute_reliability(phrases)[:, None]
        votes = np.zeros((len(phrases), MAX_SPEAKERS))
        if live_labels is not None:
            votes[np.arange(len(phrases)), live_labels] = phrases["words"]
        sums = reliability**2 * normalize_embeddings(phrases)
        return cls(np.hstack([sums, reliability**2, reliability**3, votes]))

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: Self) -> Self:
        return type(self)(np.vstack([self.rows, other.rows]))

    @property
    def weights(self) -> Floats:
        return self.rows[:, EMBEDDING_SIZE]

    @property
    def votes(self) -> Floats:
        """Returns the word count per cluster and live speaker label, as [clusters, speakers]."""
        return self.rows[:, EMBEDDING_SIZE + 2 :]

    def compute_distances(self, points: Floats) -> Floats:
        """Returns the squared distances from `points` to the means, as [points, clusters]."""
        means = self._compute_means()
        # einsum avoids BLAS, whose idle threads would spin and compete with inference.
        products = np.einsum("pw,gw->pg", points, means)
        return np.asarray((points**2).sum(axis=1)[:, None] + (means**2).sum(axis=1) - 2 * products)

    def sum_by_label(self, labels: Indexes) -> Self:
        unique_labels, indexes = np.unique(labels, return_inverse=True)
        rows = np.zeros((len(unique_labels), self.rows.shape[1]))
        np.add.at(rows, indexes, self.rows)
        return type(self)(rows)

    def cap_weight(self, max_weight: float) -> Self:
        """Returns the clusters, scaled equally to a total weight of at most `max_weight`."""
        return type(self)(self.rows * min(1, max_weight / self.weights.sum()))

    def merge_clusters(self, min_count: int, max_count: int, expected_count: int = 1) -> Self:
        """Returns between `min_count` and `max_count` clusters, merged by Ward's method."""
        distances = self.compute_distances(self._compute_means())
        np.fill_diagonal(distances, np.inf)
        weights, reliabilities = self.weights.copy(), self.rows[:, EMBEDDING_SIZE + 1].copy()
        variances = 1 - (self._compute_means() ** 2).sum(axis=1)
        labels = np.arange(len(self))
        for count in range(len(self), min_count, -1):
            factor = EXPECTED_SPEAKER_FACTOR if count <= expected_count else 1
            tolerances = factor * _compute_tolerances(weights, reliabilities, variances)
            is_similar = distances < tolerances[:, None] + tolerances
            if not is_similar.any() and count <= max_count:
                break
            costs = distances / (1 / weights[:, None] + 1 / weights)
            merge_costs = np.where(is_similar, costs, np.inf) if is_similar.any() else costs
            target, source = sorted(divmod(int(merge_costs.argmin()), len(self)))
            ratio = weights[source] / (weights[target] + weights[source])
            spread = ratio * (1 - ratio) * distances[target, source]
            variances[target] = (1 - ratio) * variances[target] + ratio * variances[source] + spread
            distances[target] = (1 - ratio) * distances[target] + ratio * distances[source] - spread
            distances[:, target] = distances[target]
            distances[source] = distances[:, source] = np.inf
            weights[target] += weights[source]
            reliabilities[target] += reliabilities[source]
            labels[labels == source] = target
        return self.sum_by_label(labels)

    def _compute_means(self) -> Floats:
        return self.rows[:, :EMBEDDING_SIZE] / self.weights[:, None]


def _compute_tolerances(weights: Floats, reliability_sums: Floats, variances: Floats) -> Floats:
    reliabilities = reliability_sums / weights
    # Repetitions of one phrase are not independent samples, so they do not reduce the tolerance.
    repetition = (1 - variances / MIN_VARIANCE) / reliabilities**2
    sampling_term = SAMPLING_TOLERANCE * np.maximum(1 / weights, repetition)
    return BASE_TOLERANCE + sampling_term + SHORT_PHRASE_TOLERANCE * (1 - reliabilities)
