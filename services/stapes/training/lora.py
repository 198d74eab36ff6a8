"""A Parakeet CTC model whose top blocks are trained with LoRA, in torch."""

import json
from collections.abc import Sequence
from pathlib import Path

import peft
import safetensors.torch
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor

from stapes.core.acoustic import Samples
from stapes.errors import InvalidInputError
from stapes.models.acoustic.gpu.features import build_length_mask
from stapes.models.acoustic.gpu.parakeet import compute_log_mels
from stapes.training.output_files import write_private_file

LORA_RANK = 16
WEIGHTS_FILE = "model.safetensors"
TARGET_MODULES = "feed_forward[12].linear[12]|self_attn.[qkvo]_proj"


class LoraModel:
    """Trains LoRA weights on the top `block_count` blocks. The lower blocks are frozen."""

    def __init__(self, checkpoint: Path, block_count: int, device: str) -> None:
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        config = json.loads((checkpoint / "config.json").read_bytes())
        if config["model_type"] != "parakeet_ctc":
            raise InvalidInputError("only a Parakeet CTC model can be fine-tuned")
        has_bf16 = device == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        self._dtype = torch.bfloat16 if has_bf16 else torch.float32
        self._checkpoint, self._device = checkpoint, device
        self._blank_id = config["pad_token_id"]
        self._tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
        model = transformers.ParakeetForCTC.from_pretrained(checkpoint, dtype=self._dtype)
        model = model.to(device).eval().requires_grad_(False)
        self._encoder, self._head = model.encoder, model.ctc_head.float()
        first = max(0, len(model.encoder.layers) - block_count)
        indexes = "|".join(map(str, range(first, len(model.encoder.layers))))
        pattern = rf"encoder.layers.({indexes}).({TARGET_MODULES})"
        lora_config = peft.LoraConfig(r=LORA_RANK, lora_alpha=LORA_RANK, target_modules=pattern)
        peft.get_peft_model(model, lora_config)
        modules = model.named_modules()
        self._lora_layers = {n: m for n, m in modules if isinstance(m, peft.tuners.lora.Linear)}
        blocks = model.encoder.layers
        self._encoder.layers, self._top_blocks = blocks[:first], blocks[first:]

    def get_parameters(self) -> list[Tensor]:
        return [weights for weights in self._top_blocks.parameters() if weights.requires_grad]

    def set_scale(self, scale: float) -> None:
        """Multiplies the LoRA update by `scale`: 0 is the base model, and 1 is the full update."""
        for layer in self._lora_layers.values():
            layer.set_scale("default", scale)

    @torch.no_grad()
    def compute_activations(self, audio: Samples) -> Tensor:
        """Returns the frozen blocks' output for `audio` as [frames, width], in host memory."""
        clip = torch.tensor(audio, device=self._device)[None]
        length = torch.tensor([len(audio)], device=self._device)
        features, mask = compute_log_mels(clip, length, self._encoder.config.num_mel_bins)
        frames: Tensor = self._encoder(features.to(self._dtype), mask).last_hidden_state[0]
        return frames.cpu()

    def compute_loss(self, activations: Sequence[Tensor], texts: Sequence[str]) -> Tensor:
        """Returns the mean CTC loss per frame for `activations`, with `texts` as the labels."""
        labels = [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        targets = torch.tensor([token for label in labels for token in label], device=self._device)
        lengths = torch.tensor([len(frames) for frames in activations])
        target_lengths = torch.tensor([len(label) for label in labels])
        posteriors = self._compute_posteriors(activations).transpose(0, 1)
        total = torch.nn.functional.ctc_loss(
            posteriors, targets, lengths, target_lengths, self._blank_id, "sum", zero_infinity=True
        )
        return total / int(lengths.sum())

    @torch.no_grad()
    def decode_words(self, activations: Tensor) -> list[str]:
        best_path = torch.unique_consecutive(self._compute_posteriors([activations])[0].argmax(-1))
        tokens = (self._tokenizer.id_to_token(i) for i in best_path.tolist() if i != self._blank_id)
        return "".join(map(str, tokens)).replace("▁", " ").split()

    def save_checkpoint(self, directory: Path) -> None:
        """Merges the LoRA update into the base checkpoint, and writes the result to `directory`."""
        for file in self._checkpoint.glob("*.json"):
            write_private_file(directory / file.name, file.read_bytes())
        weights = safetensors.torch.load_file(self._checkpoint / WEIGHTS_FILE)
        for name, layer in self._lora_layers.items():
            delta = layer.get_delta_weight("default").detach().cpu()
            weights[f"{name}.weight"] = weights[f"{name}.weight"] + delta
        # safetensors writes a private temporary file, and renames it when it is complete.
        safetensors.torch.save_file(weights, directory / WEIGHTS_FILE, {"format": "pt"})
        (directory / WEIGHTS_FILE).chmod(0o600)

    def _compute_posteriors(self, activations: Sequence[Tensor]) -> Tensor:
        x = torch.nn.utils.rnn.pad_sequence(list(activations), batch_first=True).to(self._device)
        lengths = torch.tensor([len(frames) for frames in activations], device=x.device)
        is_valid = build_length_mask(lengths, x.shape[1])
        mask = is_valid[:, None, :, None] & is_valid[:, None, None, :]
        positions = self._encoder.encode_positions(x)
        for block in self._top_blocks:
            x = block(x, attention_mask=mask, position_embeddings=positions)
        logits = torch.nn.functional.linear(x.float(), self._head.weight[..., 0], self._head.bias)
        return logits.log_softmax(-1)
