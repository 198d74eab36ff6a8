"""Tests fine-tuning on a small random checkpoint with the real tokenizer."""

import json
import shutil
import stat
import sys

import numpy as np
import pytest
import torch
import transformers
from typer.testing import CliRunner

from stapes.cli.adapt.command_group import app
from stapes.core.acoustic import Clip, ScoringRequest
from stapes.core.keyterms import Keyterm
from stapes.errors import InvalidInputError, MissingExtraError
from stapes.language import load_language
from stapes.models.acoustic.gpu import parakeet
from stapes.models.loader import load_model, prepare_model
from stapes.training import finetuning
from stapes.training.synthesis import synthesize_term_clips
from tests.models.acoustic.random_models import SMALL_ENCODER
from tests.support.audio import AUDIO_DIRECTORY, load_recording


@pytest.fixture
def run_command(settings, tmp_path, monkeypatch):
    torch.manual_seed(0)
    config = transformers.ParakeetCTCConfig(
        encoder_config=SMALL_ENCODER | {"initializer_range": 0.1}
    )
    transformers.ParakeetForCTC(config).save_pretrained(tmp_path / "base")
    shutil.copy(prepare_model(settings.model, settings) / "tokenizer.json", tmp_path / "base")
    monkeypatch.chdir(tmp_path)
    for name, audio, spoken in [
        ("site", "at_present", "at present"),
        ("held", "question", "what dose of warfarin should she take"),
        ("general", "no", "no"),
    ]:
        row = {"audio": str(AUDIO_DIRECTORY / f"{audio}.flac"), "text": spoken, "spoken": spoken}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(row))
    command = "finetune site.jsonl --model base --out tuned --general general.jsonl"
    return lambda arguments: (
        CliRunner().invoke(app, f"{command} {arguments}", catch_exceptions=False).stdout
    )


def test_finetuned_model_loads_in_cpu_and_gpu_backends(run_command, settings, tmp_path):
    stdout = run_command(
        f"--held-out held.jsonl --epochs 30 --noise {AUDIO_DIRECTORY / 'plain.flac'}"
    )

    assert "held-out clips: WER" in stdout
    assert "general speech: WER" in stdout
    assert {stat.S_IMODE(f.stat().st_mode) for f in (tmp_path / "tuned").iterdir()} == {0o600}
    cpu_settings = settings.model_copy(update={"cache_dir": tmp_path / "cache", "device": "cpu"})
    gpu_model = parakeet.load_model(
        prepare_model("tuned", cpu_settings.model_copy(update={"device": "cuda"})), 1, "cpu"
    )
    models = load_model("base", cpu_settings), load_model("tuned", cpu_settings), gpu_model
    clip, request = Clip(load_recording("at_present")), ScoringRequest(0, 10**6, ("at present",))
    base, *tuned = (m.score(m.transcribe([clip])[0], [request])[0][0] for m in models)
    assert min(tuned) > base + 5
    assert models[0].adaptation_spec != models[1].adaptation_spec == gpu_model.adaptation_spec


@pytest.mark.parametrize(
    ("regressed_prefix", "set_name"), [("no", "general speech"), ("what", "held-out")]
)
def test_regressed_model_is_not_saved(
    run_command, tmp_path, monkeypatch, regressed_prefix, set_name
):
    counts = iter(range(100))

    def count_errors(_, examples):
        return next(counts) * examples[0][1].startswith(regressed_prefix)

    monkeypatch.setattr(finetuning, "_count_errors", count_errors)
    with pytest.raises(InvalidInputError, match=f"regressed and was not saved. {set_name}"):
        run_command("--held-out held.jsonl --epochs 1")
    assert not (tmp_path / "tuned").exists()


@pytest.mark.parametrize(
    ("arguments", "message"), [("", "at least 5 clips"), ("--held-out site.jsonl", "listed both")]
)
def test_validation_clips_are_required(run_command, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        run_command(arguments)


def test_missing_dependency_error_names_extra(run_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    monkeypatch.delitem(sys.modules, "stapes.training.lora")
    monkeypatch.delattr("stapes.training.lora")
    with pytest.raises(MissingExtraError, match="`training` extra"):
        run_command("")


@pytest.mark.servers  # needs no server, but downloads a voice
def test_term_clip_uses_spoken_form_for_audio_and_spelling_for_label(model):
    term = Keyterm("Xyqlo", ("yellow",))
    [clip] = synthesize_term_clips(term, ["en_US-kristin-medium"], 1, load_language("en"), 0)
    [output] = model.transcribe([Clip(clip.audio)])
    assert clip.audio.dtype == np.float32
    assert clip.spoken_text == "we discussed xyqlo today"
    assert "yellow" in [word.text for word in output.words]
