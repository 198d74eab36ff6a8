"""Tests of commands in a subprocess in which the optional packages cannot be imported."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.support.audio import AUDIO_DIRECTORY
from tests.support.site_notes import NOTES

MODULES_BY_EXTRA = {
    "evaluation": [
        *("bewer", "jinja2", "pyannote", "pyloudnorm", "sacrebleu", "scipy", "statsmodels"),
        *("text_to_num", "whisper_normalizer"),
    ],
    "server": ["kubernetes", "obstore", "psutil", "psycopg", "tritonclient"],
    "transformers": ["torch", "transformers"],
    "training": ["peft", "piper", "piper_tts"],
}
AUDIO_FILE = AUDIO_DIRECTORY / "sentence.flac"
TEXT = "The patient denies chest pain or shortness of breath"


def build_environment(site_directory, missing_extras):
    """Returns environment variables under which importing a module of `missing_extras` fails."""
    modules = [module for extra in missing_extras for module in MODULES_BY_EXTRA[extra]]
    source = f"import sys\nsys.modules.update(dict.fromkeys({modules}))\n"
    (site_directory / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": str(site_directory), "STAPES_DATA_DIR": str(site_directory / "data")}


@pytest.fixture
def run_without_extras(run, tmp_path):
    (tmp_path / "note.txt").write_text(TEXT)
    (tmp_path / "clips.jsonl").write_text(json.dumps({"audio": str(AUDIO_FILE), "text": TEXT}))
    return partial(run, env=build_environment(tmp_path, MODULES_BY_EXTRA), cwd=tmp_path)


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("eval missing.jsonl", "evaluation"),
        ("adapt lm missing.txt --out output --held-out missing.jsonl", "evaluation"),
        ("adapt finetune missing.jsonl --out output --general missing.jsonl", "training"),
        ("models serve missing --listen=127.0.0.1:0 --repository=missing", "triton"),
    ],
)
def test_missing_extra_is_reported_before_input_is_read(
    run_without_extras, tmp_path, command, extra
):
    status, stdout, [error] = run_without_extras(*command.split())
    assert (status, stdout) == (1, "")
    assert f"install the `{extra}` extra" in error
    assert not (tmp_path / "output").exists()


def test_finetune_reports_missing_extra_when_only_torch_is_installed(run, tmp_path):
    env = build_environment(tmp_path, ["evaluation", "training"])
    command = "adapt finetune missing.jsonl --out output --general missing.jsonl"
    status, _, [error] = run(*command.split(), env=env, cwd=tmp_path)
    assert status == 1
    assert "install the `training` extra" in error


def test_adapt_lm_runs_without_extras(run_without_extras, tmp_path):
    (tmp_path / "note.txt").write_text("\n\n".join(NOTES))
    status, _, errors = run_without_extras("adapt", "lm", "note.txt", "--out", "site.lm")
    assert (status, errors) == (0, [])
    assert (tmp_path / "site.lm").exists()


@pytest.mark.usefixtures("model")
def test_adapt_align_runs_without_extras(run_without_extras, tmp_path):
    status, _, errors = run_without_extras("adapt", "align", AUDIO_FILE, "note.txt", "--out=clips")
    assert (status, errors) == (0, [])
    assert json.loads((tmp_path / "clips/manifest.jsonl").read_text())["text"] == TEXT


def test_adapt_speaker_reaches_duration_check_without_extras(run_without_extras):
    status, _, [error] = run_without_extras("adapt", "speaker", "clips.jsonl", "--out=output")
    assert status == 1
    assert "at least 30 s" in error


@pytest.mark.usefixtures("model")
def test_profiles_adapt_reaches_duration_check_without_extras(run_without_extras):
    assert run_without_extras("profiles", "save", "ward") == (0, "", [])
    status, _, [error] = run_without_extras("profiles", "adapt", "ward", "clips.jsonl")
    assert status == 1
    assert "at least 30 s" in error


def test_load_test_starts_with_only_server_extra(tmp_path):
    env = os.environ | build_environment(tmp_path, MODULES_BY_EXTRA.keys() - {"server"})
    command = [sys.executable, "-m", "loadtests.load", "--help"]
    assert "--streams" in subprocess.check_output(
        command, env=env, cwd=Path(__file__).parents[2], text=True
    )
