"""Feature extraction steps for padded batches on a torch device, in float32."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stapes.models.acoustic.parakeet.features import FFT_SIZE, HANN_WINDOW, HOP_SAMPLES


def build_length_mask(lengths: Tensor, max_length: int) -> Tensor:
    return torch.arange(max_length, device=lengths.device) < lengths[:, None]


def apply_preemphasis(audio: Tensor, lengths: Tensor, coefficient: float) -> Tensor:
    previous = torch.nn.functional.pad(audio[:, :-1], (1, 0))
    return (audio - coefficient * previous) * build_length_mask(lengths, audio.shape[1])


def compute_mel_power(audio: Tensor, filters: NDArray[np.float32]) -> Tensor:
    """Returns the mel power spectrogram of `audio`, as [clips, frames, mels]."""
    padded = torch.nn.functional.pad(audio, (len(HANN_WINDOW) // 2,) * 2)
    frames = padded.unfold(1, len(HANN_WINDOW), HOP_SAMPLES) * audio.new_tensor(HANN_WINDOW)
    power: Tensor = torch.fft.rfft(frames, FFT_SIZE).abs().square()
    return power @ audio.new_tensor(filters).T
