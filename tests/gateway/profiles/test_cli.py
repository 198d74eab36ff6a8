"""`stapes profiles`, against the local store and a server."""

import json

import pytest
from typer.testing import CliRunner

from stapes.app.embedded import EmbeddedClient
from stapes.cli import options
from stapes.cli.main import app
from stapes.errors import ConflictError, InvalidInputError, NotFoundError
from tests.gateway.profiles.test_recognition import STOPPED_RECORDING


@pytest.fixture(params=["local", "server"])
def run_cli(request, pipeline, monkeypatch):
    monkeypatch.setattr(options, "create_embedded_client", lambda *_: EmbeddedClient(pipeline))
    server_options = (
        ["--server", request.getfixturevalue("address")] if request.param == "server" else []
    )

    def run_command(*arguments, input=None):
        argv = [*map(str, arguments), *server_options]
        return CliRunner().invoke(app, argv, input, catch_exceptions=False).stdout

    run_command("profiles", "save", "ward")
    yield run_command
    run_command("profiles", "delete", "ward")


def test_profile_is_created_from_files_taught_and_used(run_cli, tmp_path, build_model_file):
    (replacements_file := tmp_path / "swaps.csv").write_bytes(
        "Find;Replace\r\nsurgery;the operation\r\n".encode("utf-16")
    )
    (corrections_file := tmp_path / "edits.csv").write_text(
        'Heard,Corrected\n"zor vitro, 5 mg","Zorvatrel, 9 mg"'
    )
    (model_path := tmp_path / "site.lm").write_bytes(build_model_file())
    run_cli(
        "profiles",
        "save",
        "ward",
        "--replacements",
        replacements_file,
        "--language-model",
        model_path,
    )
    run_cli("profiles", "save", "ward", "--style", "dates=iso", "--language", "en-GB")
    assert run_cli("profiles", "teach", "ward", corrections_file).splitlines() == [
        "zor vitro -> Zorvatrel: learned",
        "5 -> 9: not learned (changes meaning)",
    ]
    assert run_cli("profiles", "list") == "ward\n"
    spoken_text = "surgery on the third of may twenty twenty five"
    assert run_cli("format", "--profile", "ward", input=spoken_text).endswith("2025-05-03\n")
    output = run_cli("dictate", "--profile", "ward", STOPPED_RECORDING)
    assert output == "We will stop the Zorvatrel before the operation\n"
    run_cli("profiles", "forget", "ward", "zorvatrel")
    profile = json.loads(run_cli("profiles", "show", "ward"))
    assert ("learned" in profile, profile["languageModel"]["language"]) == (False, "en")
    with pytest.raises(NotFoundError):
        run_cli("format", "--profile", "other", input=spoken_text)


def test_stale_profile_file_does_not_overwrite_later_change(run_cli, tmp_path):
    (profile_file := tmp_path / "ward.json").write_text(run_cli("profiles", "show", "ward"))
    run_cli("profiles", "save", "ward", "--from", profile_file, "--language", "de")
    with pytest.raises(ConflictError):
        run_cli("profiles", "save", "ward", "--from", profile_file)
    profile_file.write_text('{"keyterm": []}')
    with pytest.raises(InvalidInputError, match="keyterm"):
        run_cli("profiles", "save", "ward", "--from", profile_file)
    assert json.loads(run_cli("profiles", "show", "ward"))["settings"]["language"] == "de"
