"""Whisper on a GPU. Clips are encoded in batches and decoded concurrently."""

from pathlib import Path

import ctranslate2
import numpy as np
import torch
from torch import Tensor

from stapes.core.acoustic import Samples
from stapes.models.acoustic.gpu.batcher import Batcher
from stapes.models.acoustic.interface import Frames
from stapes.models.acoustic.whisper import WINDOW_SAMPLES, WhisperModel
from stapes.models.acoustic.whisper_export import export_whisper

CUDA_STREAM_COUNT = 4  # the streams share the weights
LOG10_DYNAMIC_RANGE = 8  # power is clamped to this many decades below the clip's peak


def convert_checkpoint(checkpoint: Path, directory: Path) -> None:
    export_whisper(checkpoint, directory, "float16")  # the published precision


def load_model(directory: Path, thread_count: int, device: str = "cuda") -> WhisperModel:
    compute_type = "bfloat16" if device == "cuda" else "float32"  # CTranslate2 has no CPU bf16
    network = ctranslate2.models.Whisper(
        str(directory),
        device,
        compute_type=compute_type,
        intra_threads=thread_count,
        inter_threads=CUDA_STREAM_COUNT,
    )
    return BatchedWhisper(directory, network, device)


class BatchedWhisper(WhisperModel):
    def __init__(self, directory: Path, network: ctranslate2.models.Whisper, device: str) -> None:
        super().__init__(directory, network)
        self._batcher = Batcher(self._encode_batch, device, buckets=[WINDOW_SAMPLES])

    def compute_log_mels(self, audio: Tensor) -> Tensor:
        size, hop = self._features.n_fft, self._features.hop_length
        window = torch.hann_window(size, device=audio.device)
        power = torch.stft(audio, size, hop, window=window, return_complex=True).abs().square()
        logs = (audio.new_tensor(self._features.mel_filters) @ power[..., :-1]).clamp(1e-10).log10()
        return (logs.maximum(logs.amax((1, 2), keepdim=True) - LOG10_DYNAMIC_RANGE) + 4) / 4

    def _encode_audio(self, audio: Samples) -> ctranslate2.StorageView:
        return ctranslate2.StorageView.from_array(self._batcher(audio)[None])

    def _encode_batch(self, audio: Tensor, _lengths: Tensor) -> list[Frames]:
        features = self.compute_log_mels(audio).contiguous()
        if features.is_cuda:
            torch.cuda.current_stream().synchronize()  # CTranslate2 reads them on its own stream
        array = features if features.is_cuda else features.numpy()
        encoded = self._network.encode(ctranslate2.StorageView.from_array(array), to_cpu=True)
        return list(np.array(encoded.to(ctranslate2.DataType.float32)))
