"""Computes the cosine similarity of the sentence embeddings of two texts."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from stapes.audio.manifest import Clip
from stapes.errors import ModelError
from stapes.evaluation.conventions import get_base_language
from stapes.models.onnx_session import open_session

ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
WINDOW_TOKENS = 256  # the maximum sequence length in MiniLM's training


def load_embedder(clips: Sequence[Clip], model: str | None) -> "Embedder | None":
    """Loads `model` or the default model; returns None without `model` or English `clips`."""
    is_english = any(clip.text and get_base_language(clip.language) == "en" for clip in clips)
    return Embedder(model) if model or is_english else None


class Embedder:
    def __init__(self, model: str | None = None) -> None:
        """Loads `model`, a hub name or a directory with onnx/model.onnx and tokenizer.json."""
        self._is_english_only, name = model is None, model or ENGLISH_MODEL
        try:
            self._session = open_session(_fetch_file(name, "onnx/model.onnx"), thread_count=0)
            self._tokenizer = Tokenizer.from_file(str(_fetch_file(name, "tokenizer.json")))
        except Exception as error:  # the hub and each runtime raise their own exception types
            cause = str(error).strip().partition("\n")[0]
            message = f"cannot load {name}; use --no-similarity to skip this metric: {cause}"
            raise ModelError(message) from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def supports_language(self, language: str) -> bool:
        return not self._is_english_only or get_base_language(language) == "en"

    def compute_similarity(self, reference: str, hypothesis: str) -> float:
        """Returns the cosine similarity of the texts' embeddings, or 0 if either is empty."""
        if not (reference.strip() and hypothesis.strip()):
            return 0.0
        first, second = self._embed_text(reference), self._embed_text(hypothesis)
        return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))

    def _embed_text(self, text: str) -> NDArray[np.float32]:
        """Returns the summed token embeddings of `text`, in windows of up to `WINDOW_TOKENS`."""
        first, *ids, last = self._tokenizer.encode(text).ids
        windows = np.array_split(np.array(ids, np.int64), 1 + len(ids) // (WINDOW_TOKENS - 2))
        embeddings = [self._embed_window(np.r_[first, window, last][None]) for window in windows]
        return np.asarray(np.sum(embeddings, axis=0), np.float32)

    def _embed_window(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        tensors = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        inputs = {spec.name: tensors[spec.name] for spec in self._session.get_inputs()}
        embedding: NDArray[np.float32] = self._session.run(None, inputs)[0][0].sum(0)
        return embedding


def _fetch_file(model_name: str, filename: str) -> Path:
    """Returns the local path of `filename` in `model_name`, downloading it if not cached."""
    if Path(model_name).is_dir():
        return Path(model_name, filename)
    with suppress(OSError):
        return Path(hf_hub_download(model_name, filename, local_files_only=True))
    return Path(hf_hub_download(model_name, filename))
