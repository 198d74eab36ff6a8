"""The mel spectrogram that is the speaker encoder's input."""

import numpy as np
from numpy.typing import NDArray

from stapes.core.acoustic import Samples
from stapes.models.acoustic.parakeet import features

MEL_COUNT, EMBEDDING_SIZE = 40, 256
TARGET_RMS = 10 ** (-26 / 20)  # the input is linear power, so loudness would affect the embedding
PREEMPHASIS = 0.9  # boosts the high bands, where similar speakers differ
MIN_FRAMES = 120  # a shorter phrase is looped, or all short phrases would have similar embeddings
# The model was trained with an FFT as long as the window, whose bands sum fewer bins.
POWER_SCALE = len(features.HANN_WINDOW) / features.FFT_SIZE


def compute_mels(clip: Samples) -> NDArray[np.float32]:
    clip = features.apply_preemphasis(clip, PREEMPHASIS)
    rms = np.sqrt(np.sum(clip**2) / max(len(clip), 1))
    power = features.compute_power_spectrum(clip * (TARGET_RMS / max(rms, 1e-6))) * POWER_SCALE
    return np.asarray(features.apply_mel_filters(power, MEL_COUNT), np.float32)
