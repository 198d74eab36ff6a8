"""Tests storage and responses after connection, model and caller faults, with a fake pipeline."""

import asyncio
import random
import threading
import time

import pytest

from stapes.client import (
    Client,
    Event,
    Interaction,
    Keyterm,
    Resume,
    journal,
    live_stream,
    transcript_of,
)
from stapes.core.stream_items import KeytermsUpdate
from stapes.errors import (
    ConflictError,
    InvalidInputError,
    ModelError,
    NotFoundError,
    StateError,
    StorageError,
    TooLongError,
    UnavailableError,
)
from stapes.store.store import DEFAULT_TENANT
from stapes.store.writers import LiveWriter
from stapes.v1.transcript_pb2 import Segment
from tests.support.audio import build_raw_config, split_chunks
from tests.support.conversation import (
    BYTES_PER_SECOND,
    ResponseReader,
    build_raw_start,
    get_finals,
    get_response_types,
    read_stored_audio,
)
from tests.support.polling import wait_until

AUDIO = random.Random(0).randbytes(8 * BYTES_PER_SECOND)
HALF = len(AUDIO) // 2
EXPECTED_TEXTS = ["0-64000", "64000-128000"]  # the finals of the two halves of AUDIO


def get_final_texts(responses):
    return [segment.verbatim for segment in get_finals(responses)]


def send_first_audio_half(client, **start_fields):
    """Starts a conversation, and flushes the first half of `AUDIO`. Returns (stream, reader)."""
    reader = ResponseReader(stream := client.converse(build_raw_start(**start_fields)))
    stream.push(AUDIO[:HALF])
    stream.flush()
    reader.read_until(lambda response: response.HasField("flushed"))
    return stream, reader


def test_random_disconnects_preserve_transcript_and_audio(harness):
    rng, chunks = random.Random(1), split_chunks(AUDIO, 2000)
    with harness.client.converse(build_raw_start()) as stream:
        reader = ResponseReader(stream)
        reader.read_until(lambda response: response.HasField("started"))
        for chunk in chunks:
            stream.push(chunk)
            stream.flush()
            time.sleep(rng.random() / 50)
            rng.choice(
                [harness.proxy.drop_connections, harness.proxy.discard_responses, *[int] * 10]
            )()
        stream.end()
        harness.proxy.drop_connections()
        responses = reader.read_to_end()
    assert harness.proxy.disconnect_count > 3
    assert get_final_texts(responses) == [
        f"{start}-{start + 1000}" for start in range(0, len(AUDIO) // 2, 1000)
    ]
    assert get_response_types(responses).count("flushed") == len(chunks)
    assert read_stored_audio(harness.client, stream.interaction_id) == AUDIO
    assert harness.client.interactions.transcript(stream.interaction_id) == transcript_of(responses)


@pytest.mark.parametrize("sender", ["client", "server"])
def test_disconnect_during_start_creates_one_interaction(harness, sender):
    harness.proxy.disconnect_triggers[sender] = b"marker"
    with harness.client.converse(build_raw_start(keyterms=[{"text": "marker"}]), [AUDIO]) as stream:
        assert get_response_types(stream) == ["started", "segment", "relabeled", "ended"]
    [interaction] = harness.client.interactions.list()
    assert (harness.proxy.disconnect_count, read_stored_audio(harness.client, interaction.id)) == (
        1,
        AUDIO,
    )


@pytest.mark.parametrize("keep_nothing", [False, True])
def test_disconnect_between_end_and_ended_preserves_finals(harness, keep_nothing):
    stream, reader = send_first_audio_half(harness.client, keep_nothing=keep_nothing)
    harness.proxy.discard_responses()
    stream.push(AUDIO[HALF:])
    stream.flush()
    stream.end()
    wait_until(
        lambda: harness.store.get_interaction(DEFAULT_TENANT, stream.interaction_id).HasField(
            "end_time"
        )
    )
    harness.proxy.drop_connections()
    responses = reader.read_to_end()
    expected_types = ["started", *["segment", "flushed"] * 2, "relabeled", "ended"]
    assert get_response_types(responses) == expected_types
    assert get_final_texts(responses) == EXPECTED_TEXTS
    assert bool(list(harness.client.interactions.list())) != keep_nothing
    assert any(harness.data_directory.glob("audio/*/*")) != keep_nothing


def test_reconnect_preserves_flush_and_keyterms_offsets(harness):
    harness.pipeline.unblocked.clear()
    with harness.client.converse(build_raw_start()) as stream:
        reader = ResponseReader(stream)
        stream.set_keyterms([Keyterm(text="first")])
        stream.push(AUDIO[:HALF])
        stream.flush()
        stream.push(AUDIO[HALF:])
        stream.set_keyterms([Keyterm(text="second")])
        reader.read_until_acknowledged(len(AUDIO))
        assert stream.unacknowledged() == (len(AUDIO), b"")
        harness.proxy.drop_connections()
        wait_until(lambda: len(harness.pipeline.calls) == 2)
        harness.pipeline.unblocked.set()
        stream.end()
        assert get_final_texts(reader.read_to_end()) == EXPECTED_TEXTS
    config, requests = harness.pipeline.calls[1]
    assert [keyterm.text for keyterm in config.keyterms] == ["first"]
    assert requests[-2].keyterms[0].text == "second"
    assert b"".join(item for item in requests if isinstance(item, bytes)) == AUDIO


def test_resume_after_filler_only_final_preserves_text_before(harness):
    id = harness.store.create_live_interaction(DEFAULT_TENANT, build_raw_start().config).id
    finals = [Segment(id=n, text=t, speaker="S1", words=[{}]) for n, t in ((1, "It is"), (2, ""))]
    harness.store.attach_writer(DEFAULT_TENANT, id).append_results(finals, [], b"")
    list(harness.client.converse(Resume(interaction_id=id), [AUDIO]))
    assert harness.pipeline.calls[0][0].text_before == "It is"


def test_resume_fences_previous_call(harness):
    old_stream, reader = send_first_audio_half(harness.client)
    resume = Resume(interaction_id=old_stream.interaction_id, audio_offset=HALF, last_segment_id=1)
    with Client(harness.address) as other_client, other_client.converse(resume) as new_stream:
        next(new_stream)
        old_stream.push(b"late")
        with pytest.raises(ConflictError, match="taken over"):
            reader.read_to_end()
        new_stream.push(AUDIO[HALF:])
        new_stream.end()
        assert get_final_texts(new_stream) == EXPECTED_TEXTS[1:]
    assert read_stored_audio(harness.client, old_stream.interaction_id) == AUDIO


def test_delayed_attach_does_not_fence_newer_call(harness, monkeypatch):
    stream, reader = send_first_audio_half(harness.client)
    attach, blocked, released, done = (
        harness.store.attach_writer,
        *(threading.Event() for _ in range(3)),
    )

    def delay_attach(*arguments):
        monkeypatch.setattr(harness.store, "attach_writer", attach)
        blocked.set()
        released.wait()
        try:
            return attach(*arguments)
        finally:
            done.set()

    monkeypatch.setattr(harness.store, "attach_writer", delay_attach)
    harness.proxy.drop_connections()
    assert blocked.wait(30)
    harness.proxy.drop_connections()
    wait_until(lambda: len(harness.pipeline.calls) == 2)
    released.set()
    assert done.wait(30)
    stream.push(AUDIO[HALF:])
    stream.end()
    assert get_final_texts(reader.read_to_end()) == EXPECTED_TEXTS


def test_new_client_resends_more_than_journal_capacity(harness, monkeypatch):
    old_stream, _ = send_first_audio_half(harness.client, idempotency_key="visit")
    old_stream.close()
    monkeypatch.setattr(journal, "MAX_BYTES", BYTES_PER_SECOND)
    with harness.client.converse(
        build_raw_start(idempotency_key="visit"), split_chunks(AUDIO, 999)
    ) as new_stream:
        assert get_final_texts(new_stream) == EXPECTED_TEXTS
    assert read_stored_audio(harness.client, old_stream.interaction_id) == AUDIO


@pytest.mark.parametrize(
    ("offset", "message"), [(0, "differs from the 128,000 bytes"), (HALF + 2, "would leave a gap")]
)
def test_resume_at_invalid_offset_is_rejected(harness, offset, message):
    old_stream, _ = send_first_audio_half(harness.client)
    old_stream.close()
    resume = Resume(interaction_id=old_stream.interaction_id, audio_offset=offset)
    with pytest.raises(InvalidInputError, match=message):
        list(harness.client.converse(resume, [AUDIO[HALF:]]))
    assert read_stored_audio(harness.client, old_stream.interaction_id) == AUDIO[:HALF]


def test_recording_continues_while_pipeline_and_thread_pool_block(harness, serve):
    harness.pipeline.unblocked.clear()
    for _ in range(40):  # as when streams wait for a model to download
        asyncio.run_coroutine_threadsafe(
            asyncio.to_thread(harness.pipeline.unblocked.wait), serve.loop
        )
    with harness.client.converse(build_raw_start()) as stream:
        reader = ResponseReader(stream)
        try:
            for index, chunk in enumerate(split_chunks(AUDIO, 2560)):
                stream.push(chunk)
                stream.flush()
                stream.set_keyterms([Keyterm(text=f"term {index}")])
            reader.read_until_acknowledged(len(AUDIO))
            assert not get_finals(reader.responses)
        finally:
            harness.pipeline.unblocked.set()
        stream.end()
        assert len(get_finals(reader.read_to_end())) == 100
        assert get_response_types(reader.responses).count("flushed") == 100
    updates = [item for item in harness.pipeline.calls[0][1] if isinstance(item, KeytermsUpdate)]
    assert len(updates) < 20
    assert updates[-1].keyterms[0].text == "term 99"


@pytest.mark.parametrize(
    ("injected_error", "message"),
    [
        (RuntimeError("quinidine"), "internal error: RuntimeError"),
        (ModelError("cannot load"), "cannot load"),
        (InvalidInputError("the audio is corrupt"), "corrupt"),
    ],
)
def test_recording_continues_after_pipeline_error(harness, caplog, injected_error, message):
    stream, reader = send_first_audio_half(harness.client)
    harness.pipeline.injected_error = injected_error
    stream.flush()
    stream.push(AUDIO[HALF:])
    stream.flush()
    stream.end()
    with pytest.raises(StateError, match=f"queued as a batch job.*{message}"):
        reader.read_to_end()
    assert get_response_types(reader.responses)[-3:] == ["event", "flushed", "flushed"]
    [event] = harness.client.interactions.transcript(stream.interaction_id).events
    assert (event.type, event.start.seconds) == (Event.TYPE_TRANSCRIPTION_STOPPED, 4)
    assert harness.client.interactions.get(stream.interaction_id).state == Interaction.STATE_QUEUED
    assert read_stored_audio(harness.client, stream.interaction_id) == AUDIO
    assert "quinidine" not in caplog.text + event.message


def test_recording_stops_at_duration_limit(harness):
    stream, reader = send_first_audio_half(harness.client)
    harness.pipeline.injected_error = TooLongError("longer than the limit")
    stream.push(AUDIO[HALF:])
    with pytest.raises(InvalidInputError, match="limit"):
        reader.read_to_end()


def test_unacknowledged_storage_write_is_not_duplicated(harness, monkeypatch):
    stream, reader = send_first_audio_half(harness.client)
    append = LiveWriter.append_audio

    def append_audio_then_fail(writer, data):
        monkeypatch.setattr(LiveWriter, "append_audio", append)
        append(writer, data)
        raise StorageError("the database cannot be reached")

    monkeypatch.setattr(LiveWriter, "append_audio", append_audio_then_fail)
    stream.push(AUDIO[HALF:])
    stream.end()
    assert get_final_texts(reader.read_to_end()) == EXPECTED_TEXTS
    assert read_stored_audio(harness.client, stream.interaction_id) == AUDIO


@pytest.mark.parametrize("harness", [0.2], indirect=True)
def test_idle_conversation_releases_slot_and_resumes(harness):
    stream, reader = send_first_audio_half(harness.client)
    wait_until(lambda: not harness.stream_limiter.active_count)
    calls = len(harness.pipeline.calls)
    time.sleep(0.3)
    assert len(harness.pipeline.calls) == calls
    stream.push(AUDIO[HALF:])
    stream.end()
    assert get_final_texts(reader.read_to_end()) == EXPECTED_TEXTS


def test_client_retains_unacknowledged_audio_after_retry_timeout(harness, monkeypatch):
    monkeypatch.setattr("stapes.client.conversation.RETRY_TIMEOUT_SECONDS", 0.1)
    stream, reader = send_first_audio_half(harness.client)
    reader.read_until_acknowledged(HALF)
    harness.proxy.close()
    with pytest.raises(UnavailableError, match="cannot reach"):
        reader.read_to_end()
    stream.push(AUDIO[HALF:])
    assert stream.unacknowledged() == (HALF, AUDIO[HALF:])
    with pytest.raises(StateError, match=r"stream is closed with .* bytes buffered"):
        stream.push(bytes(journal.MAX_BYTES))


def test_stable_connection_resets_retry_timeout(harness, monkeypatch):
    monkeypatch.setattr("stapes.client.dictation.RETRY_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(live_stream, "STABLE_CONNECTION_SECONDS", 0.2)
    with harness.client.stream(build_raw_config()) as stream:
        next(stream)
        harness.proxy.drop_connections()
        wait_until(lambda: len(harness.pipeline.calls) == 2)
        time.sleep(0.6)
        harness.proxy.drop_connections()
        stream.push(AUDIO)
        stream.end()
        assert get_final_texts(stream) == ["0-128000"]


def test_deleting_conversation_terminates_stream(harness):
    stream, reader = send_first_audio_half(harness.client)
    harness.client.interactions.delete(stream.interaction_id)
    stream.push(AUDIO[HALF:])
    with pytest.raises(NotFoundError):
        reader.read_to_end()
    wait_until(lambda: not harness.stream_limiter.active_count)
    assert not any(harness.data_directory.glob("audio/*/*"))


def test_dropped_calls_leak_no_tasks_or_threads(harness, serve):
    def count_resources():
        return len(asyncio.all_tasks(serve.loop)), threading.active_count()

    def drop_streams():
        for _ in range(10):
            send_first_audio_half(harness.client)[0].close()
        wait_until(lambda: not harness.stream_limiter.active_count)

    drop_streams()
    tasks, threads = count_resources()
    drop_streams()
    wait_until(lambda: count_resources()[0] <= tasks and count_resources()[1] <= threads, 10)
