"""The speaker encoder and its features, for padded batches on a GPU.

The network runs in float32, because its LSTM state drifts during a pause in bf16.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from stapes.core.acoustic import Samples
from stapes.models.acoustic.gpu import features
from stapes.models.acoustic.gpu.batcher import Batcher
from stapes.models.acoustic.interface import Frames
from stapes.models.acoustic.parakeet.features import HOP_SAMPLES, build_mel_filters
from stapes.models.speaker import features as constants
from stapes.models.speaker.features import EMBEDDING_SIZE, MEL_COUNT, MIN_FRAMES
from stapes.models.speaker.weights import LAYER_COUNT


def load_encoder(directory: Path, device: str = "cuda") -> Callable[[list[Samples]], Frames]:
    network = _Network()
    network.load_state_dict(load_file(directory / "model.safetensors"))
    batcher = Batcher(network.to(device).eval(), device)
    return lambda clips: np.stack(batcher.run_batch(clips))


class _Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(MEL_COUNT, EMBEDDING_SIZE, LAYER_COUNT, batch_first=True)
        self.linear = torch.nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE)

    def forward(self, audio: Tensor, lengths: Tensor) -> list[Frames]:
        mels, frame_counts = _compute_mels(audio, lengths), lengths // HOP_SAMPLES + 1
        steps = torch.arange(max(mels.shape[1], MIN_FRAMES), device=audio.device)
        looped = mels.take_along_dim((steps % frame_counts[:, None])[..., None], dim=1)
        outputs = self.linear(self.lstm(looped)[0]).relu()
        ends = frame_counts.clamp(min=MIN_FRAMES)[:, None]
        second_half = ((steps >= ends // 2) & (steps < ends))[..., None]
        return list(((outputs * second_half).sum(1) / second_half.sum(1)).cpu().numpy())


def _compute_mels(audio: Tensor, lengths: Tensor) -> Tensor:
    audio = features.apply_preemphasis(audio, lengths, constants.PREEMPHASIS)
    rms = (audio.square().sum(1) / lengths.clamp(min=1)).sqrt().clamp(min=1e-6)
    audio = audio * (constants.TARGET_RMS / rms[:, None])
    return features.compute_mel_power(audio, build_mel_filters(MEL_COUNT)) * constants.POWER_SCALE
