"""Tests of the conversation API, with the real models and a real server."""

import asyncio
import re
import threading
from functools import partial

import grpc
import numpy as np
import pytest

from stapes.app.pipeline import Pipeline
from stapes.client import (
    Client,
    ConversationConfig,
    Formatting,
    Interaction,
    InvalidInputError,
    Keyterm,
    NotFoundError,
    RawAudio,
    Resume,
    Start,
    transcript_of,
)
from stapes.core.acoustic import AcousticOutput
from stapes.core.stream_items import FinalDiarization, RecognitionResult, Utterance, UtteranceState
from stapes.core.transcript import Word, to_samples
from stapes.diarizer.stage import apply_final_diarization
from stapes.errors import StateError
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.v1.conversation_pb2 import ConverseRequest
from stapes.v1.conversation_pb2_grpc import ConversationServiceStub
from stapes.v1.transcript_pb2 import Correction, Event
from tests.store.factories import run_worker
from tests.support.audio import (
    build_raw_config,
    build_speech,
    encode_audio,
    encode_pcm,
    load_recording,
    split_chunks,
    to_seconds,
)
from tests.support.conversation import (
    BYTES_PER_SECOND,
    ResponseReader,
    build_raw_start,
    get_expected_lines,
    get_finals,
    get_response_types,
    get_transcript_lines,
    load_first_turns,
    normalize_lines,
    read_stored_audio,
)

CHANNEL_ROLES = ["doctor", "patient"]


def run_conversation(client, audio, start_message=None):
    with client.converse(start_message or build_raw_start(), [audio]) as stream:
        return transcript_of(stream)


async def run_job(client, pipeline, job_id):
    with Store(StoreSettings()) as store:
        async with run_worker(store, partial(transcribe_recording, pipeline.create_backend())):
            return await asyncio.to_thread(client.interactions.wait, job_id)


@pytest.fixture(scope="module")
def consultation(address):
    """Streams the `conversation` recording, and returns its interaction id and all responses."""
    start = build_raw_start()
    start.patient_id = "p-17"
    audio = split_chunks(encode_pcm(load_recording("conversation")), 3201)
    with Client(address) as client, client.converse(start, audio) as stream:
        responses = list(stream)
    return stream.interaction_id, responses


def test_each_turn_has_expected_words_and_speaker(consultation):
    transcript = transcript_of(consultation[1])
    assert get_transcript_lines(transcript) == get_expected_lines()
    assert "\nAny allergies?\nUh-uh.\n" in transcript.text


def test_responses_are_ordered(consultation):
    _, responses = consultation
    segments, byte_count = get_finals(responses), 2 * len(load_recording("conversation"))
    assert get_response_types(responses) == [
        "started",
        *["segment"] * len(segments),
        "relabeled",
        "ended",
    ]
    assert [segment.id for segment in segments] == list(range(1, len(segments) + 1))
    times = [to_seconds(time) for segment in segments for time in (segment.start, segment.end)]
    assert times == sorted(times)
    acknowledged = [response.acknowledged for response in responses if response.acknowledged]
    assert acknowledged == sorted(acknowledged)
    assert (
        acknowledged[-1] == byte_count == to_seconds(responses[-1].ended.offset) * BYTES_PER_SECOND
    )
    assert responses[-2].relabeled.speakers == {segment.id: segment.speaker for segment in segments}
    assert responses[0].started.config.formatting.punctuation == Formatting.PUNCTUATION_AUTOMATIC


def test_transcript_and_audio_are_stored(client, consultation):
    id, responses = consultation
    stored = client.interactions.get(id)
    assert (stored.state, stored.patient_id) == (Interaction.STATE_COMPLETED, "p-17")
    assert client.interactions.transcript(id) == transcript_of(responses)
    assert read_stored_audio(client, id) == encode_pcm(load_recording("conversation"))


def test_flush_replaces_interim_with_final(client):
    with client.converse(build_raw_start(interim_results=True)) as stream:
        reader, audio = ResponseReader(stream), encode_pcm(load_first_turns(1))
        stream.push(audio[: 2 * BYTES_PER_SECOND])
        reader.read_until(lambda response: response.segment.text)
        stream.push(audio[2 * BYTES_PER_SECOND : -BYTES_PER_SECOND // 4])
        stream.flush()
        reader.read_until(lambda response: response.HasField("flushed"))
    segments = [response.segment for response in reader.responses if response.segment.id]
    assert (segments[0].id, segments[0].is_final, segments[-1].is_final) == (1, False, True)
    assert [segment.id for segment in segments] == sorted(segment.id for segment in segments)
    assert re.search(
        r"brings you in today\?$", "".join(segment.text for segment in get_finals(reader.responses))
    )
    assert stream.unacknowledged()[1] == b""
    assert client.interactions.get(stream.interaction_id).state == Interaction.STATE_LIVE


def test_speaker_count_is_upper_bound(client):
    transcript = run_conversation(
        client, encode_pcm(load_first_turns(2)), build_raw_start(speaker_count=1)
    )
    assert get_transcript_lines(transcript) == [
        get_expected_lines(1)[0] + get_expected_lines(2)[1].removeprefix("s2:")
    ]


def test_keyterms_update_during_conversation(client):
    with client.converse(build_raw_start(keyterms=[Keyterm(text="GLP-1")])) as stream:
        stream.push(encode_pcm(build_speech("glp", 2)))
        stream.set_keyterms([Keyterm(text="HydrOXYzine")])
        stream.push(encode_pcm(build_speech("hydroxyzine")))
        stream.end()
        text = transcript_of(stream).text
    assert "GLP-1 agonist" in text
    assert "HydrOXYzine at night" in text


def test_vocabulary_corrects_conversation(client):
    segments = run_conversation(client, encode_pcm(build_speech("note"))).segments
    corrected_words = [
        word for segment in segments for word in segment.words if word.HasField("correction")
    ]
    assert {word.correction.source for word in corrected_words} == {Correction.SOURCE_VOCABULARY}
    spoken_terms = {
        "pyelonephritis",
        "thrombocytopenia",
        "splenomegaly",
        "ceftriaxone",
        "rosuvastatin",
    }
    assert {word.text.lower().strip(".,") for word in corrected_words} <= spoken_terms


def test_dictation_supports_automatic_punctuation(client):
    config = build_raw_config(formatting={"punctuation": Formatting.PUNCTUATION_AUTOMATIC})
    transcript = client.dictate(encode_pcm(load_first_turns(1)), config)
    assert re.fullmatch(r"Good morning(\. W|, w)hat brings you in today\?", transcript.text)
    assert not any(segment.speaker for segment in transcript.segments)


def test_keep_nothing_is_enforced_by_server(address, client):
    start = build_raw_start(keep_nothing=True)
    requests = {"start": start}, {"audio": encode_pcm(build_speech("at_present"))}, {"end": {}}
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = ConversationServiceStub(channel).Converse(
            ConverseRequest(**fields) for fields in requests
        )
        responses = list(call)
    assert "present" in transcript_of(responses).text
    with pytest.raises(NotFoundError):
        client.interactions.get(responses[0].started.id)
    assert not (StoreSettings().data_dir / "audio" / responses[0].started.id).exists()


def test_transcript_is_complete_after_six_minutes_of_silence(client):
    audio = encode_pcm(np.concatenate([load_first_turns(1), build_speech(360, "no")]))
    with client.converse(build_raw_start(), [audio]) as stream:
        transcript = transcript_of(stream)
    assert client.interactions.transcript(stream.interaction_id) == transcript
    assert re.fullmatch(r"Good morning.*\sNo\.?", transcript.text)
    assert to_seconds(transcript.segments[-1].start) == pytest.approx(363, abs=0.3)


@pytest.mark.parametrize("mode", ["live", "resumed", "batch"])
async def test_channel_roles_label_overlapping_speech(client, pipeline, mode):
    doctor_audio = load_first_turns(1)
    patient_audio = load_recording("conversation")[to_samples(3) : to_samples(8)]
    doctor_audio = np.pad(doctor_audio, (0, len(patient_audio) - len(doctor_audio)))
    audio = encode_pcm(np.stack([doctor_audio, patient_audio], axis=1))
    start = build_raw_start(channels=2, channel_roles=CHANNEL_ROLES)
    if mode == "batch":
        job = client.interactions.submit(audio, start.config)
        transcript = await run_job(client, pipeline, job.id)
    elif mode == "resumed":
        start.idempotency_key = "two channels"
        with client.converse(start) as stream:
            # After 4 s of stereo audio, the doctor has finished and the patient has not.
            stream.push(audio[: 8 * BYTES_PER_SECOND])
            ResponseReader(stream).read_until_text("brings")
    if mode != "batch":
        transcript = run_conversation(client, audio, start)
    for channel, role in enumerate(CHANNEL_ROLES):
        role_segments = [segment for segment in transcript.segments if segment.role == role]
        assert {segment.speaker for segment in role_segments} == {f"S{channel + 1}"}
        text = "".join(segment.text for segment in role_segments)
        assert normalize_lines(f"S{channel + 1}: {text}") == [get_expected_lines()[channel]]


async def test_batch_speakers_are_numbered_by_first_appearance():
    async def generate_recognizer_outputs():
        words = tuple(Word("a", start, start + 1, speaker=1) for start in range(4))
        utterance = Utterance(np.zeros(4), 0, 4, UtteranceState.FINISHED)
        yield RecognitionResult(words, AcousticOutput(words, np.zeros(0), 0), utterance)
        yield FinalDiarization(np.arange(4), np.arange(4) + 1, np.array([3, 1, 3, 2]))

    *_, last_result = [
        item async for item in apply_final_diarization(generate_recognizer_outputs())
    ]
    assert [word.speaker for word in last_result.words] == [1, 2, 1, 3]


def test_live_stream_is_not_blocked_by_batch_job(settings, model, serve, tmp_path):
    # The job has more clips than there are threads, and its model calls block.
    job_blocked, job_released = threading.Event(), threading.Event()

    class BlockingModel:
        score = model.score

        def transcribe(self, clips):
            if len(clips[0].audio) > to_samples(2.5):
                job_blocked.set()
                job_released.wait()
            return model.transcribe(clips)

    single_model_settings = settings.model_copy(
        update={"conversation_model": settings.model, "threads": 2}
    )
    backend = Pipeline(single_model_settings, BlockingModel()).create_backend()

    async def generate_audio():
        yield encode_pcm(build_speech(*["sentence", 2] * 4))

    with (
        Store(StoreSettings(data_dir=tmp_path)) as store,
        serve(backend, store) as address,
        Client(address) as client,
        client.converse(build_raw_start()) as stream,
    ):
        reader = ResponseReader(stream)
        stream.flush()
        reader.read_until(lambda response: response.HasField("flushed"))
        job_coroutine = transcribe_recording(
            backend, build_raw_start().config, generate_audio(), lambda _: None
        )
        job = asyncio.run_coroutine_threadsafe(job_coroutine, serve.loop)
        try:
            assert job_blocked.wait(60)
            stream.push(encode_pcm(build_speech("at_present", 2)))
            reader.read_until_text("present")
            assert not job.done()
        finally:
            job.cancel()
            job_released.set()


async def test_truncated_audio_is_completed_by_worker(client, pipeline):
    with client.converse(
        build_raw_start(), [encode_pcm(build_speech("at_present", 2)) + b"\0"]
    ) as stream:
        reader = ResponseReader(stream)
        with pytest.raises(StateError, match=r"queued as a batch job.*inside a sample"):
            reader.read_to_end()
    assert reader.responses[-1].event.type == Event.TYPE_TRANSCRIPTION_STOPPED
    transcript = await run_job(client, pipeline, stream.interaction_id)
    assert (get_transcript_lines(transcript), list(transcript.events)) == (["s1: at present"], [])


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (build_raw_start(language="xx"), "language"),
        (build_raw_start(speaker_count=17), "speaker_count"),
        (build_raw_start(channel_roles=CHANNEL_ROLES), "one role for each"),
        (
            build_raw_start(channels=2, channel_roles=["doctor", " "]),
            r"channel_roles\[1\] is empty",
        ),
        (build_raw_start(keyterms=[{"text": ""}]), r"keyterms\[0\]"),
        (build_raw_start(correction={"llm": True}), "llm is not configured"),
        (Start(config=ConversationConfig(raw_audio=RawAudio())), "sample_rate"),
        (Start(patient_id="p" * 201), "patient_id"),
    ],
)
def test_invalid_config_is_rejected_and_stores_nothing(client, start, message):
    initial_interactions = list(client.interactions.list())
    with pytest.raises(InvalidInputError, match=message):
        list(client.converse(start))
    assert list(client.interactions.list()) == initial_interactions


@pytest.mark.parametrize(
    ("config", "audio", "message"),
    [
        ({}, b"", "empty"),
        ({}, encode_pcm(build_speech("sentence")), "not WAV"),
        (
            {"channel_roles": CHANNEL_ROLES},
            encode_audio(build_speech("no"), "wav", "pcm_s16le"),
            "channel",
        ),
    ],
    ids=["empty", "raw but undeclared", "mono with two roles"],
)
def test_invalid_audio_is_rejected(client, config, audio, message):
    with pytest.raises(InvalidInputError, match=message):
        run_conversation(client, audio, Start(config=config))


@pytest.mark.parametrize("id", ["", "../x", "0" * 32])
def test_resume_of_unknown_interaction_is_rejected(client, id):
    with pytest.raises(NotFoundError):
        list(client.converse(Resume(interaction_id=id)))
