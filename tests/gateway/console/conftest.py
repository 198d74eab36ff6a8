"""Fixtures that run the console in Chromium, with a file as the microphone, on a real server."""

import asyncio
import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from stapes.gateway.handlers.batch import transcribe_recording
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.worker.worker import Worker
from tests.gateway.auth.servers import run_server
from tests.support.audio import build_speech, encode_audio

TIMEOUT_MS = 90_000
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
]
# Records each playback's start position and clip duration, in seconds.
PLAYBACK_SPY = """
window.played = [];
const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = async function () {
  const from = this.currentTime;
  await play.call(this);
  played.push([from, this.duration]);
};
"""


@pytest.fixture
def local_store(tmp_path):
    with Store(StoreSettings(data_dir=tmp_path)) as store:
        yield store


@pytest.fixture
def server(serve, pipeline, local_store):
    """Yields the endpoint of a server and worker that run the real pipeline, without interims."""
    backend = pipeline.create_backend()
    run_pipeline = backend.pipeline

    def run_pipeline_without_interims(config, requests):
        return run_pipeline(replace(config, interims=False), requests)

    backend = replace(backend, pipeline=run_pipeline_without_interims)
    worker = Worker(local_store, partial(transcribe_recording, backend))
    worker_future = asyncio.run_coroutine_threadsafe(worker.run(), serve.loop)
    with run_server(serve.loop, backend, local_store) as endpoint:
        yield endpoint
        worker_future.cancel()


@pytest.fixture
def open_page(tmp_path):
    """Yields a function that opens a URL in Chromium. A page or CSP error fails the test."""
    expect.set_options(timeout=TIMEOUT_MS)
    errors = []
    with ExitStack() as stack:
        playwright = stack.enter_context(sync_playwright())

        def open_page(url, audio=None):
            (file := tmp_path / "microphone.wav").write_bytes(
                encode_audio(build_speech(1) if audio is None else audio, "wav", "pcm_s16le")
            )
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium") or "chromium",
                args=[*CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={file}%noloop"],
            )
            stack.callback(browser.close)
            page = browser.new_page(viewport={"width": 1280, "height": 760})
            page.set_default_timeout(TIMEOUT_MS)
            page.add_init_script(PLAYBACK_SPY)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda m: "Security Policy" in m.text and errors.append(m.text))
            page.goto(url)
            return page

        yield open_page
    assert errors == []
