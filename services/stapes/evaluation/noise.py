"""Mixes noise into speech at a given signal-to-noise ratio, after loudness normalization."""

import math

import numpy as np

from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.errors import InvalidInputError

TARGET_LUFS = -23  # as in EBU R 128
LOUDNESS_BLOCK_SAMPLES = to_samples(0.4)  # the minimum length that ITU-R BS.1770 can measure
MAX_PEAK = 0.99  # of full scale


def normalize_loudness(audio: Samples) -> Samples:
    """Returns `audio` scaled to `TARGET_LUFS` without clipping, or unchanged if it is silent."""
    from pyloudnorm import Meter  # type: ignore[import-untyped]

    if not audio.any():
        return audio
    audio = audio / np.abs(audio).max()  # the meter gates blocks below -70 LUFS
    padded = np.resize(audio, max(len(audio), LOUDNESS_BLOCK_SAMPLES))
    loudness = Meter(SAMPLE_RATE).integrated_loudness(padded)
    gain: float = 10 ** (float(TARGET_LUFS - loudness) / 20) if math.isfinite(loudness) else 1
    return np.asarray(audio * gain, np.float32)


def mix_noise(speech: Samples, noise: Samples | None, snr_db: float, seed: int = 0) -> Samples:
    """Returns the normalized `speech` plus `noise`, at a mean power ratio of `snr_db` dB.

    `noise` loops from an offset chosen by `seed`. If it is None, white noise is used.
    """
    rng = np.random.default_rng(seed)
    if noise is None:
        noise = rng.standard_normal(len(speech), np.float32)
    elif not noise.any():
        raise InvalidInputError("`noise` is silent: all of its samples are 0")
    else:
        # Start at an active sample, or a short clip could get only a silent gap of the noise.
        active_indexes = np.flatnonzero(np.abs(noise) >= np.abs(noise).max() / 100)
        noise = noise.take(rng.choice(active_indexes) + np.arange(len(speech)), mode="wrap")
    speech = normalize_loudness(speech)
    if not speech.any():
        return speech
    gain = np.linalg.norm(speech) / np.linalg.norm(noise) / 10 ** (snr_db / 20)
    mix = speech + np.float32(gain) * noise
    scaled: Samples = mix * np.float32(min(1, MAX_PEAK / np.abs(mix).max()))
    return scaled
