"""The speaker encoder's interface, and its local implementation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from stapes.core.acoustic import Samples
from stapes.errors import ModelError
from stapes.models.device import require_device, uses_gpu
from stapes.models.onnx_session import open_session
from stapes.models.speaker.features import MEL_COUNT, MIN_FRAMES, compute_mels
from stapes.runtime.artifact_cache import get_or_build_directory
from stapes.runtime.settings import Settings

CACHE_DIRECTORY_NAME = "voices-ge2e-1"  # change it when the export changes


@dataclass(frozen=True, slots=True)
class SpeakerEncoder:
    """Maps audio clips to speaker embeddings. Stateless and thread-safe."""

    embed_clips: Callable[[list[Samples]], NDArray[np.float32]]  # one row per clip


def prepare_speaker_encoder(settings: Settings) -> Path:
    is_gpu = uses_gpu(settings)

    def export_weights(directory: Path) -> None:
        from stapes.models.speaker import weights

        (weights.export_safetensors if is_gpu else weights.export_onnx)(directory)

    name = f"{CACHE_DIRECTORY_NAME}{'-gpu' * is_gpu}"
    return get_or_build_directory(settings.cache_dir / "models" / name, export_weights)


def load_local_encoder(settings: Settings) -> SpeakerEncoder:
    require_device(settings)
    directory = prepare_speaker_encoder(settings)
    try:
        if uses_gpu(settings):
            from stapes.models.speaker import gpu_encoder

            return SpeakerEncoder(gpu_encoder.load_encoder(directory))
        return SpeakerEncoder(partial(_embed_clips, open_session(directory / "model.onnx", 1)))
    except Exception as error:  # the runtimes' exceptions share no other base class
        message = f"cannot load the speaker encoder; delete {directory} to fetch it again"
        raise ModelError(message) from error


def _embed_clips(session: InferenceSession, clips: list[Samples]) -> NDArray[np.float32]:
    mels = [compute_mels(clip) for clip in clips]
    lengths = np.array([max(len(mel), MIN_FRAMES) for mel in mels], np.int32)
    batch = np.stack([np.resize(mel, (lengths.max(), MEL_COUNT)) for mel in mels], axis=1)
    outputs = session.run(None, {"mels": batch, "lengths": lengths})[0]
    # The mean over the second half depends less on the final phoneme than the last frame does.
    return np.array([outputs[n // 2 : n, i].mean(axis=0) for i, n in enumerate(lengths)])
