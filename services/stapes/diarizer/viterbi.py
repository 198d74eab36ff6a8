"""Assigns phrases to speakers by Viterbi decoding of embedding distances and transition costs."""

import numpy as np
from numpy.typing import NDArray

from stapes.diarizer import clustering
from stapes.diarizer.clustering import WITHIN_SPEAKER_VARIANCE, Clusters, Floats, Indexes
from stapes.diarizer.phrases import MIN_PAUSE_SAMPLES, BoundaryType

# Costs are negative log odds.
DISTANCE_WEIGHT = 60  # for a phrase of full reliability
TRANSITION_COSTS = {  # of a speaker change: without a pause, and after a pause
    BoundaryType.NONE: (5, 2),
    BoundaryType.CLAUSE: (3, 2),
    BoundaryType.SENTENCE: (1, 0.5),
    BoundaryType.QUESTION: (0, -1),
}


def compute_emission_costs(phrases: NDArray[np.void], clusters: Clusters) -> Floats:
    """Returns the cost of assigning each phrase to each cluster, as [phrases, clusters]."""
    distances = clusters.compute_distances(clustering.normalize_embeddings(phrases))
    # The mean of a small cluster is farther from every phrase, including its own speaker's.
    distances -= WITHIN_SPEAKER_VARIANCE / (clusters.weights + 1)
    weights = DISTANCE_WEIGHT * np.sqrt(clustering.compute_reliability(phrases))
    return np.asarray(weights[:, None] * distances)


def decode_speaker_path(phrases: NDArray[np.void], costs: Floats) -> Indexes:
    """Returns each phrase's cluster on the Viterbi path through the emission `costs`."""
    has_pause = phrases["start"][1:] - phrases["end"][:-1] >= MIN_PAUSE_SAMPLES
    table = np.array([TRANSITION_COSTS[boundary] for boundary in BoundaryType], float)
    transition_costs = table[phrases["ending"][:-1], has_pause.astype(int)]
    is_change = 1 - np.eye(costs.shape[1])
    path_costs, backpointers = costs[0], np.zeros(costs.shape, np.intp)
    for step in range(1, len(costs)):
        totals = path_costs + transition_costs[step - 1] * is_change
        backpointers[step], path_costs = totals.argmin(axis=1), totals.min(axis=1) + costs[step]
    path = np.full(len(costs), path_costs.argmin())
    for step in range(len(costs) - 1, 0, -1):
        path[step - 1] = backpointers[step, path[step]]
    return path
