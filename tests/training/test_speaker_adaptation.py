"""Tests speaker adaptation, using the default acoustic model."""

import stat
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import soundfile
from scipy import signal
from typer.testing import CliRunner

from stapes.cli.adapt.command_group import app
from stapes.core.acoustic import Adaptation, Clip, resolve_adaptation
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.errors import InvalidInputError
from stapes.evaluation import read_manifest
from stapes.models.acoustic.adaptation_file import (
    decode_adaptation,
    encode_adaptation,
    read_adaptation_file,
)
from stapes.training import speaker_adaptation
from stapes.training.recordings import Recording
from tests.support.audio import AUDIO_DIRECTORY, build_raw_config, encode_pcm, load_recording

SMALL_ADAPTATION = Adaptation("fingerprint", np.arange(8, dtype=np.float16).reshape(1, 2, 4))
NAN_ADAPTATION = replace(SMALL_ADAPTATION, weights=SMALL_ADAPTATION.weights * np.nan)
TEXTS = {clip.audio.stem: clip.text for clip in read_manifest(AUDIO_DIRECTORY / "manifest.jsonl")}


def make_noise_adaptation(model):
    """Returns an adaptation with random weights that are large enough to change every word."""
    weights = np.random.default_rng(0).normal(0, 3, model.adaptation_spec.shape)
    return Adaptation(model.adaptation_spec.fingerprint, weights.astype(np.float16))


def dictate_text(client, **fields):
    responses = list(
        client.stream(build_raw_config(**fields), [encode_pcm(load_recording("question"))])
    )
    assert not responses[0].config.adaptation, "the adaptation must not be echoed"
    return "".join(response.segment.text for response in responses)


def test_adaptation_applies_only_to_its_request(client, model):
    noise = make_noise_adaptation(model)
    identity = replace(noise, weights=np.zeros(model.adaptation_spec.shape))
    assert "warfarin" not in dictate_text(client, adaptation=encode_adaptation(noise))
    assert dictate_text(client) == TEXTS["question"]
    assert dictate_text(client, adaptation=encode_adaptation(identity)) == TEXTS["question"]


@pytest.mark.parametrize(
    "changed_fields", [{"model": "another"}, {"weights": SMALL_ADAPTATION.weights}]
)
def test_mismatched_adaptation_is_rejected_unless_optional(client, model, changed_fields):
    mismatched = replace(make_noise_adaptation(model), **changed_fields)
    with pytest.raises(InvalidInputError, match="fitted on another model"):
        dictate_text(client, adaptation=encode_adaptation(mismatched))
    assert resolve_adaptation(model, replace(mismatched, optional=True)) is None


def test_unadaptable_model_is_rejected():
    with pytest.raises(InvalidInputError, match="only a Parakeet CTC model"):
        speaker_adaptation.adapt_speaker(object(), [])


def test_version_1_file_is_decoded():
    header = {"format": "stapes-speaker", "version": "1", "model": "abc", "crc32": "558161692"}
    adaptation = decode_adaptation(
        safetensors.numpy.save({"weights": np.zeros((1, 2, 1), "f2")}, header)
    )
    assert (adaptation.model, adaptation.weights.shape) == ("abc", (1, 2, 1))


@pytest.mark.parametrize(
    ("corrupt_data", "message"),
    [
        (lambda data: b"", "corrupt"),
        (lambda data: data[:-1], "corrupt"),
        (lambda data: data[:-1] + b"\1", "corrupt"),
        (lambda data: b"\2" + bytes(7) + b"[]", "corrupt"),
        (lambda data: encode_adaptation(NAN_ADAPTATION), "corrupt"),
        (lambda data: data.replace(b'"version":"1"', b'"version":"2"'), "later release"),
    ],
)
def test_corrupt_file_is_rejected(corrupt_data, message):
    data = encode_adaptation(SMALL_ADAPTATION)
    assert np.array_equal(decode_adaptation(data).weights, SMALL_ADAPTATION.weights)
    with pytest.raises(InvalidInputError, match=message):
        decode_adaptation(corrupt_data(data))


@pytest.mark.parametrize(
    ("seconds", "message"), [(20, "at least 30 s"), (500, "at most 7 minutes")]
)
def test_duration_is_validated_before_alignment(model, seconds, message):
    with pytest.raises(InvalidInputError, match=message):
        speaker_adaptation.adapt_speaker(
            model, [Recording(np.zeros(to_samples(seconds), "f4"), "a text")]
        )


def test_audio_that_does_not_match_text_is_rejected(model, monkeypatch):
    monkeypatch.setattr(speaker_adaptation, "MIN_TOTAL_SAMPLES", to_samples(3))
    with pytest.raises(InvalidInputError, match="only 0 s of the audio"):
        speaker_adaptation.adapt_speaker(
            model, [Recording(load_recording("sentence"), TEXTS["dose"])]
        )


@pytest.mark.parametrize(
    ("drug", "message"),
    [("warfarin", "has 0 errors"), ("warfarine", r"did not decrease .*\(1 errors")],
)
def test_adaptation_without_held_out_improvement_is_rejected(model, monkeypatch, drug, message):
    weights = make_noise_adaptation(model).weights
    monkeypatch.setattr(speaker_adaptation, "MIN_TOTAL_SAMPLES", to_samples(3))
    monkeypatch.setattr(speaker_adaptation, "_optimize_weights", lambda *_: weights)
    clips = [Recording(load_recording(name), TEXTS[name]) for name in ("no", "forty_four")]
    clips.append(Recording(load_recording("question"), TEXTS["question"].replace("warfarin", drug)))
    with pytest.raises(InvalidInputError, match=message):
        speaker_adaptation.adapt_speaker(model, clips)


@pytest.mark.servers  # needs no server, but trains the real model
def test_command_adapts_to_low_pass_filtered_audio(model, tmp_path, monkeypatch):
    # Evaluates on the training sentence with different noise, which is enough to show learning.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stapes.models.loader.load_model", lambda *_: model)
    monkeypatch.setattr(speaker_adaptation, "MIN_TOTAL_SAMPLES", to_samples(5))

    def degrade_audio(seed):
        low_pass = signal.butter(4, 450, fs=SAMPLE_RATE, output="sos")
        audio = signal.sosfilt(low_pass, load_recording("hydroxyzine"))
        noise = np.random.default_rng(seed).normal(0, audio.std() / 20, len(audio))
        return (audio + noise).astype(np.float32)

    def count_errors(adaptation):
        [output] = model.transcribe([Clip(degrade_audio(5), adaptation=adaptation)])
        recognized = {word.text for word in output.words}
        return sum(word not in recognized for word in ("continue", "hydroxyzine", "at", "night"))

    (tmp_path / "me.txt").write_text(TEXTS["hydroxyzine"])
    arguments = ["speaker", "--out", "me.adaptation"]
    for seed in range(5):
        soundfile.write(f"{seed}.wav", degrade_audio(seed), SAMPLE_RATE)
        arguments += [f"{seed}.wav", "me.txt"]

    CliRunner().invoke(app, arguments, catch_exceptions=False)

    path = tmp_path / "me.adaptation"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert count_errors(decode_adaptation(read_adaptation_file(path))) < 0.8 * count_errors(None)
