import hashlib

import pytest
from typer.testing import CliRunner

from stapes.cli.keys import app
from stapes.errors import InvalidInputError
from stapes.gateway.auth.keys import KeyFile, add_key, read_keys

DIGEST = hashlib.sha256(b"secret").hexdigest()
LINE = f"ehr north transcribe,read sha256:{DIGEST}"


@pytest.fixture
def keys_path(tmp_path):
    return tmp_path / "keys"


def test_keys_are_added_rotated_and_revoked_without_restart(keys_path):
    def run_keys_command(*arguments):
        result = CliRunner().invoke(
            app, [*arguments, "--file", str(keys_path)], catch_exceptions=False
        )
        return result.stdout.strip()

    old_key = run_keys_command("add", "ehr", "--scopes", "read,admin")
    other_key = run_keys_command("add", "ehr", "--tenant", "b")
    key_file, new_key = KeyFile(keys_path), run_keys_command("add", "ehr")
    assert key_file.find_principal(old_key).scope_names == ["read", "admin"]
    assert key_file.find_principal(new_key).subject == "key:ehr"
    assert old_key.removeprefix("stapes_") not in keys_path.read_text()
    run_keys_command("revoke", "ehr", "--keep-newest")
    assert [bool(key_file.find_principal(key)) for key in (old_key, new_key, other_key)] == [
        False,
        True,
        True,
    ]
    run_keys_command("revoke", "ehr")
    assert run_keys_command("list") == "ehr b transcribe"
    with pytest.raises(InvalidInputError, match="no key to revoke"):
        run_keys_command("revoke", "ehr")


def test_keys_file_is_reloaded_after_symlink_swap(tmp_path, keys_path):
    keys = [add_key(tmp_path / name, "ehr", "north", "read") for name in ("one", "two")]
    keys_path.symlink_to("one")
    key_file = KeyFile(keys_path)
    (tmp_path / "link").symlink_to("two")
    (tmp_path / "link").replace(keys_path)
    assert [bool(key_file.find_principal(key)) for key in keys] == [False, True]


def test_invalid_line_is_skipped_on_reload(keys_path):
    revoked = add_key(keys_path, "old", "north", "read")
    key_file = KeyFile(keys_path)
    keys_path.write_text(f"invalid line\n{LINE}\n")
    assert key_file.find_principal(revoked) is None
    assert key_file.find_principal("secret").tenant == "north"
    assert key_file.find_principal(DIGEST) is None
    keys_path.unlink()
    assert key_file.find_principal("secret") is None


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff# keys\r\n\r\n{LINE}\r\n".encode(),
        f"{LINE}\n".encode("utf-16"),
        f"  ehr\tnorth\tTranscribe, read\tSHA256:{DIGEST.upper()}  # the EHR".encode(),
    ],
)
def test_keys_file_accepts_editor_encodings_and_whitespace(keys_path, content):
    keys_path.write_bytes(content)
    add_key(keys_path, "new", "north", "read")
    first, _ = read_keys(keys_path).items()
    assert (first[0], first[1].scope_names) == (DIGEST, ["transcribe", "read"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ehr north read stapes_pasted_by_mistake", "NAME TENANT SCOPES"),
        (LINE.replace("read", "write"), "valid scopes"),
        (LINE.replace("north", "south"), "same key"),
    ],
)
def test_invalid_line_error_omits_line_content(keys_path, line, message):
    keys_path.write_text(f"{LINE}\n{line}\n")
    with pytest.raises(InvalidInputError, match=f"line 2: .*{message}") as error:
        KeyFile(keys_path)
    assert "pasted" not in str(error.value)
