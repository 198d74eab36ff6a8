"""Tests that streams resume after a disconnect, with the real models."""

import numpy as np
import pytest

from stapes.client import (
    AsyncClient,
    DictationConfig,
    Event,
    Resume,
    Start,
    journal,
    transcript_of,
)
from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import to_samples
from stapes.errors import StorageError
from stapes.store.writers import LiveWriter
from tests.support.audio import build_raw_config, build_speech, encode_audio, encode_pcm, to_seconds
from tests.support.conversation import (
    BYTES_PER_SECOND,
    ResponseReader,
    build_raw_start,
    connect_through_proxy,
    get_expected_lines,
    get_finals,
    get_response_types,
    get_transcript_lines,
    load_first_turns,
    read_stored_audio,
)

# (seconds, word of the final to wait for first). Each time is inside a word.
DISCONNECTS = [
    (1.9, None),
    (4.2, "brings"),
    (6.9, None),
    (9.9, "breathe"),
    (11.2, None),
    (16.8, "sleep"),
]


def encode_webm(audio):
    options = {"cluster_time_limit": "100"}
    return encode_audio(audio, "webm", "libopus", 48_000, live=True, options=options)


def test_mid_word_disconnects_neither_lose_nor_duplicate_words(address):
    audio, offset = encode_pcm(load_first_turns(6)), 0
    with (
        connect_through_proxy(address) as (proxy, client),
        client.converse(build_raw_start()) as stream,
    ):
        reader = ResponseReader(stream)
        for seconds, words in DISCONNECTS:
            end = round(seconds * BYTES_PER_SECOND) + 1  # also inside a sample
            stream.push(audio[offset:end])
            offset = end
            reader.read_until_acknowledged(offset)
            if words:
                reader.read_until_text(words)
            proxy.drop_connections()
        stream.push(audio[offset:])
        stream.end()
        transcript = transcript_of(reader.read_to_end())

        assert proxy.disconnect_count == len(DISCONNECTS)
        assert get_transcript_lines(transcript) == get_expected_lines(6)
        assert [s.id for s in transcript.segments] == list(range(1, len(transcript.segments) + 1))
        assert [s.speaker for s in get_finals(reader.responses)] == [
            s.speaker for s in transcript.segments
        ]
        assert get_response_types(reader.responses).count("started") == 1
        assert read_stored_audio(client, stream.interaction_id) == audio
        assert client.interactions.transcript(stream.interaction_id) == transcript


def test_compressed_audio_resumes_in_new_client(address):
    audio = encode_webm(load_first_turns(3))
    first_offset, second_offset = len(audio) * 55 // 100, len(audio) * 92 // 100
    with connect_through_proxy(address) as (proxy, client), client.converse(Start()) as stream:
        reader = ResponseReader(stream)
        stream.push(audio[:first_offset])
        reader.read_until_text("brings")
        proxy.drop_connections()
        stream.push(audio[first_offset:second_offset])
        reader.read_until_text("breathe")
        reader.read_until_acknowledged(second_offset)
    with connect_through_proxy(address) as (_, client):
        id = stream.interaction_id
        resume = Resume(interaction_id=id, audio_offset=client.interactions.get(id).audio_bytes)
        with client.converse(resume, [audio[second_offset:]]) as resumed_stream:
            transcript = transcript_of(resumed_stream)
        assert get_transcript_lines(transcript) == get_expected_lines(3)
        assert read_stored_audio(client, id) == audio
        assert client.interactions.transcript(id) == transcript


def test_resume_before_each_final_preserves_words_and_times(client, monkeypatch):
    # One of the resumes falls between two sentences of one utterance.
    audio = encode_pcm(np.concatenate([build_speech("no", 33), load_first_turns(6)]))
    expected = transcript_of(client.converse(build_raw_start(), [audio]))
    append, failed_ids = LiveWriter.append_results, set()

    def fail_first_append(writer, segments, *arguments):
        if segments and segments[0].id > 1 and segments[0].id not in failed_ids:
            failed_ids.add(segments[0].id)
            raise StorageError("down")
        append(writer, segments, *arguments)

    monkeypatch.setattr(LiveWriter, "append_results", fail_first_append)
    resumed = transcript_of(client.converse(build_raw_start(), [audio]))
    assert len(failed_ids) >= 7
    assert resumed == expected


async def test_async_client_resumes_after_disconnect(address):
    audio, responses = encode_pcm(load_first_turns(2)), []
    with connect_through_proxy(address) as (proxy, _):
        async with (
            AsyncClient(proxy.address) as client,
            client.converse(build_raw_start()) as stream,
        ):
            await stream.push(audio[: 5 * BYTES_PER_SECOND])
            async for response in stream:
                responses.append(response)
                if response.segment.is_final and not proxy.disconnect_count:
                    proxy.drop_connections()
                    await stream.push(audio[5 * BYTES_PER_SECOND :])
                    await stream.end()
            stored = await client.interactions.transcript(stream.interaction_id)
    assert stored == transcript_of(responses)
    assert get_transcript_lines(stored) == get_expected_lines(2)
    assert stream.unacknowledged() == (len(audio), b"")


@pytest.mark.parametrize(
    ("config", "encode_samples"),
    [(build_raw_config(), encode_pcm), (DictationConfig(), encode_webm)],
    ids=["raw", "webm"],
)
def test_dictation_replays_after_disconnect(address, config, encode_samples):
    audio = encode_samples(build_speech("sentence", 2, "dose", 2, "question", 0.5))
    with connect_through_proxy(address) as (proxy, client), client.stream(config) as stream:
        reader, offset = ResponseReader(stream), 0
        for fraction, words in ((0.5, "breath"), (0.92, "daily")):
            stream.push(audio[offset : (offset := round(fraction * len(audio)))])
            reader.read_until_text(words)
            proxy.drop_connections()
        stream.push(audio[offset:])
        stream.end()
        assert transcript_of(reader.read_to_end()).text == (
            "The patient denies chest pain or shortness of breath start metoprolol 25 mg twice "
            "daily. What dose of warfarin should she take"
        )
        assert proxy.disconnect_count == 2
        assert get_response_types(reader.responses).count("config") == 1


def test_dictation_replays_after_journal_evicts_silence(address, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 20 * BYTES_PER_SECOND)
    monkeypatch.setattr("stapes.client.dictation.MAX_UNFINALIZED_SECONDS", 10)
    first_part = encode_pcm(build_speech("at_present", 45))
    with (
        connect_through_proxy(address) as (proxy, client),
        client.stream(build_raw_config()) as stream,
    ):
        reader = ResponseReader(stream)
        stream.push(first_part[: 4 * BYTES_PER_SECOND])
        reader.read_until_text("present")
        stream.push(first_part[4 * BYTES_PER_SECOND :])
        proxy.drop_connections()
        stream.push(encode_pcm(build_speech("no")))
        stream.end()
        transcript = transcript_of(reader.read_to_end())
    assert transcript.text == "At present no"
    assert to_seconds(transcript.segments[-1].start) == pytest.approx(
        len(first_part) / BYTES_PER_SECOND, abs=0.3
    )


@pytest.mark.parametrize("mode", ["dictation", "conversation"])
def test_event_is_not_duplicated_after_reconnect(address, pipeline, monkeypatch, mode):
    recognizer = pipeline.local_stages.recognizers.get_recognizer(
        StreamConfig(conversation=mode == "conversation")
    )
    monkeypatch.setattr(recognizer, "correct_words", lambda *_: ())
    audio = encode_pcm(np.pad(build_speech("at_present"), to_samples(2)))
    with connect_through_proxy(address) as (proxy, client):
        stream = (
            client.stream(build_raw_config())
            if mode == "dictation"
            else client.converse(build_raw_start())
        )
        reader = ResponseReader(stream)
        stream.push(audio)
        reader.read_until(lambda response: response.HasField("event"))
        proxy.drop_connections()
        stream.push(audio)
        stream.end()
        events = transcript_of(reader.read_to_end()).events
    assert [event.type for event in events] == [Event.TYPE_SPEECH_WITHOUT_WORDS] * 2
    assert to_seconds(events[0].end) < len(audio) / BYTES_PER_SECOND < to_seconds(events[1].start)
