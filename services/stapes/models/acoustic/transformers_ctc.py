"""Loads any CTC model that transformers supports, such as wav2vec2 and HuBERT."""

import shutil
from pathlib import Path

import numpy as np
import torch
import transformers

from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.models.acoustic.ctc import CtcModel
from stapes.models.acoustic.ctc_scorer import CtcVocabulary
from stapes.models.acoustic.posteriors import Posteriors

MIN_CLIP_SAMPLES = to_samples(0.1)  # covers the receptive field of the first convolutions


def convert_checkpoint(checkpoint: Path, directory: Path) -> None:
    """Copies `checkpoint` to `directory`, and loads the copy to validate the model."""
    for file in checkpoint.iterdir():
        if file.suffix in (".json", ".txt", ".model", ".safetensors"):
            shutil.copyfile(file, directory / file.name)
    load_model(directory, thread_count=1)


def load_model(
    checkpoint: Path, thread_count: int, device: str = "cpu", dtype: torch.dtype = torch.float32
) -> CtcModel:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    torch.set_num_threads(thread_count)
    model = transformers.AutoModelForCTC.from_pretrained(checkpoint, dtype=dtype).to(device)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(checkpoint)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)

    @torch.inference_mode()
    def run_network(audio: Samples) -> Posteriors:
        audio = np.pad(audio, (0, max(0, MIN_CLIP_SAMPLES - len(audio))))
        inputs = extractor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits = model(**inputs.to(device=device, dtype=dtype)).logits[0].float()
        return np.asarray(logits.log_softmax(dim=-1).cpu().numpy())

    # Configs name the stride inconsistently, so measure it. 1.28 s is a whole number of frames.
    step = to_samples(1.28)
    short_output, long_output = (run_network(np.zeros(n * step, np.float32)) for n in (1, 2))

    boundary = getattr(tokenizer, "word_delimiter_token", None) or "▁"
    special_tokens = set(tokenizer.all_special_tokens) - {boundary}
    tokens = tokenizer.convert_ids_to_tokens(list(range(short_output.shape[1])))
    tokens = ["" if not t or t in special_tokens else t.replace(boundary, " ") for t in tokens]
    if "".join(tokens).isupper():  # an uppercase-only vocabulary carries no case information
        tokens = [token.lower() for token in tokens]
    stride = step // (len(long_output) - len(short_output))
    return CtcModel(run_network, CtcVocabulary(tuple(tokens), model.config.pad_token_id, stride))
