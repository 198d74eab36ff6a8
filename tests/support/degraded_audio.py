"""Builds clean and degraded audio of any duration for the audio-health tests."""

import numpy as np

from stapes.core.transcript import to_samples
from stapes.evaluation.noise import mix_noise, normalize_loudness
from tests.support.audio import build_speech


def build_clean_speech(seconds):
    return np.resize(
        normalize_loudness(build_speech("note", "dose", "sentence")), to_samples(seconds)
    )


def build_white_noise(seconds, rms_amplitude=1e-3):
    return rms_amplitude * np.random.default_rng(0).standard_normal(to_samples(seconds), np.float32)


def build_noisy_speech(seconds, snr_db=0):
    return mix_noise(build_clean_speech(seconds), None, snr_db)


def build_clipped_speech(seconds):
    return (20 * build_clean_speech(seconds)).clip(-1, 1)


def concatenate_audio(*parts):
    return np.concatenate([build_speech(part) if np.isscalar(part) else part for part in parts])
