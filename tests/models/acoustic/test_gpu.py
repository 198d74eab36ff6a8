"""Compares the GPU backends, run on the CPU device, with the CPU backends."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from stapes.core.acoustic import Clip, ScoringRequest
from stapes.errors import ModelError
from stapes.models.acoustic.gpu import generic_ctc, parakeet
from stapes.models.acoustic.gpu import whisper as gpu_whisper
from stapes.models.acoustic.gpu.batcher import Batcher
from stapes.models.loader import load_model, load_speaker_encoder, prepare_model
from stapes.models.speaker import gpu_encoder
from stapes.models.speaker.encoder import prepare_speaker_encoder
from tests.models.acoustic.random_models import (
    compute_relative_error,
    disable_quantization,
    export_random_model,
    make_clips,
)
from tests.support.audio import build_speech, load_recording

SENTENCE = load_recording("sentence")
CLIPS = make_clips()


@pytest.fixture(scope="module")
def gpu_settings(settings):
    return settings.model_copy(update={"device": "cuda"})


def get_word_texts(output):
    return [word.text for word in output.words]


def transcribe_concurrently(model, clips):
    with ThreadPoolExecutor(len(clips)) as pool:
        return [output for [output] in pool.map(lambda c: model.transcribe([Clip(c)]), clips)]


@pytest.mark.parametrize("architecture", ["ctc", "tdt"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.05)])
def test_output_is_independent_of_padding_and_batch(
    tmp_path, monkeypatch, architecture, dtype, tolerance
):
    disable_quantization(monkeypatch)
    _, encoder = export_random_model(architecture, tmp_path)
    network = parakeet.ParakeetNetwork(tmp_path / "checkpoint", "cpu", dtype)
    nan_audio = np.full(20_000, np.nan, np.float32)

    *batch, _ = Batcher(network, "cpu", buckets=[64_000]).run_batch([*CLIPS, nan_audio])

    for clip, frames in zip(CLIPS, batch, strict=True):
        assert frames.shape == encoder(clip).shape
        assert compute_relative_error(frames, encoder(clip)) < tolerance


@pytest.mark.servers  # needs no server, but converts 2.4 GB of weights
@pytest.mark.parametrize("setting_name", ["model", "conversation_model"])
def test_bf16_parakeet_matches_int8(settings, gpu_settings, setting_name):
    name, clips = getattr(settings, setting_name), [SENTENCE, build_speech(0.2, "sentence", 0.3)]
    model = parakeet.load_model(prepare_model(name, gpu_settings), 1, "cpu")
    bf16_outputs = transcribe_concurrently(model, clips)
    int8_outputs = transcribe_concurrently(load_model(name, settings), clips)
    for actual, expected in zip(bf16_outputs, int8_outputs, strict=True):
        assert get_word_texts(actual) == get_word_texts(expected)
        starts = [[word.start for word in output.words] for output in (actual, expected)]
        np.testing.assert_allclose(*starts, atol=2 * 1280)
    chest = bf16_outputs[0].words[3]
    request = ScoringRequest(chest.start, chest.end, ("chest", "back"))
    [[spoken_score, other_score]] = model.score(bf16_outputs[0], [request])
    assert spoken_score > other_score + 3


def test_gpu_whisper_matches_cpu(gpu_settings, whisper):
    model = gpu_whisper.load_model(prepare_model("openai/whisper-tiny", gpu_settings), 1, "cpu")
    window = np.pad(SENTENCE, (0, gpu_whisper.WINDOW_SAMPLES - len(SENTENCE)))
    [features] = model.compute_log_mels(torch.from_numpy(window)[None])
    np.testing.assert_allclose(features, whisper._features(window, padding=0), atol=1e-3)

    sentence, no = transcribe_concurrently(model, [SENTENCE, load_recording("no")])

    assert get_word_texts(sentence) == get_word_texts(whisper.transcribe([Clip(SENTENCE)])[0])
    assert get_word_texts(no) == get_word_texts(model.transcribe([Clip(load_recording("no"))])[0])
    chest = sentence.words[3]
    [[spoken_score, other_score]] = model.score(
        sentence, [ScoringRequest(chest.start, chest.end, ("chest", "back"))]
    )
    assert spoken_score > other_score + 3


def test_gpu_generic_ctc_matches_cpu(settings, wav2vec2):
    model = generic_ctc.load_model(prepare_model("facebook/wav2vec2-base-960h", settings), 1, "cpu")
    [actual], [expected] = (backend.transcribe([Clip(SENTENCE)]) for backend in (model, wav2vec2))
    assert get_word_texts(actual) == get_word_texts(expected)


def test_gpu_speaker_encoder_matches_cpu(settings, gpu_settings):
    clips = [*CLIPS, SENTENCE[:0]]
    actual = gpu_encoder.load_encoder(prepare_speaker_encoder(gpu_settings), "cpu")(clips)
    expected = load_speaker_encoder(settings).embed_clips(clips)
    norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    assert ((actual * expected).sum(axis=1) / norms).min() > 0.9999


@pytest.mark.skipif(torch.cuda.is_available(), reason="requires a machine without a GPU")
def test_cuda_device_without_gpu_raises_model_error(gpu_settings):
    with pytest.raises(ModelError, match="STAPES_DEVICE is cuda"):
        load_model(gpu_settings.model, gpu_settings)


def test_device_selection_does_not_import_torch_without_driver():
    program = """
import sys
from stapes.models.device import uses_gpu
from stapes.runtime.settings import Settings
print(uses_gpu(Settings()), "torch" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], env={"PATH": ""}, text=True)
    assert output.split() == ["False", "False"]
