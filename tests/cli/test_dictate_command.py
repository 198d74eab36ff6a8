"""Tests of `stapes dictate`, run as a subprocess."""

import json
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from stapes.cli.inputs import prefetch_results
from tests.support.audio import (
    AUDIO_DIRECTORY,
    build_silent_flac,
    build_speech,
    encode_audio,
    encode_pcm,
    load_recording,
)

NO, DEGREES = (AUDIO_DIRECTORY / f"{name}.flac" for name in ("no", "degrees"))
DEGREES_TEXT = "The angle measures 74°"
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
FAKE_SOUNDDEVICE = """
import os, threading, time

class PortAudioError(Exception): pass

def query_devices(kind):
    if "SPEECH" not in os.environ:
        raise PortAudioError("Error querying device -1")
    return {"default_samplerate": 16000.0}

class RawInputStream:
    def __init__(self, samplerate, blocksize, channels, dtype, callback):
        self.size, self.callback = 2 * blocksize, callback
    def start(self):
        self.callback(open(os.environ["SPEECH"], "rb").read(), 0, None, None)
        threading.Thread(target=self.send_silence, daemon=True).start()
    def send_silence(self):
        while not time.sleep(0.2):
            self.callback(bytes(2), 0, None, None)
    def close(self): pass
"""


@pytest.fixture(autouse=True)
def prepared_models(model, lexicon):
    """Fills the model and lexicon caches, so that no command prints download progress."""


@pytest.fixture(params=["embedded", "server"])
def server_options(request):
    return ["--server", request.getfixturevalue("address")] * (request.param == "server")


def test_invalid_files_are_reported_and_skipped(run, server_options, tmp_path):
    invalid_files = {
        "missing.wav": (None, "No such file"),
        "directory": (None, "Is a directory"),
        "empty.wav": (b"", "empty"),
        "letter.mp3": (b"Dear colleague," * 99, "not WAV"),
        "cut.mp3": (encode_audio(build_speech(4), "mp3", "libmp3lame")[:5000], "truncated"),
        "long.flac": (build_silent_flac(9, declare_length=False), "limit of 8 hours"),
        "large.wav": (b"", "limit of 2 GB"),
    }
    (tmp_path / "directory").mkdir()
    for name, (data, _) in invalid_files.items():
        if data is not None:
            (tmp_path / name).write_bytes(data)
    with (tmp_path / "large.wav").open("wb") as sparse_file:
        sparse_file.truncate(3 << 30)
    (silent_file := tmp_path / "silent.wav").write_bytes(
        encode_audio(build_speech(1), "wav", "pcm_s16le")
    )

    files = DEGREES, *(tmp_path / name for name in invalid_files), silent_file, NO
    status, stdout, errors = run("dictate", *server_options, *files, env=ASCII_LOCALE)

    assert (status, stdout) == (1, f"{DEGREES_TEXT}\n\nNo\n")
    for line, (name, (_, expected_error)) in zip(errors, invalid_files.items(), strict=True):
        assert line.startswith(f"stapes: {tmp_path / name}: ")
        assert expected_error in line


def test_json_output_has_one_line_per_input_in_order(run, server_options):
    status, stdout, errors = run(
        "dictate", *server_options, "--format=json", DEGREES, "-", input=NO.read_bytes()
    )
    first, second = map(json.loads, stdout.splitlines())
    assert (status, errors) == (0, [])
    assert (first["text"], second["text"], second["events"]) == (DEGREES_TEXT, "No", [])
    [segment] = first["segments"]
    assert segment.keys() >= {"text", "verbatim", "speaker", "start", "end", "words"}
    assert segment["verbatim"] == "the angle measures seventy four degrees"


def test_raw_stdin_applies_options_and_prints_review_flag(run, address, tmp_path):
    (keyterms := tmp_path / "terms.txt").write_text("GLP-1\n")
    options = "--raw-rate=16000", "--keyterms", keyterms, "--text-before", "At 37 °C."
    audio = encode_pcm(build_speech("glp", 2, "four_hundred", 2, "forty_four"))
    status, stdout, [review_flag] = run(
        "dictate", "--server", address, *options, input=audio, env=ASCII_LOCALE
    )
    assert (status, stdout) == (0, " She takes a GLP-1 agonist give 400 forty four milligrams\n")
    assert review_flag.startswith('stapes: stdin: check "forty')
    assert review_flag.endswith("s: ambiguous number")


def test_raw_file_over_duration_limit_is_rejected(run, address, tmp_path):
    with (path := tmp_path / "long.raw").open("wb") as sparse_file:
        sparse_file.truncate(9 * 3600 * 16_000)
    status, _, [error] = run("dictate", "--server", address, "--raw-rate=8000", path)
    assert status == 1
    assert "limit of 8 hours" in error


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--language", "tlh"], "language"),
        (["--style", "dates=roman"], "expected one of long, short, iso, as_dictated"),
        (["--keyterms", "absent.txt"], "absent.txt"),
        (["--raw-channels", "2"], "requires --raw-rate"),
        (["--text-before", b"\xb0"], "--text-before is not UTF-8"),
    ],
)
def test_invalid_option_is_reported_once(run, options, expected_error):
    status, stdout, [error] = run("dictate", *options, DEGREES, NO)
    assert (status, stdout) == (1, "")
    assert expected_error in error


def test_unreachable_server_is_reported_once(run):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_port.getsockname()[1]}"
        result = run("dictate", "--server", address, DEGREES, NO)
    assert result == (1, "", [f"stapes: cannot reach a Stapes server at {address}"])


def test_broken_stdout_pipe_exits_with_empty_stderr(start_stapes):
    process = start_stapes("dictate", *[NO] * 1000)
    assert process.stdout.readline() == b"No\n"
    process.stdout.close()
    assert process.wait(timeout=20) == 1
    assert process.stderr.read() == b""


def test_sigint_exits_without_error_output(start_stapes, server_options):
    process = start_stapes("dictate", *server_options, "--live", "--raw-rate=16000")
    process.stdin.write(encode_pcm(build_speech("no", 2, "plain")))
    process.stdin.flush()
    assert process.stdout.read(2) == b"No"
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=20) == 130
    assert process.stderr.read() == b""


def test_sigint_flushes_buffered_microphone_audio(start_stapes, tmp_path):
    (tmp_path / "sounddevice.py").write_text(FAKE_SOUNDDEVICE)
    (tmp_path / "speech").write_bytes(encode_pcm(load_recording("no")))
    env = {"PYTHONPATH": str(tmp_path), "SPEECH": str(tmp_path / "speech")}
    process = start_stapes("dictate", env=env, stdin=subprocess.DEVNULL)
    assert b"listening" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60) == (b"No\n", b"")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("module_source", "expected_error"),
    [
        (FAKE_SOUNDDEVICE, "cannot open a microphone"),
        ("raise OSError('PortAudio library not found')", "needs PortAudio"),
    ],
    ids=["no device", "no library"],
)
def test_unavailable_microphone_is_reported(run, tmp_path, module_source, expected_error):
    (tmp_path / "sounddevice.py").write_text(module_source)
    env = {"PYTHONPATH": str(tmp_path)}
    status, _, [error] = run("dictate", env=env, stdin=subprocess.DEVNULL, input=None)
    assert status == 1
    assert expected_error in error


def test_prefetch_runs_files_concurrently_and_preserves_order():
    second_file_done = threading.Event()

    def generate_results(file):
        if file.name == "first":
            assert second_file_done.wait(10)
        yield file.name
        second_file_done.set()

    streams = prefetch_results([Path("first"), Path("second"), Path("third")], generate_results, 2)
    assert [list(stream) for stream in streams] == [["first"], ["second"], ["third"]]
