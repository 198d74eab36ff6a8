import json
import subprocess
import sys

import huggingface_hub
import pytest

from stapes.errors import ModelError
from stapes.models.loader import ORIGIN_FILE, list_prepared_models, load_model, prepare_model
from stapes.runtime.settings import Settings

WHISPER_TINY = "openai/whisper-tiny"


def make_config_files(**fields):
    return {"config.json": json.dumps(fields)}


@pytest.fixture
def empty_cache_settings(tmp_path):
    return Settings(cache_dir=tmp_path / "cache")


@pytest.fixture
def offline_hub(monkeypatch):
    def raise_network_error(*_, **__):
        raise OSError("no route\nsecond line")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", raise_network_error)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no config.json"),
        ({"config.json": "{"}, "cannot convert"),
        (make_config_files(model_type="llama"), "is not a CTC, Parakeet TDT or Whisper model"),
        (
            make_config_files(model_type="whisper") | {"pytorch_model.bin": ""},
            "no weights in safetensors",
        ),
        (
            make_config_files(model_type="parakeet_tdt") | {"model.safetensors": "truncated"},
            "cannot convert",
        ),
    ],
)
def test_invalid_checkpoint_raises_one_line_error_and_caches_nothing(
    tmp_path, empty_cache_settings, files, message
):
    directory = tmp_path / "model"
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)
    with pytest.raises(ModelError, match=message) as exc_info:
        load_model(str(directory), empty_cache_settings)
    assert "\n" not in str(exc_info.value)
    assert not any(path.is_dir() for path in empty_cache_settings.cache_dir.glob("models/*"))


def test_hub_failure_raises_model_error(empty_cache_settings, offline_hub):
    with pytest.raises(ModelError, match=r"nobody/nothing is not a directory.*no route$"):
        load_model("nobody/nothing", empty_cache_settings)


def test_missing_dependency_error_names_extra(tmp_path, empty_cache_settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "stapes.models.acoustic.transformers_ctc", raising=False)
    (tmp_path / "config.json").write_text('{"architectures": ["Wav2Vec2ForCTC"]}')
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ModelError, match="`transformers` extra"):
        load_model(str(tmp_path), empty_cache_settings)


def test_corrupt_cache_error_names_directory(settings, empty_cache_settings):
    intact = prepare_model(WHISPER_TINY, settings)
    corrupt = empty_cache_settings.cache_dir / "models" / intact.name
    corrupt.mkdir(parents=True)
    (corrupt / ORIGIN_FILE).write_bytes((intact / ORIGIN_FILE).read_bytes())
    with pytest.raises(ModelError, match=f"delete {corrupt}"):
        load_model(WHISPER_TINY, empty_cache_settings)


def test_prepared_model_is_listed_offline(settings, whisper, offline_hub):
    assert list_prepared_models(settings)[WHISPER_TINY] == prepare_model(WHISPER_TINY, settings)


def test_prepared_model_runs_without_torch(settings):
    names = [settings.conversation_model, WHISPER_TINY]
    for name in names:
        prepare_model(name, settings)
    program = f"""
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
from stapes.core.acoustic import Clip
from stapes.models.loader import load_model
from stapes.runtime.settings import Settings
from tests.support.audio import load_recording
for name in {names}:
    [output] = load_model(name, Settings()).transcribe([Clip(load_recording("no"))])
    print(output.words[0].text.lower().strip("."))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["no"] * 2
