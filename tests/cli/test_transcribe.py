"""Tests of `stapes transcribe`, in embedded mode and against a server."""

import asyncio
import json
import os
import pty
import re
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from stapes.app.embedded import EmbeddedClient
from stapes.cli import options
from stapes.cli.main import app
from stapes.client import Client
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.worker.worker import Worker
from tests.support.audio import build_speech, encode_audio
from tests.support.conversation import get_expected_lines, load_first_turns, normalize_lines
from tests.support.servers import find_free_ports


@pytest.fixture(scope="module")
def audio_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    visit = encode_audio(load_first_turns(2), "wav", "pcm_s16le")
    contents = {
        "visit.wav": visit,
        "short.ogg": encode_audio(build_speech("at_present"), "ogg", "libopus", 48_000),
        "silence.wav": encode_audio(build_speech(3), "wav", "pcm_s16le"),
        "notes.wav": b"not audio at all",
        "empty.wav": b"",
        "cut.wav": visit[:30_000],
    }
    for name, content in contents.items():
        (directory / name).write_bytes(content)
    return directory


@pytest.fixture(scope="module")
def server_address(tmp_path_factory, serve, pipeline):
    settings = StoreSettings(data_dir=tmp_path_factory.mktemp("data"))
    backend = pipeline.create_backend()
    with Store(settings) as store, serve(backend, store) as address:
        worker = Worker(store, partial(transcribe_recording, backend))
        running = asyncio.run_coroutine_threadsafe(worker.run(), serve.loop)
        yield address
        running.cancel()


@pytest.fixture
def run_transcribe(request, audio_directory, pipeline, monkeypatch):
    """Yields a function that runs `stapes transcribe` in process and returns its result.

    The function adds `--server` if `request.param` is "server".
    """
    monkeypatch.chdir(audio_directory)
    monkeypatch.setattr(options, "create_embedded_client", lambda *_: EmbeddedClient(pipeline))
    uses_server = getattr(request, "param", "") == "server"
    server_options = ["--server", request.getfixturevalue("server_address")] if uses_server else []
    yield lambda *arguments: CliRunner().invoke(app, ["transcribe", *server_options, *arguments])
    if uses_server:
        with Client(server_options[1]) as client:
            assert not list(client.interactions.list())


embedded_and_server = pytest.mark.parametrize(
    "run_transcribe", ["embedded", "server"], indirect=True
)


@embedded_and_server
def test_text_output_has_one_line_per_turn(run_transcribe):
    result = run_transcribe("visit.wav")
    assert (result.exit_code, result.stderr) == (0, "")
    assert normalize_lines(result.stdout) == get_expected_lines(2)


@pytest.mark.parametrize(
    ("output_format", "pattern"),
    [
        ("srt", r"1\n00:00:00,\d{3} --> 00:00:0\d,\d{3}\nS1: At present\.?\n\n"),
        ("vtt", r"WEBVTT\n\n00:00:00\.\d{3} --> 00:00:0\d\.\d{3}\n<v S1>At present\.?\n\n"),
        ("rttm", r"SPEAKER short 1 0\.\d{3} \d\.\d{3} <NA> <NA> S1 <NA> <NA>\n"),
    ],
)
def test_srt_vtt_and_rttm_outputs_have_timestamps(run_transcribe, output_format, pattern):
    assert re.fullmatch(pattern, run_transcribe("short.ogg", "--format", output_format).stdout)


@embedded_and_server
def test_invalid_files_are_reported_and_skipped(run_transcribe):
    invalid_files = {
        "notes.wav": "not WAV",
        "empty.wav": "empty",
        "cut.wav": "truncated",
        "no.wav": "No such",
    }
    result = run_transcribe("silence.wav", *invalid_files, "short.ogg", "--format", "json")
    silence, short = map(json.loads, result.stdout.splitlines())
    assert (silence["text"], silence["segments"], silence["duration"]) == ("", [], "3s")
    assert normalize_lines(short["text"]) == ["at present"]
    assert short["segments"][0]["speaker"] == "S1"
    assert result.exit_code == 1
    for line, (name, expected_error) in zip(
        result.stderr.splitlines(), invalid_files.items(), strict=True
    ):
        assert re.match(f"stapes: {name}: .*{expected_error}", line)


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [("text", "\n"), ("srt", ""), ("vtt", "WEBVTT\n\n"), ("rttm", "")],
)
def test_silence_produces_empty_output_and_warning(run_transcribe, output_format, expected):
    result = run_transcribe("silence.wav", "--format", output_format)
    warning = "0.0–3.0 s: there is no signal: the microphone may be muted or unplugged"
    assert (result.exit_code, result.stdout) == (0, expected)
    assert result.stderr == f"stapes: silence.wav: {warning}\n"


@embedded_and_server
def test_channel_roles_are_used_as_speaker_labels(run_transcribe, audio_directory):
    patient_audio, doctor_audio = build_speech("question", 3), build_speech(3, "question")
    soundfile.write(
        audio_directory / "two.flac", np.stack([doctor_audio, patient_audio], axis=1), 16_000
    )
    lines = run_transcribe("two.flac", "--channel-roles", "doctor, patient").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["patient:", "What"], ["doctor:", "What"]]


def test_subtitle_format_rejects_multiple_files(run):
    result = run("transcribe", "a", "b", "--format", "srt")
    assert result == (1, "", ["stapes: --format srt takes one FILE, got 2"])


def test_unreachable_server_is_reported_once(run, audio_directory):
    address = f"127.0.0.1:{find_free_ports(1)[0]}"
    result = run(
        "transcribe",
        audio_directory / "short.ogg",
        audio_directory / "short.ogg",
        "--server",
        address,
    )
    assert result == (1, "", [f"stapes: cannot reach a Stapes server at {address}"])


def test_stdin_is_transcribed(run, audio_directory, server_address):
    status, stdout, _ = run(
        "transcribe",
        "-",
        "--server",
        server_address,
        input=(audio_directory / "short.ogg").read_bytes(),
    )
    assert (status, normalize_lines(stdout)) == (0, ["s1: at present"])


def test_progress_bar_is_written_to_stderr_terminal(start_stapes, audio_directory, server_address):
    master_fd, terminal_fd = pty.openpty()
    arguments = "transcribe", audio_directory / "short.ogg", "--server", server_address
    process = start_stapes(*arguments, stderr=terminal_fd, env={"TERM": "xterm", "COLUMNS": "200"})
    os.close(terminal_fd)
    terminal_output = b""
    with (
        suppress(OSError),
        os.fdopen(master_fd, "rb", buffering=0) as file,
    ):  # a pty raises EIO at end of file
        while data := file.read(4096):
            terminal_output += data
    assert re.search(rb"short\.ogg.*(100|9\d)%", terminal_output)
    assert normalize_lines(process.stdout.read().decode()) == ["s1: at present"]
