"""Tests that calls and jobs recover when a `stapes serve` process is killed or loses storage."""

import signal
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest
from sqlalchemy import update

from stapes.client import Client, Interaction, transcript_of
from stapes.store.schema import interactions
from tests.support.audio import build_speech, encode_pcm
from tests.support.conversation import (
    BYTES_PER_SECOND,
    ResponseReader,
    build_raw_start,
    get_expected_lines,
    get_transcript_lines,
    load_first_turns,
    read_stored_audio,
)
from tests.support.polling import wait_until
from tests.support.servers import mount_tmpfs, run_stapes_server, servers_only

pytest_plugins = ["tests.support.servers"]

FAULT_OFFSET = round(4.2 * BYTES_PER_SECOND)  # inside a word of the second utterance
OUTAGE_SECONDS = 2.5  # longer than one attempt to store the audio


@dataclass(frozen=True)
class Conversation:
    pcm: bytes
    expected_lines: list[str]
    speaker_count: int = 0  # 0 detects it


# The first speaker returns in the third turn, so the speaker state must survive a failover.
THREE_TURNS = Conversation(encode_pcm(load_first_turns(3)), get_expected_lines(3))
TWO_UTTERANCES = Conversation(
    encode_pcm(np.concatenate([load_first_turns(1), build_speech(1.0, "at_present", 0.4)])),
    [f"{get_expected_lines(1)[0]} at present"],
    speaker_count=1,
)


def open_stream(client, conversation):
    return ResponseReader(
        client.converse(build_raw_start(speaker_count=conversation.speaker_count))
    )


def stream_audio_until_fault(client, conversation):
    reader = open_stream(client, conversation)
    reader.stream.push(conversation.pcm[:FAULT_OFFSET])
    reader.read_until_text("brings")
    reader.read_until_acknowledged(FAULT_OFFSET)
    return reader


def push_audio_during_outage(reader, conversation, offset=FAULT_OFFSET):
    """Sends the audio after `offset`, and asserts no acknowledgement for `OUTAGE_SECONDS`."""
    reader.stream.push(conversation.pcm[offset:])
    time.sleep(OUTAGE_SECONDS)
    assert reader.stream.unacknowledged() == (offset, conversation.pcm[offset:])


def assert_stream_completes(client, reader, conversation):
    reader.stream.end()
    reader.read_until(lambda response: response.HasField("ended"))
    transcript, id = transcript_of(reader.responses), reader.stream.interaction_id
    assert get_transcript_lines(transcript) == conversation.expected_lines
    assert client.interactions.transcript(id) == transcript
    assert read_stored_audio(client, id) == conversation.pcm


@pytest.mark.parametrize(
    "signal_number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.servers)]
)
def test_conversation_resumes_after_gateway_failover(backend, signal_number):
    with (
        run_stapes_server(**backend.environment) as primary,
        run_stapes_server(**backend.environment) as standby,
    ):
        standby.send_signal(signal.SIGSTOP)  # so that the client connects to `primary`
        with Client(f"ipv4:{primary.address},{standby.address}") as client:
            reader = stream_audio_until_fault(client, THREE_TURNS)
            primary.send_signal(signal_number)
            primary.wait()
            standby.send_signal(signal.SIGCONT)
            reader.stream.push(THREE_TURNS.pcm[FAULT_OFFSET:])
            assert_stream_completes(client, reader, THREE_TURNS)


@servers_only
@pytest.mark.parametrize("storage_name", ["postgres", "s3"])
def test_conversation_recovers_from_storage_crash(backend, storage_name):
    with run_stapes_server(**backend.environment) as gateway, Client(gateway.address) as client:
        reader, storage = (
            stream_audio_until_fault(client, TWO_UTTERANCES),
            getattr(backend, storage_name),
        )
        storage.stop()
        try:
            push_audio_during_outage(reader, TWO_UTTERANCES)
        finally:
            storage.start()
        assert_stream_completes(client, reader, TWO_UTTERANCES)


def test_conversation_recovers_from_disk_full(tmp_path):
    with (
        mount_tmpfs(tmp_path / "disk", 8) as disk,
        run_stapes_server(STAPES_DATA_DIR=str(disk)) as gateway,
        Client(gateway.address) as client,
    ):
        reader = stream_audio_until_fault(client, TWO_UTTERANCES)
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(8 << 20))
        push_audio_during_outage(reader, TWO_UTTERANCES)
        (disk / "filler").unlink()
        assert_stream_completes(client, reader, TWO_UTTERANCES)


@servers_only
def test_conversation_recovers_from_postgresql_disk_full(backend):
    with backend.postgres.create_tmpfs_database() as (url, disk):
        environment = backend.environment | {"STAPES_DATABASE_URL": url}
        with run_stapes_server(**environment) as gateway, Client(gateway.address) as client:
            reader = open_stream(client, TWO_UTTERANCES)
            reader.read_until(lambda response: response.HasField("started"))
            with suppress(OSError):  # no table has yet allocated a page for an audio part
                (disk / "filler").write_bytes(bytes(12 << 20))
            push_audio_during_outage(reader, TWO_UTTERANCES, offset=0)
            (disk / "filler").unlink()
            assert_stream_completes(client, reader, TWO_UTTERANCES)


def test_job_completes_once_after_worker_is_killed(backend, store, serve, pipeline):
    with serve(pipeline.create_backend(), store) as address, Client(address) as client:
        job = client.interactions.submit(encode_pcm(load_first_turns(2)), build_raw_start().config)
        with run_stapes_server("worker", **backend.environment):
            wait_until(lambda: client.interactions.get(job.id).state == Interaction.STATE_RUNNING)
        with backend.create_engine().begin() as database:  # expire the lease
            database.execute(update(interactions).values(due=0))
        with run_stapes_server("worker", **backend.environment):
            transcript = client.interactions.wait(job.id)
        assert get_transcript_lines(transcript) == get_expected_lines(2)
        assert client.interactions.get(job.id).attempts == 2
