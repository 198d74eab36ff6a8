"""The compact form of CTC posteriors that `AcousticOutput` holds, in process and on the wire.

Each frame stores its `TOP_K` tokens as one float each: the log probability, with the token id in
the low bits. The last column holds the mean probability of all other tokens.
"""

import numpy as np
from numpy.typing import NDArray

Posteriors = NDArray[np.float32]  # [frames, tokens], as log probabilities
CompactPosteriors = NDArray[np.float32]  # [frames, TOP_K + 1]; narrower for a small vocabulary
TOP_K = 256  # a misrecognized drug's tokens rank low: with 64, its score is off by up to 5 nats
MIN_LOG_PROBABILITY = -700.0  # represents a probability of 0


def compact_posteriors(posteriors: Posteriors) -> CompactPosteriors:
    token_count = posteriors.shape[1]
    ranked = np.argpartition(-posteriors, min(TOP_K, token_count - 1), axis=1).astype(np.uint32)
    values = np.take_along_axis(posteriors, ranked, axis=1).clip(MIN_LOG_PROBABILITY)
    packed = values[:, :TOP_K].view(np.uint32) & ~_compute_id_mask(token_count) | ranked[:, :TOP_K]
    tail = np.exp(values[:, TOP_K:], dtype=np.float64).sum(axis=1) / max(1, token_count - TOP_K)
    log_tail = np.log(tail.clip(np.exp(MIN_LOG_PROBABILITY))).astype(np.float32)
    return np.column_stack([packed.view(np.float32), log_tail])


def expand_posteriors(compact_frames: CompactPosteriors, token_count: int) -> Posteriors:
    packed, id_mask = compact_frames[:, :-1].view(np.uint32), _compute_id_mask(token_count)
    posteriors = np.repeat(compact_frames[:, -1:], token_count, axis=1)
    np.put_along_axis(posteriors, packed & id_mask, (packed & ~id_mask).view(np.float32), axis=1)
    return posteriors


def _compute_id_mask(token_count: int) -> np.uint32:
    return np.uint32(2 ** (token_count - 1).bit_length() - 1)
