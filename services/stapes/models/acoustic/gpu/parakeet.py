"""Parakeet's encoder on a GPU. Decoding, word timing and scoring run on the CPU."""

import json
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from stapes.core.acoustic import Samples, Weights
from stapes.models.acoustic.gpu import features
from stapes.models.acoustic.gpu.batcher import Batcher
from stapes.models.acoustic.interface import AcousticModel, Frames
from stapes.models.acoustic.parakeet import ctc, tdt
from stapes.models.acoustic.parakeet.export import export_parakeet
from stapes.models.acoustic.parakeet.features import HOP_SAMPLES, PREEMPHASIS, build_mel_filters

WEIGHTS_DIRECTORY = "bf16"
# [clips, blocks, 2, width]. A context variable, since fitting runs concurrently with the batches.
_ADAPTATIONS: ContextVar[Tensor | None] = ContextVar("adaptations", default=None)


def convert_checkpoint(checkpoint: Path, directory: Path) -> None:
    export_parakeet(checkpoint, directory, include_encoder=False)
    _load_checkpoint(checkpoint, torch.bfloat16).save_pretrained(directory / WEIGHTS_DIRECTORY)


def load_model(directory: Path, thread_count: int, device: str = "cuda") -> AcousticModel:
    network = ParakeetNetwork(directory / WEIGHTS_DIRECTORY, device, torch.bfloat16)
    batcher = Batcher(network, device)
    if _is_ctc(directory):
        return ctc.load_model(directory, thread_count, batcher, network.compute_gradient)
    return tdt.load_model(directory, thread_count, batcher)


class ParakeetNetwork:
    """Encodes a batch to frames: log posteriors for CTC, or the joint network's input for TDT."""

    def __init__(self, checkpoint: Path, device: str, dtype: torch.dtype) -> None:
        model = _load_checkpoint(checkpoint, dtype).to(device).requires_grad_(False)
        self._is_ctc = _is_ctc(checkpoint)
        self._encoder = model.encoder
        # In float32: bf16 would round a logit of 30 to the nearest eighth.
        head = (model.ctc_head if self._is_ctc else model.encoder_projector).float()
        self._head = head.weight.flatten(1), head.bias
        for index, block in enumerate(self._encoder.layers[:-1]):
            block.register_forward_hook(partial(_apply_adaptation, index))

    def __call__(
        self, audio: Tensor, lengths: Tensor, weights: Tensor | None = None
    ) -> list[Frames]:
        batch, counts = self._run_encoder(audio, lengths, weights)
        return [rows[:n].copy() for rows, n in zip(batch.cpu().numpy(), counts, strict=True)]

    def compute_gradient(
        self, audio: Samples, weights: Weights, targets: Frames
    ) -> tuple[Frames, Weights]:
        clip = torch.tensor(audio, device=self._encoder.device)[None]
        parameters = clip.new_tensor(weights.astype(np.float32))[None].requires_grad_()
        lengths = torch.tensor([len(audio)], device=clip.device)
        posteriors = self._run_encoder(clip, lengths, parameters)[0][0, : len(targets)]
        loss = -(posteriors * clip.new_tensor(targets)).sum()
        [gradient] = torch.autograd.grad(loss, parameters)
        return posteriors.detach().cpu().numpy(), gradient[0].cpu().numpy()

    def _run_encoder(
        self, audio: Tensor, lengths: Tensor, weights: Tensor | None
    ) -> tuple[Tensor, list[int]]:
        """Returns the padded output frames for `audio`, and each clip's frame count."""
        _ADAPTATIONS.set(weights)
        mels, mask = compute_log_mels(audio, lengths, self._encoder.config.num_mel_bins)
        encoded = self._encoder(mels.to(self._encoder.dtype), mask)
        frames = torch.nn.functional.linear(encoded.last_hidden_state.float(), *self._head)
        rows = frames.log_softmax(-1) if self._is_ctc else frames
        return rows, encoded.attention_mask.sum(1).tolist()


def _apply_adaptation(block_index: int, _block: object, _inputs: object, states: Tensor) -> Tensor:
    if (weights := _ADAPTATIONS.get()) is None:
        return states
    shift, gain = weights[:, block_index, :, None].unbind(1)
    return torch.addcmul(shift, states, 1 + gain).to(states.dtype)


def compute_log_mels(audio: Tensor, lengths: Tensor, mel_count: int) -> tuple[Tensor, Tensor]:
    """Returns each clip's normalized log-mel spectrogram, and the mask of unpadded frames."""
    audio = features.apply_preemphasis(audio, lengths, PREEMPHASIS)
    power = features.compute_mel_power(audio, build_mel_filters(mel_count))[:, :-1]
    mask = features.build_length_mask(lengths // HOP_SAMPLES, power.shape[1])
    is_valid, count = mask[..., None], (lengths // HOP_SAMPLES)[:, None, None]
    energies = (power + 2.0**-24).log() * is_valid
    centered = (energies - energies.sum(1, keepdim=True) / count) * is_valid
    deviation = (centered.square().sum(1, keepdim=True) / (count - 1)).sqrt()
    return centered / (deviation + 1e-5), mask


def _is_ctc(checkpoint: Path) -> bool:
    model_type: str = json.loads((checkpoint / "config.json").read_bytes())["model_type"]
    return model_type == "parakeet_ctc"


def _load_checkpoint(checkpoint: Path, dtype: torch.dtype) -> Any:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    network = transformers.ParakeetForCTC if _is_ctc(checkpoint) else transformers.ParakeetForTDT
    return network.from_pretrained(checkpoint, dtype=dtype)
