import pytest

from stapes.errors import InvalidInputError
from stapes.evaluation import Clip, read_manifest
from tests.support.audio import AUDIO_DIRECTORY

ROW = '{"audio": "a.flac", "text": "37 °C\u2028", "speaker": 7, "formatted": ["37 °C"], "x": 1}'


@pytest.mark.parametrize(
    "content",
    [
        f"{ROW}\n{ROW}".encode(),
        f"\ufeff{ROW}\r\n \r\n\ufeff{ROW}\r\n".encode(),
        f"{ROW}\r\n{ROW}\r\n".encode("utf-16"),
        f"{ROW}\n{ROW}".replace('"x": 1', '"language": "EN "').encode(),
        f"{ROW}\n{ROW}".replace('"x": 1', '"language": null, "medical_terms": ""').encode(),
    ],
)
def test_manifest_encoding_variants_parse_identically(tmp_path, content):
    (tmp_path / "manifest.jsonl").write_bytes(content)
    clip = Clip(tmp_path / "a.flac", "37 °C\u2028", speaker="7", formatted=("37 °C",))
    assert read_manifest(tmp_path / "manifest.jsonl") == [clip, clip]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"audio": "a.flac", "text": "secret', "line 3: not valid JSON Lines"),
        ('["secret"]', "line 3: not valid JSON Lines"),
        ('{"text": "secret"}', 'line 3: "audio" is missing'),
        ('{"audio": "a.flac", "text": null}', 'line 3: "text" is missing'),
        ('{"audio": "a.flac", "text": ["secret"]}', 'line 3: "text" must be a string'),
        ('{"audio": "a", "text": "", "formatted": "secret"}', '"formatted" must be a list'),
    ],
)
def test_invalid_row_error_has_line_and_cause_without_text(tmp_path, row, message):
    path = tmp_path / "manifest.jsonl"
    path.write_text(f"{ROW}\n\n{row}\n", encoding="utf-8")
    with pytest.raises(InvalidInputError, match=message) as error:
        read_manifest(path)
    assert "secret" not in str(error.value).removeprefix(str(path))


def test_empty_manifest_is_rejected(tmp_path):
    (tmp_path / "manifest.jsonl").touch()
    with pytest.raises(InvalidInputError, match="contains no clips"):
        read_manifest(tmp_path / "manifest.jsonl")


def test_fixture_manifests_list_all_recordings():
    directory = AUDIO_DIRECTORY
    manifests = directory / "manifest.jsonl", directory / "conversation.json"
    listed = {clip.audio for path in manifests for clip in read_manifest(path)}
    profile_recordings = {directory / "started.flac", directory / "stopped.flac"}
    assert listed | profile_recordings == set(directory.glob("*.flac"))
