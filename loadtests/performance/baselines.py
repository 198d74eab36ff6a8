"""Loads the baseline recognizers with their documented configurations, using all cores."""

import json
from collections.abc import Callable
from pathlib import Path

from stapes.core.acoustic import Samples
from stapes.models.loader import fetch_checkpoint, prepare_model
from stapes.runtime.artifact_cache import get_or_build_directory
from stapes.runtime.settings import Settings

WHISPER_MODEL = "openai/whisper-large-v3-turbo"
PARAKEET_MODEL = "nvidia/parakeet-ctc-0.6b"
Baseline = Callable[[Samples], str]


def load_faster_whisper(settings: Settings, batched: bool = False) -> Baseline:
    """Returns a function that transcribes audio with faster-whisper's default beam size of 5."""
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    directory = prepare_model(WHISPER_MODEL, settings)
    model = WhisperModel(str(directory), compute_type="int8", cpu_threads=settings.threads)
    model.feature_extractor = type(model.feature_extractor)(feature_size=model.model.n_mels)
    recognizer = BatchedInferencePipeline(model) if batched else model
    return lambda audio: "".join(s.text for s in recognizer.transcribe(audio, language="en")[0])


def load_transformers_model(settings: Settings) -> Baseline:
    import torch
    from transformers import AutoTokenizer

    from stapes.models.acoustic.parakeet.features import compute_log_mel

    torch.set_num_threads(settings.threads)
    model, tokenizer = (
        _load_parakeet_model(),
        AutoTokenizer.from_pretrained(fetch_checkpoint(PARAKEET_MODEL)),
    )

    def transcribe_audio(audio: Samples) -> str:
        return tokenizer.decode(
            model.generate(torch.from_numpy(compute_log_mel(audio, 80))[None])[0]
        )

    return transcribe_audio


def load_standard_onnx_export(settings: Settings) -> Baseline:
    import onnx_asr
    import onnxruntime

    directory = get_or_build_directory(
        settings.cache_dir / "peers" / "parakeet-ctc", _export_parakeet_model
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    model = onnx_asr.load_model(
        "nemo-conformer-ctc",
        directory,
        quantization="int8",
        sess_options=options,
        providers=["CPUExecutionProvider"],
    )
    return model.recognize


def _load_parakeet_model():
    from transformers import ParakeetForCTC

    return ParakeetForCTC.from_pretrained(fetch_checkpoint(PARAKEET_MODEL)).float().eval()


def _export_parakeet_model(directory: Path) -> None:
    """Writes an int8 ONNX export of Parakeet to `directory`. Requires 9 GB of memory."""
    import torch
    from onnxruntime.quantization import quantize_dynamic

    class NemoAdapter(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = _load_parakeet_model()

        def forward(self, audio_signal, length):
            mask = torch.arange(audio_signal.shape[2])[None] < length[:, None]
            return self.model(audio_signal.transpose(1, 2), mask).logits.log_softmax(-1)

    float_model_path = directory / "float" / "model.onnx"
    float_model_path.parent.mkdir()
    with torch.no_grad():
        torch.onnx.export(
            NemoAdapter().eval(),
            (torch.zeros(1, 80, 200), torch.tensor([199])),
            str(float_model_path),
            input_names=["audio_signal", "length"],
            output_names=["logprobs"],
            dynamic_axes={"audio_signal": [0, 2], "length": [0], "logprobs": [0, 1]},
            dynamo=False,
        )
    # Convolutions are not quantized, since they are slower in int8.
    quantize_dynamic(
        float_model_path, directory / "model.int8.onnx", op_types_to_quantize=["MatMul"]
    )
    for file in float_model_path.parent.iterdir():
        file.unlink()
    tokenizer = json.loads((fetch_checkpoint(PARAKEET_MODEL) / "tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    lines = (f"{token} {index}\n" for token, index in [*vocabulary.items(), ("<blk>", 1024)])
    (directory / "vocab.txt").write_text("".join(lines), encoding="utf-8")
    (directory / "config.json").write_text(
        json.dumps({"features_size": 80, "subsampling_factor": 8})
    )


BASELINES: dict[str, Callable[[Settings], Baseline]] = {
    "stock-int8": load_standard_onnx_export,
    "transformers": load_transformers_model,
    "whisper": load_faster_whisper,
    "whisper-batched": lambda settings: load_faster_whisper(settings, batched=True),
}
