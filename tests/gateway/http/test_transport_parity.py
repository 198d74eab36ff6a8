"""Compares the WebSocket, REST and OpenAI routes with gRPC, using the real models."""

import asyncio
import json
from functools import partial

import jsonschema
import numpy as np
import openai
import pytest
from google.protobuf.json_format import MessageToJson, Parse, ParseDict

from stapes import transcript_formats
from stapes.client import ConverseResponse, DictateResponse, DictationConfig, transcript_of
from stapes.core.transcript import to_samples
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.v1.transcript_pb2 import Transcript
from tests.store.factories import list_interaction_ids, run_worker
from tests.support.audio import AUDIO_DIRECTORY, encode_audio, encode_pcm, split_chunks
from tests.support.conversation import (
    build_raw_start,
    get_expected_lines,
    get_transcript_lines,
    load_first_turns,
)

DOSE_RECORDING = AUDIO_DIRECTORY / "dose.flac"


def load_two_turns():
    """Returns the audio of two speaker turns, with 4 s of silence inserted between them."""
    # The silence makes live and batch recognition split the audio into the same clips.
    first, second = np.split(load_first_turns(2), [to_samples(3)])
    return np.concatenate([first, np.zeros(to_samples(4), np.float32), second])


def transcribe_audio_over_websocket(endpoint, path, first_frame, audio, response_class):
    with endpoint.open_websocket(path) as socket:
        for frame in (first_frame, *split_chunks(audio, 3200), '{"end": {}}'):
            socket.send(frame)
        responses = [Parse(frame, response_class()) for frame in socket]
        assert socket.close_code == 1000
    return transcript_of(responses)


def create_openai_client(endpoint):
    return openai.OpenAI(base_url=f"{endpoint.http_url}/v1", api_key="none", max_retries=0)


def test_dictation_is_identical_across_transports(endpoint, grpc_client):
    expected = grpc_client.dictate(
        DOSE_RECORDING, DictationConfig(keyterms=[{"text": "Metoprolol"}])
    )
    assert expected.text == "Start Metoprolol 25 mg twice daily."
    first_frame = '{"config": {"recorded": true, "keyterms": [{"text": "Metoprolol"}]}}'
    assert (
        transcribe_audio_over_websocket(
            endpoint, "/transcribe", first_frame, DOSE_RECORDING.read_bytes(), DictateResponse
        )
        == expected
    )
    response = create_openai_client(endpoint).audio.transcriptions.create(
        file=DOSE_RECORDING,
        model="stapes-dictation",
        prompt="This is a note about the heart. Drugs: Metoprolol, vitamin B12.",
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
    )
    type(response).model_validate(response.model_dump(), strict=False)
    assert (response.text, response.language) == (expected.text, "en")
    words = [word.word for word in response.words]
    assert words == ["Start", "Metoprolol", "25 mg", "twice", "daily"]
    assert (
        response.segments[0].start
        == response.words[0].start
        < response.words[-1].end
        <= response.duration
    )


def test_live_conversation_is_identical_across_transports(endpoint, grpc_client):
    audio, start = encode_pcm(load_two_turns()), build_raw_start()
    expected = transcript_of(grpc_client.converse(start, [audio]))
    assert get_transcript_lines(expected) == get_expected_lines(2)
    first_frame = f'{{"start": {MessageToJson(start)}}}'
    assert (
        transcribe_audio_over_websocket(endpoint, "/streams", first_frame, audio, ConverseResponse)
        == expected
    )


async def test_batch_transcript_is_identical_across_transports(
    endpoint, grpc_client, pipeline, local_store
):
    def compare_transports():
        audio, http_client = (
            encode_audio(load_two_turns(), "wav", "pcm_s16le"),
            endpoint.open_http_client(),
        )
        expected = grpc_client.interactions.wait(grpc_client.interactions.submit(audio).id)
        assert get_transcript_lines(expected) == get_expected_lines(2)
        created = http_client.post("/transcripts", content=audio).json()["interaction"]
        url = f"/transcripts/{created['id']}"
        *_, last = map(json.loads, http_client.get(f"{url}/watch").iter_lines())
        assert last["interaction"]["state"] == "STATE_COMPLETED"
        body = http_client.get(f"{url}/transcript").json()
        assert ParseDict(body["transcript"], Transcript()) == expected
        schema = {"$ref": "#/components/schemas/ReadTranscriptResponse"}
        jsonschema.validate(body, http_client.get("/openapi.json").json() | schema)
        for format_name in ("text", "srt", "vtt"):
            rendered = getattr(transcript_formats, format_name)(expected)
            assert (
                http_client.get(f"{url}/transcript?format={format_name}").text.strip()
                == rendered.strip()
            )
        create = create_openai_client(endpoint).audio.transcriptions.create
        assert create(file=("visit.wav", audio), model="whisper-1").text == expected.text
        assert len(list_interaction_ids(local_store, "default")) == 2

    async with run_worker(local_store, partial(transcribe_recording, pipeline.create_backend())):
        await asyncio.to_thread(compare_transports)


@pytest.mark.parametrize(
    ("format_name", "expected"),
    [
        ("text", "No.\n"),
        ("srt", "1\n00:00:00,"),
        ("vtt", "WEBVTT\n\n00:00:00."),
        ("diarized_json", "TranscriptionDiarized("),
    ],
)
def test_openai_client_parses_each_response_format(endpoint, format_name, expected):
    response = create_openai_client(endpoint).audio.transcriptions.create(
        file=AUDIO_DIRECTORY / "no.flac", model="whisper-1", response_format=format_name
    )
    assert str(response).startswith(expected)
    assert "No." in str(response)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"file": b"not audio at all"}, "WAV"),
        ({"file": b""}, "file is missing or empty"),
        ({"language": "xx"}, "language"),
        ({"response_format": "docx"}, "response_format"),
        ({"stream": True}, "stream"),
    ],
)
def test_openai_client_parses_errors(endpoint, fields, message):
    with pytest.raises(openai.BadRequestError, match=message) as error:
        create_openai_client(endpoint).audio.transcriptions.create(
            **{"file": DOSE_RECORDING, "model": "m"} | fields
        )
    assert (error.value.type, error.value.code) == ("invalid_request_error", "invalid_argument")
