"""Tests of `stapes entities`, `stapes note` and note template files."""

import json

import pytest

from stapes.cli.note_templates import read_template
from stapes.errors import InvalidInputError

DIALOGUE = "Doctor: Any fever?\r\nPatient: No. I take aspirin 81 mg daily.\r\n"
TRANSCRIPT = {
    "segments": [
        {"id": 1, "speaker": "S1", "text": "I have a cough.", "start": "65s", "end": "67s"}
    ]
}


def test_entities_reads_utf16_text_from_stdin(run):
    status, stdout, _ = run("entities", "--format", "json", input=DIALOGUE.encode("utf-16"))
    entities = [(e["text"], e["type"], e["negated"]) for e in json.loads(stdout)["entities"]]
    assert (status, entities) == (0, [("fever", "SYMPTOM", True), ("aspirin", "DRUG", False)])


def test_note_continues_after_invalid_file(run, tmp_path):
    (tmp_path / "broken.json").write_text('{"segments": [')
    (tmp_path / "two.json").write_text(
        f"{json.dumps(TRANSCRIPT)}\n{json.dumps(TRANSCRIPT, indent=1)}"
    )
    status, stdout, errors = run("note", tmp_path / "broken.json", tmp_path / "two.json")
    assert (status, stdout.count("“I have a cough.” [1:05]")) == (1, 2)
    assert errors[-1].endswith("broken.json: line 1: invalid JSON")


def test_server_counts_custom_entity_type(run, tmp_path, address):
    (tmp_path / "animals.csv").write_text("term,spoken\ndog,puppy\ncat,\n")
    arguments = "--type", f"ANIMAL={tmp_path / 'animals.csv'}", "--server", address
    status, stdout, _ = run("entities", *arguments, input=b"dog, cats, puppy")
    assert (status, stdout.splitlines()[-1]) == (0, "ANIMAL: 2 distinct, 1 repeated")


@pytest.mark.parametrize(
    "text",
    [
        "# Visit\n\n## Sleep\nhours,\nnaps\n\n---\n## Plan:\n",
        "\ufeff# Visit\r\n1. **Sleep:** hours, naps\r\n2. Plan\r\n",
        '{"title": "Visit",\n"sections": [\n'
        '{"title": "Sleep", "description": "hours, naps"},\n{"title": "Plan"}\n]\n}',
    ],
)
def test_template_parses_from_markdown_list_and_json(tmp_path, text):
    (tmp_path / "template").write_bytes(text.encode())
    template = read_template(tmp_path / "template")
    sections = [(section.title, section.description) for section in template.sections]
    assert (template.title, sections) == ("Visit", [("Sleep", "hours, naps"), ("Plan", "")])


@pytest.mark.parametrize(
    ("text", "expected_error"), [("\n", "no headings"), ('{"parts": []}', "sections")]
)
def test_invalid_template_is_rejected(tmp_path, text, expected_error):
    (tmp_path / "template").write_text(text)
    with pytest.raises(InvalidInputError, match=expected_error):
        read_template(tmp_path / "template")
