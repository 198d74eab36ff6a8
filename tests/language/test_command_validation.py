import pytest
from google.protobuf.json_format import ParseDict

from stapes.cli.voice_commands import load_commands
from stapes.errors import InvalidInputError
from stapes.gateway.commands import resolve_commands
from stapes.language.commands.standard import build_standard_commands
from stapes.models.routing import FORMATTED_LANGUAGES
from stapes.v1.command_pb2 import Commands

LIST_SLOT = {"name": "x", "values": ["secret"]}
TEXT_SLOT = {"name": "x", "kind": "KIND_TEXT"}


def parse_commands(*commands, language="en", **fields):
    return resolve_commands(ParseDict({"commands": list(commands), **fields}, Commands()), language)


def build_command(phrase, *slots, id="a", **fields):
    return {"id": id, "phrases": [phrase], "slots": list(slots), **fields}


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ([build_command("secret", id="")], r"commands\[0\]: id must"),
        ([{"id": "a"}], "phrases must have"),
        ([build_command("...")], r"phrases\[0\] must start with a literal word"),
        ([build_command("{x} secret", TEXT_SLOT)], "must start with a literal word"),
        ([build_command("secret {x}")], "references an undeclared slot"),
        ([build_command("secret {x", LIST_SLOT)], "has a brace"),
        ([build_command("secret {x} and {x}", LIST_SLOT)], "a duplicate slot"),
        ([build_command("secret", LIST_SLOT)], r"slots\[0\] is unused"),
        (
            [build_command("secret {x}", {"name": "x"})],
            r"slots\[0\]: values is required for KIND_LIST",
        ),
        (
            [build_command("secret {x}", {**LIST_SLOT, "values": ["?"]})],
            r"values\[0\] needs a letter",
        ),
        (
            [build_command("secret {x}", {**LIST_SLOT, "values": ["X-ray", "x ray"]})],
            "same spoken form",
        ),
        ([build_command("secret {x}", {**TEXT_SLOT, "maxWords": 41})], "max_words"),
        (
            [build_command("secret {x} {y}", TEXT_SLOT, {"name": "y", "kind": "KIND_NUMBER"})],
            "a word between",
        ),
        (
            [build_command("secret {x} and {y}", TEXT_SLOT, {**TEXT_SLOT, "name": "y"})],
            "more than one slot of text",
        ),
        (
            [{"id": str(i), "phrases": ["secret"] * 20} for i in range(101)],
            "total phrase count exceeds 2,000",
        ),
        ([build_command("secret", effect="EFFECT_SELECT")], "wrong number of slots"),
        (
            [build_command("secret"), build_command("other")],
            r"commands\[1\]: duplicate id of commands\[0\]",
        ),
        (
            [build_command("secret"), build_command("Secret!", id="b")],
            r"duplicate phrase of commands\[0\]",
        ),
        ([build_command("secret")] * 501, "the limit is 500"),
    ],
)
def test_validation_error_names_field_path_without_content(commands, message):
    with pytest.raises(InvalidInputError, match=message) as raised:
        parse_commands(*commands)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("language", ["auto", "es"])
def test_commands_require_formatted_language(language):
    with pytest.raises(InvalidInputError, match="require one of these languages"):
        parse_commands(standard={}, language=language)


@pytest.mark.parametrize("language", FORMATTED_LANGUAGES)
def test_each_language_defines_all_standard_commands(language):
    commands = parse_commands(standard={"templates": ["x"]}, language=language)
    assert [c.id for c in commands] == [
        c.id for c in build_standard_commands("en", templates=("x",))
    ]


def test_custom_command_overrides_standard_command_by_id():
    commands = parse_commands(build_command("take it back", id="undo"), standard={})
    assert [c.phrases for c in commands if c.id == "undo"] == [("take it back",)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_commands_file_accepts_common_encodings(tmp_path, encoding):
    file = tmp_path / "commands.json"
    file.write_text('{"commands": [\r\n{"id": "a", "phrases": ["épelle"]}]}\r\n', encoding)
    assert load_commands(file, False).commands[0].phrases == ["épelle"]


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"commands": [}', "line 1"), ('{"comands": []}', "comands"), ("{}", "neither"), ("[]", "")],
)
def test_invalid_commands_file_error_names_file(tmp_path, text, message):
    (file := tmp_path / "commands.json").write_text(text)
    with pytest.raises(InvalidInputError, match=f"commands.json.*{message}"):
        load_commands(file, False)
