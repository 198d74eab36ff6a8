import json

import pytest
from typer.testing import CliRunner

from stapes.app.pipeline import Pipeline
from stapes.cli.adapt.command_group import app
from stapes.errors import ModelError, StapesError
from stapes.rescoring.ngram.model_file import read_model
from tests.support.audio import AUDIO_DIRECTORY
from tests.support.site_notes import NOTES


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("\n".join(NOTES))
    return lambda arguments: CliRunner().invoke(
        app, ["lm", *arguments.split()], catch_exceptions=False
    )


def test_model_has_requested_order(run_command, tmp_path):
    assert "weight 1 (not tuned)" in run_command("notes.txt --out site.lm --order 3").stdout
    assert len(read_model(tmp_path / "site.lm").tables) == 3


def test_model_without_error_reduction_gets_zero_weight(run_command, model, tmp_path, monkeypatch):
    calls, transcribe = [], model.transcribe
    monkeypatch.setattr(model, "transcribe", lambda clips: calls.append(1) or transcribe(clips))
    monkeypatch.setattr("stapes.models.loader.load_model", lambda *_: model)
    row = {"audio": str(AUDIO_DIRECTORY / "at_present.flac"), "text": "At present"}
    (tmp_path / "clips.jsonl").write_text(json.dumps(row))
    output = run_command("notes.txt --out site.lm --held-out clips.jsonl").stdout
    assert "0/2  without the model, chosen" in output
    assert read_model(tmp_path / "site.lm").weight == 0
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("notes.txt --out notes.txt", "is not a language model"),
        ("notes.txt --out missing/site.lm", "cannot write"),
        ("missing.txt --out site.lm", "cannot read missing.txt"),
    ],
)
def test_invalid_arguments_modify_no_files(run_command, tmp_path, arguments, message):
    before = (tmp_path / "notes.txt").read_bytes()
    with pytest.raises(StapesError, match=message):
        run_command(arguments)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_pipeline_fails_if_configured_model_is_missing(settings, tmp_path):
    with pytest.raises(ModelError, match="cannot read the language model"):
        Pipeline(settings.model_copy(update={"language_model": tmp_path / "missing.lm"}))
