"""Runs the examples as subprocesses, against a server that requires an API key."""

import asyncio
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx
import pytest

from stapes.gateway.handlers.batch import transcribe_recording
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from tests.gateway.auth.servers import run_authenticated_server
from tests.store.factories import list_interaction_ids, run_worker
from tests.support.audio import AUDIO_DIRECTORY, build_speech, encode_audio
from tests.support.polling import wait_until
from tests.support.servers import HOST, find_executable, find_free_ports

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
DOSE_RECORDING = AUDIO_DIRECTORY / "dose.flac"
EXPECTED_TEXT = "Start metoprolol 25 mg twice daily."


@pytest.fixture
def server(serve, pipeline, tmp_path, monkeypatch):
    (port,) = find_free_ports(1)
    page_url = f"http://{HOST}:{port}"
    with (
        Store(StoreSettings(data_dir=tmp_path)) as store,
        run_authenticated_server(
            serve.loop, pipeline.create_backend(), store, tmp_path, http_origins=page_url
        ) as api_server,
    ):
        monkeypatch.setenv("STAPES_SERVER", api_server.endpoint.grpc_address)
        monkeypatch.setenv("STAPES_URL", api_server.endpoint.http_url)
        monkeypatch.setenv("STAPES_API_KEY", api_server.create_key())
        monkeypatch.setenv("PORT", str(port))
        api_server.page_url = page_url
        yield api_server


def run_example(script_name, audio_path):
    command = [
        *([sys.executable] if script_name.endswith(".py") else []),
        EXAMPLES_DIRECTORY / script_name,
        audio_path,
    ]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=300, check=True
    ).stdout


@pytest.mark.parametrize("name", ["dictate.py", "with_openai.py"])
def test_dictation_example_prints_transcript(server, name):
    assert run_example(name, DOSE_RECORDING) == f"{EXPECTED_TEXT}\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("transcribe.py", "S1: No.\n"),
        pytest.param("curl.sh", "S1: No.\n\n", marks=pytest.mark.servers),
    ],
)
async def test_batch_example_prints_transcript_and_deletes_job(server, pipeline, name, expected):
    async with run_worker(server.store, partial(transcribe_recording, pipeline.create_backend())):
        stdout = await asyncio.to_thread(run_example, name, AUDIO_DIRECTORY / "no.flac")
    assert stdout.endswith(expected)
    assert list_interaction_ids(server.store) == []


@pytest.mark.servers
def test_grpcurl_example_prints_transcript(server, monkeypatch):
    monkeypatch.setenv(
        "PATH", f"{Path(find_executable('grpcurl')).parent}{os.pathsep}{os.environ['PATH']}"
    )
    assert f'"text": "{EXPECTED_TEXT}"' in run_example("grpcurl.sh", DOSE_RECORDING)


@pytest.mark.servers
def test_browser_example_dictates_with_token(server, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    (tmp_path / "microphone.wav").write_bytes(
        encode_audio(build_speech(1.5, "dose", 30), "wav", "pcm_s16le")
    )
    microphone_flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={tmp_path / 'microphone.wav'}%noloop",
    ]
    with subprocess.Popen([sys.executable, EXAMPLES_DIRECTORY / "browser/ehr.py"]) as ehr_process:
        try:
            wait_until(
                lambda: httpx.get(server.page_url, trust_env=False),
                ignored_errors=httpx.ConnectError,
            )
            with sync_playwright() as playwright:
                launch_options = {
                    "executable_path": find_executable("chromium"),
                    "args": microphone_flags,
                }
                page = playwright.chromium.launch(**launch_options).new_page()
                page.goto(server.page_url)
                page.click("#start")
                expect(page.locator("#note")).to_contain_text("25 mg twice daily", timeout=60_000)
                page.click("#stop")
                expect(page.locator("#status")).to_have_text("Done", timeout=60_000)
        finally:
            ehr_process.terminate()
