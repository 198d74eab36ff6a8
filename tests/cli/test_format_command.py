"""Tests of `stapes format`: encodings, output formats and error messages."""

import json
from pathlib import Path

import pytest

SPOKEN = "take five milligrams period\n\n  \nseventy four degrees\n"
WRITTEN = "Take 5 mg.\n\n\n74°\n"


@pytest.mark.parametrize(
    "stdin_bytes",
    [
        pytest.param(SPOKEN.encode(), id="plain"),
        pytest.param(SPOKEN.replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(SPOKEN.replace("\n", "\r").rstrip().encode(), id="CR, no trailing newline"),
    ],
)
def test_output_has_one_line_per_input_line_in_ascii_locale(run, stdin_bytes):
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert run("format", input=stdin_bytes, env=env) == (0, WRITTEN, [])


def test_server_returns_one_json_object_per_line(run, address):
    status, stdout, _ = run("format", "--server", address, "--format=json", input=SPOKEN.encode())
    assert status == 0
    assert [json.loads(line)["text"] for line in stdout.splitlines()] == WRITTEN.splitlines()


@pytest.mark.parametrize(
    ("stdin_bytes", "expected_stdout", "line_number"),
    [(SPOKEN.encode("utf-16"), "", 1), ("no\n5 µg\nno\n".encode("cp1252"), "No\n", 2)],
    ids=["UTF-16", "Windows-1252"],
)
def test_non_utf8_input_stops_formatting(run, stdin_bytes, expected_stdout, line_number):
    assert run("format", input=stdin_bytes) == (
        1,
        expected_stdout,
        [f"stapes: line {line_number}: not UTF-8 text"],
    )


def test_review_flags_and_length_errors_include_line_number(run):
    data = b"a " * 60_000 + b"\nthree twenty five milligram tablets\n"
    status, stdout, [length_error, review_flag] = run("format", input=data)
    assert (status, stdout) == (1, "Three twenty five milligram tablets\n")
    assert length_error == "stapes: line 1: text has 120,000 characters; the limit is 100,000"
    assert review_flag.startswith("stapes: line 2: check ")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_is_reported_in_one_line(run):
    with Path("/dev/full").open("wb") as full_device:
        result = run("format", input=b"no", stdout=full_device)
    assert result == (1, "", ["stapes: No space left on device"])
