"""The normalized log-mel spectrogram that Parakeet was trained on."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE

HOP_SAMPLES = 160
HANN_WINDOW = np.hanning(400).astype(np.float32)
FFT_SIZE = 512
PREEMPHASIS = 0.97


def compute_log_mel(audio: Samples, mel_count: int) -> NDArray[np.float32]:
    """Returns the log-mel spectrogram of `audio` as [frames, mels], standardized per band."""
    power = compute_power_spectrum(apply_preemphasis(audio, PREEMPHASIS))[:-1]
    energies = np.log(apply_mel_filters(power, mel_count) + 2.0**-24)
    scaled = (energies - energies.mean(axis=0)) / (energies.std(axis=0, ddof=1) + 1e-5)
    return np.asarray(scaled, np.float32)


def apply_preemphasis(audio: Samples, coefficient: float) -> Samples:
    return np.append(audio[:1], audio[1:] - coefficient * audio[:-1])


def compute_power_spectrum(audio: Samples) -> NDArray[np.float32]:
    """Returns the power spectrogram of `audio` as [frames, bins], with centered frames."""
    frames = sliding_window_view(np.pad(audio, len(HANN_WINDOW) // 2), len(HANN_WINDOW))
    spectrum = np.fft.rfft(frames[::HOP_SAMPLES] * HANN_WINDOW, FFT_SIZE)
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


def apply_mel_filters(power: NDArray[np.float32], mel_count: int) -> NDArray[np.float32]:
    # einsum avoids BLAS, whose idle threads would spin and compete with inference.
    return np.asarray(np.einsum("tf,bf->tb", power, build_mel_filters(mel_count)))


@cache
def build_mel_filters(mel_count: int) -> NDArray[np.float32]:
    """Returns `mel_count` equal-area triangular filters on Slaney's mel scale."""
    log_step = np.log(6.4) / 27  # the scale is linear below 1 kHz (15 mel)
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / log_step, mel_count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    bins = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = np.minimum((bins - low) / (peak - low), (high - bins) / (high - peak)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)
