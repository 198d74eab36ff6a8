"""Tests against a vLLM server at STAPES_TEST_LLM_URL, or one started by scripts/vllm.sh."""

import os
import re
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from pydantic import BaseModel, ConfigDict

from stapes.core.formatting_options import FormattingOptions
from stapes.core.transcript import Segment, normalize_words
from stapes.corrector.restyle.stage import restyle_stream
from stapes.errors import UnavailableError
from stapes.formatter.formatter import Formatter
from stapes.formatter.preprocessing.typed_words import split_typed_text
from stapes.language import load_language
from stapes.models.llm_client import LlmClient, build_message
from stapes.notes.service import NotesService
from stapes.runtime.settings import Settings
from stapes.v1.notes_pb2 import Source, WriteNoteRequest
from tests.support.audio import iterate_async

pytestmark = pytest.mark.vllm
SCRIPT = Path(__file__).parents[2] / "scripts" / "vllm.sh"
STARTUP_TIMEOUT_SECONDS = 600


@pytest.fixture(scope="module")
def llm_url():
    if existing_url := os.environ.get("STAPES_TEST_LLM_URL"):
        yield existing_url
        return
    subprocess.run([SCRIPT, "install"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = subprocess.Popen([SCRIPT, "serve", str(port)], start_new_session=True)
    try:
        wait_until_healthy(server, f"http://127.0.0.1:{port}/health")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # its engine and workers
        server.wait()


def wait_until_healthy(server, health_url):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(health_url, trust_env=False).is_success:
                return
        time.sleep(1)
    pytest.fail("vLLM did not start")


@pytest.fixture
def llm(llm_url):
    return LlmClient(Settings(llm_url=llm_url, llm_seconds=120))


async def test_context_ranks_homophones(llm):
    texts = [
        f"{context} {word}"
        for context in ("she will come back next", "his legs feel tired and")
        for word in ("week", "weak")
    ]
    next_week, next_weak, and_week, and_weak = await llm.score_texts(texts)
    assert next_week > next_weak + 2
    assert and_weak > and_week + 2


class BooleanResponse(BaseModel):
    model_config = ConfigDict(extra="forbid")

    is_zebra: bool


async def test_server_enforces_schema(llm):
    # The prompt never names the field, so only constrained decoding can write it.
    response = await llm.generate_json(
        [build_message("user", text="Write a poem.")], BooleanResponse, 40
    )
    assert isinstance(response.is_zebra, bool)


async def test_request_times_out(llm_url):
    llm = LlmClient(Settings(llm_url=llm_url, llm_seconds=0.02))
    with pytest.raises(UnavailableError, match="did not answer"):
        async with llm.enforce_timeout():
            await llm.generate_json(
                [build_message("user", text="Write a poem. " * 100)], BooleanResponse, 40
            )


async def test_unknown_model_error_includes_status(llm_url):
    llm = LlmClient(Settings(llm_url=llm_url, llm_model="absent"))
    with pytest.raises(UnavailableError, match="404"):
        await llm.generate_json([build_message("user", text="hello")], BooleanResponse, 40)


def test_dictated_question_is_not_answered(llm_url, run_corrector, get_final):
    [result] = run_corrector(llm_url, get_final("question"), timeout_seconds=120)
    assert normalize_words(result.words) == "what dose of warfarin should she take"


async def test_restyling_preserves_value(llm):
    words = tuple(split_typed_text("heart rate ninety beats per minute"))
    tokens = Formatter(load_language("en"), FormattingOptions()).commit_words(words)
    segments = iterate_async([Segment(1, True, words, tokens)])
    prompt = 'Write vital signs like "HR: 70 bpm".'
    *events, segment = [item async for item in restyle_stream(segments, llm, prompt)]
    assert segment.text.endswith(" 90 bpm")
    assert all("more than the style" in event.message for event in events)


async def test_generated_note_matches_schema_and_adds_no_number(llm_url):
    service = NotesService(Settings(llm_url=llm_url, llm_note_seconds=STARTUP_TIMEOUT_SECONDS))
    source = Source(text="Patient: I take metformin 500 mg daily.")
    note = (await service.write_note(WriteNoteRequest(source=source))).note
    assert "failed" not in note.notice
    text = " ".join(statement.text for section in note.sections for statement in section.statements)
    assert set(re.findall(r"\d+", text)) == {"500"}
