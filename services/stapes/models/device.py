"""Selects the CPU or the GPU for inference."""

import shutil
from importlib.util import find_spec

from stapes.errors import ModelError
from stapes.runtime.settings import Settings


def uses_gpu(settings: Settings) -> bool:
    """Returns True if `settings.device` is `cuda`, or is `auto` and a GPU is available."""
    if settings.device == "auto":  # importing torch takes seconds, so check for a driver first
        return bool(shutil.which("nvidia-smi")) and _has_gpu()
    return settings.device == "cuda"


def require_device(settings: Settings) -> None:
    if settings.device == "cuda" and not _has_gpu():
        requirements = "a GPU with bf16, a CUDA build of torch and the `transformers` extra"
        raise ModelError(f"STAPES_DEVICE is cuda, which requires {requirements}")


def _has_gpu() -> bool:
    if not (find_spec("torch") and find_spec("transformers")):
        return False
    import torch

    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
