"""Generic CTC models on a GPU. Clips are not batched, since padding can change the output."""

from pathlib import Path

import torch

from stapes.models.acoustic import transformers_ctc
from stapes.models.acoustic.ctc import CtcModel

convert_checkpoint = transformers_ctc.convert_checkpoint


def load_model(directory: Path, thread_count: int, device: str = "cuda") -> CtcModel:
    return transformers_ctc.load_model(directory, thread_count, device, torch.bfloat16)
