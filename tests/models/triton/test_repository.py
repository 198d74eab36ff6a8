"""Tests of model selection, and of the generated Triton model repository."""

import json
from pathlib import Path

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from stapes.errors import InvalidInputError
from stapes.models.routing import PARAKEET_MODEL, WHISPER_MODEL
from stapes.models.selection import select_models
from stapes.models.triton.launcher import ListenAddresses, build_command
from stapes.models.triton.repository import write_repository
from stapes.runtime.settings import Settings

TEMPLATE_DIRECTORY = Path(__file__).parents[3] / "triton_models"


@pytest.fixture
def local_settings(tmp_path, monkeypatch):
    """Returns settings whose models are checkpoint directories in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    for name, model_type in {
        "english": "parakeet_ctc",
        "german": "wav2vec2",
        "conversation": "whisper",
    }.items():
        Path(name).mkdir()
        config = {"model_type": model_type, "architectures": ["ForCTC"] * (name == "german")}
        Path(name, "config.json").write_text(json.dumps(config))
    return Settings(
        model="english",
        conversation_model="conversation",
        model_by_language={"de": "german"},
        detection_model="detector",
        cache_dir=tmp_path / "cache",
        threads=3,
        device="cpu",
    )


@pytest.mark.parametrize(
    ("requested", "overrides", "expected"),
    [
        ([], {}, {"english", "german", "conversation", PARAKEET_MODEL, "detector", "speaker"}),
        (["ctc"], {}, {"english", "german"}),
        (["tdt", "speaker", "other/model"], {}, {PARAKEET_MODEL, "speaker", "other/model"}),
        (["whisper", "conversation"], {}, {"conversation", WHISPER_MODEL, "detector"}),
        (
            [],
            {"second_opinion": WHISPER_MODEL},
            {
                "english",
                "german",
                "conversation",
                PARAKEET_MODEL,
                "detector",
                "speaker",
                WHISPER_MODEL,
            },
        ),
    ],
)
def test_select_models_expands_families_and_names(local_settings, requested, overrides, expected):
    assert sorted(select_models(requested, local_settings.model_copy(update=overrides))) == sorted(
        expected
    )


def test_unconfigured_model_family_is_rejected(local_settings):
    with pytest.raises(InvalidInputError, match="no setting names a ctc model"):
        select_models(
            ["ctc"],
            local_settings.model_copy(update={"model": "conversation", "model_by_language": {}}),
        )


@pytest.mark.parametrize(("device", "batch_size"), [("cpu", 3), ("cuda", 32)])
def test_repository_has_separate_models_per_checkpoint(
    local_settings, tmp_path, device, batch_size
):
    settings = local_settings.model_copy(update={"device": device})
    write_repository(
        TEMPLATE_DIRECTORY, ["english", "conversation", "german"], settings, tmp_path / "repository"
    )
    configs = {
        file.parent.name: text_format.Parse(file.read_text(), ModelConfig())
        for file in tmp_path.glob("repository/*/config.pbtxt")
    }
    assert {
        name: config.parameters["checkpoint"].string_value for name, config in configs.items()
    } == {
        "ctc": "english",
        "ctc_2": "german",
        "whisper": "conversation",
        "whisper_score": "conversation",
    }
    assert configs["ctc_2"].max_batch_size == batch_size
    assert configs["whisper_score"].dynamic_batching.max_queue_delay_microseconds == 0


def test_directory_without_templates_is_rejected(local_settings, tmp_path):
    with pytest.raises(InvalidInputError, match=r"--repository: .* has no ctc/config.pbtxt"):
        write_repository(tmp_path, ["english"], local_settings, tmp_path / "repository")


def test_non_loopback_listen_address_requires_tls(local_settings, tmp_path):
    with pytest.raises(InvalidInputError, match="STAPES_MESH_TLS_DIR"):
        build_command(
            ListenAddresses("0.0.0.0:1", "127.0.0.1:2", "127.0.0.1:3"), tmp_path, local_settings
        )
