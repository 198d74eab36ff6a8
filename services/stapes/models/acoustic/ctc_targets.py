"""Computes per-frame training targets by soft alignment of a text with CTC posteriors."""

import numpy as np
from numpy.typing import NDArray

from stapes.models.acoustic.interface import Frames
from stapes.models.acoustic.posteriors import Posteriors

MIN_LOG_PROBABILITY = -25.0  # prevents underflow on a badly misrecognized word


def compute_frame_targets(posteriors: Posteriors, token_ids: list[int], blank_id: int) -> Frames:
    """Returns each token's occupancy over all alignments of `token_ids`, as [frames, tokens].

    `exp(posteriors)` minus the result is the gradient of the CTC loss at the logits. If
    `token_ids` has no alignment, returns `exp(posteriors)`, so that the gradient is zero.
    """
    states = np.full(2 * len(token_ids) + 1, blank_id)
    states[1::2] = token_ids
    emissions = np.exp(posteriors[:, states].clip(MIN_LOG_PROBABILITY), dtype=np.float64)
    backward = _compute_entry_probs(emissions[::-1, ::-1], states[::-1])[::-1, ::-1]
    occupancy = _compute_entry_probs(emissions, states) * emissions * backward
    totals = occupancy.sum(axis=1, keepdims=True)
    if not totals.all():
        return np.exp(posteriors)
    targets = np.zeros(posteriors.shape, np.float32)
    np.add.at(targets.T, states, (occupancy / totals).T)
    return targets


def _compute_entry_probs(
    emissions: NDArray[np.float64], states: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Returns the probability of entering each state at each frame, up to a per-frame scale."""
    can_skip = states[2:] != states[:-2]
    entry_probs, state_probs = np.empty(emissions.shape), np.zeros(len(states))
    state_probs[0] = 1
    for frame, row in enumerate(entry_probs):
        row[:] = state_probs
        row[1:] += state_probs[:-1]
        row[2:] += state_probs[:-2] * can_skip
        state_probs = row * emissions[frame]
        state_probs /= state_probs.sum()
    return entry_probs
